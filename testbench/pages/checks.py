"""The Checks panel."""

from django.http import HttpResponse

from registry.lib import jsontext
from registry.protocol import as_object
from registry.sources.spec import BundleSpec
from testbench.calls.calling import CALL
from testbench.calls.primitives import Subject
from testbench.checker.check import check
from testbench.checker.grading import Options
from testbench.pages.connections import connection_spec
from testbench.pages.panes import render_panel
from testbench.pages.runs import start_run
from testbench.pages.visits import Visit, bench_view
from testbench.raw_client.inside import InsideWire
from testbench.raw_client.servers import Server
from testbench.raw_client.wires import OutsideWire
from testbench.refusals import Refused
from testbench.runtime.runs import Run
from testbench.suites.reports import Result


def _own_server(visit: Visit) -> BundleSpec | None:
    """None for what only the gateway serves as MCP: a route, a manifest or a custom bundle."""
    if visit.tab:
        return connection_spec(visit, visit.tab)
    bundle = visit.access.directory.bundles.get(visit.place.get("server", ""))
    is_direct = (
        bundle and bundle.spec.kind == "mcp" and visit.access.may_use_all_of(bundle_id=bundle.id)
    )
    return bundle.spec if bundle and is_direct else None


@bench_view("GET")
def checks(visit: Visit) -> HttpResponse:
    context = {
        "tools": list(visit.catalog.tools.exposed) if visit.catalog else [],
        "is_direct": bool(visit.tab or (visit.catalog and _own_server(visit))),
    }
    return render_panel(visit, "checks", context, is_found=bool(visit.tab or visit.catalog))


@bench_view("POST")
def start(visit: Visit) -> HttpResponse:
    """A tab need not be connected: a server that will not connect is worth a check."""
    name, spec = visit.form.get("tool", ""), _own_server(visit)
    catalog = visit.catalog if visit.tab else visit.needed_catalog()
    tools = catalog.tools.matches(name) if catalog and name else []
    subject = Subject(CALL, name, tools[0].definition if tools else {})
    options = Options(name, _arguments(visit) if name else {}, checks_origin=spec is not None)
    if subject.is_destructive and "confirmed" not in visit.form:
        return visit.render("verdict", {"subject": subject, "asked": "destructive"})
    outbound = visit.bench.gateway.outbound
    if spec is None:
        endpoint, path = visit.bench.gateway.endpoint, visit.target.path
        server = Server(InsideWire(endpoint, path, "meta=false", visit.caller))
    else:
        http = outbound.on_behalf(spec, visit.user.pk).http
        wire = OutsideWire(http, spec.url, spec.request_headers) if spec.url else None
        server = Server(wire, spec.command, "", spec.env, (), outbound.stdio, spec.timeout)

    async def work(run: Run) -> None:
        def report(result: Result) -> None:
            run.results = [*run.results, result.redacted(run.redactor.known)]
            run.note_change()

        await check(server, options, report)

    title = str(visit.tab) if visit.tab else spec.bundle_id if spec else visit.target.path
    return start_run(visit, title, work, frozenset(spec.redactor.secrets if spec else ()))


def _arguments(visit: Visit) -> jsontext.JsonObject:
    try:
        arguments = jsontext.parse(visit.form.get("arguments", "").strip() or "{}")
    except jsontext.InvalidJson as error:
        raise Refused(f"The arguments are {error}.") from None
    if not isinstance(arguments, dict):
        raise Refused("The arguments must be a JSON object.")
    return as_object(visit.variables.in_json(arguments))
