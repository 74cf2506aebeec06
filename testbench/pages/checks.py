"""The Checks panel, which runs the protocol checker on a bundle, a route or a connection."""

from django.http import HttpResponse

from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.policies.published import PublishedPolicy
from registry.protocol import as_object
from registry.sources.spec import BundleSpec
from registry.transports.endpoints import RemoteEndpoint
from testbench.calls.primitives import is_destructive_tool
from testbench.checker.check import check
from testbench.checker.grading import Options
from testbench.pages.connections import connection_spec
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import json_object_in
from testbench.pages.panes import render_panel
from testbench.pages.runs import start_run
from testbench.pages.visits import Visit
from testbench.raw_client.in_process import InProcessEndpoint
from testbench.raw_client.servers import ServerSpec
from testbench.refusals import Refused
from testbench.runtime.runs import Run
from testbench.suites.reports import Result


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    context = {
        "tools": list(visit.catalog.tools.exposed) if visit.catalog else [],
        "is_direct": bool(visit.tab or (visit.catalog and _upstream_to_check(visit))),
        "calls_meet_policies": bool(_policies_on_bundle(visit)),
    }
    return render_panel(visit, "checks", context, is_found=bool(visit.tab or visit.catalog))


@bench_view("POST")
def start(visit: Visit) -> HttpResponse:
    tool = visit.form.get("tool", "")
    spec = _upstream_to_check(visit, calls_a_tool=bool(tool))
    # A tab need not be connected: a server that will not connect is worth a check.
    catalog = visit.catalog if visit.tab else visit.require_catalog()
    arguments = _posted_arguments(visit) if tool else {}
    if catalog and tool and is_destructive_tool(catalog, tool) and "confirmed" not in visit.form:
        return visit.render("verdict", {"warnings": ["destructive"]})
    uses_oauth = bool(spec and spec.auth and spec.auth.kind != "per-user-key")
    named = catalog.tools.matches(tool) if catalog and tool else []
    options = Options(
        tool,
        arguments,
        checks_origin=spec is not None,
        checks_oauth=uses_oauth,
        is_in_portal=True,
        takes_task=not any(entry.may_need_approval for entry in named),
    )
    server = _direct_server(visit, spec) if spec else _gateway_server(visit)

    async def work(run: Run) -> None:
        def report(result: Result) -> None:
            # A new list, since request threads may be reading the old one.
            run.results = [*run.results, result.redacted(run.redactor.for_pages)]
            run.note_change()

        await check(server, options, report)

    if spec is None:
        return start_run(visit, visit.target.path, work)
    title = str(visit.tab) if visit.tab else spec.bundle_id
    return start_run(visit, title, work, frozenset(spec.redactor.secrets))


def _upstream_to_check(visit: Visit, *, calls_a_tool: bool = False) -> BundleSpec | None:
    """Return the MCP server to check past the gateway, or None to check the gateway itself.

    Only the gateway serves a route, or a bundle of another kind, as MCP. And a user who may use
    only a part of a bundle must not get past it, and nobody past its policies. Only the gateway
    says who is calling.
    """
    if visit.tab:
        return connection_spec(visit, visit.tab)
    if any(calls_a_tool or policy.changes_listings for policy in _policies_on_bundle(visit)):
        return None
    bundle = _chosen_bundle(visit)
    if bundle is None or bundle.spec.kind != "mcp" or (calls_a_tool and bundle.sends_identity):
        return None
    return bundle.spec if visit.access.may_use_all_of(bundle_id=bundle.id) else None


def _chosen_bundle(visit: Visit) -> PublishedBundle | None:
    return visit.access.directory.bundles.get(visit.server_query.get("server", ""))


def _policies_on_bundle(visit: Visit) -> list[PublishedPolicy]:
    bundle = None if visit.tab else _chosen_bundle(visit)
    policies = visit.access.directory.policies
    return policies.enforced_on(bundle.id, bundle.owners_at(None), visit.caller) if bundle else []


def _direct_server(visit: Visit, spec: BundleSpec) -> ServerSpec:
    if spec.fault:
        raise Refused(f"The bundle cannot be reached: {spec.fault}.")
    outbound = visit.bench.gateway.outbound
    http = outbound.on_behalf(spec, visit.user.pk).http
    endpoint = RemoteEndpoint(http, spec.url, spec.request_headers) if spec.url else None
    return ServerSpec(
        endpoint,
        command=spec.command,
        env=spec.env,
        cwd=spec.cwd,
        sandbox=spec.sandbox,
        stdio=outbound.stdio,
        seconds=spec.timeout,
    )


def _gateway_server(visit: Visit) -> ServerSpec:
    endpoint = visit.bench.gateway.endpoint
    return ServerSpec(InProcessEndpoint(endpoint, visit.target.path, "meta=false", visit.caller))


def _posted_arguments(visit: Visit) -> JsonObject:
    arguments = json_object_in(visit.form.get("arguments", ""), "The text of the arguments")
    return as_object(visit.variables.in_json(arguments))
