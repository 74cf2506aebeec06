"""The Console panel."""

from django.conf import settings
from django.http import HttpResponse
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from registry import protocol
from registry.lib import addresses
from testbench.console import payloads
from testbench.console.over_connection import send_over_connection
from testbench.console.over_http import HttpConsole
from testbench.pages.panes import render_panel
from testbench.pages.runs import start_run
from testbench.pages.visits import Visit, bench_view
from testbench.playground.outside_server import outside_server
from testbench.raw_client.inside import InsideWire
from testbench.raw_client.wires import OutsideWire

REVISIONS = sorted(KNOWN_PROTOCOL_VERSIONS, reverse=True)
MODES = {"": "Default", "true": "Meta", "false": "Full"}


@bench_view("GET")
def console(visit: Visit) -> HttpResponse:
    outside = outside_server(visit.catalog)
    context = {
        "presets": payloads.PRESETS[:4] if visit.tab else payloads.PRESETS,
        "revisions": REVISIONS,
        "modes": MODES,
        "payload": payloads.preset("Tools/List", protocol.MODERN, None),
        "gateway_url": settings.PUBLIC_URL + visit.target.path,
        "outside_url": outside and addresses.masked(outside.url),
    }
    return render_panel(visit, "console", context, is_found=bool(visit.tab or visit.catalog))


@bench_view("POST", "viewer")
def preset(visit: Visit) -> HttpResponse:
    text = payloads.preset(visit.form.get("preset", ""), _revision(visit), visit.catalog)
    return visit.render("console/payload", {"payload": text})


@bench_view("POST")
def send(visit: Visit) -> HttpResponse:
    catalog, text = visit.needed_catalog(), visit.form.get("payload", "").replace("\r\n", "\n")
    if "exact" in visit.form:
        payload = payloads.exact(text, _revision(visit))
    else:
        payload = payloads.completed(text, _revision(visit), visit.variables)
    if held := visit.connection:
        title = held.identity.get("name") or "The server"
        return start_run(
            visit, title, lambda run: send_over_connection(run, held, payload, catalog)
        )
    headers = payloads.typed_headers(visit.form.get("headers", "").splitlines(), visit.variables)
    wire: InsideWire | OutsideWire
    if (spec := outside_server(catalog)) and visit.form.get("to") != "gateway":
        wire = OutsideWire(visit.bench.gateway.outbound.http, spec.url, spec.request_headers)
        title, secrets = addresses.masked(spec.url), frozenset(spec.redactor.secrets)
    else:
        mode = visit.form.get("meta", "")
        query = f"meta={mode}" if mode and mode in MODES else ""
        wire = InsideWire(visit.bench.gateway.endpoint, visit.target.path, query, visit.caller)
        title, secrets = f"{visit.target.path}?{query}".removesuffix("?"), frozenset()
    return start_run(
        visit, title, lambda run: HttpConsole(run, wire, headers).send(payload, catalog), secrets
    )


def _revision(visit: Visit) -> str:
    if visit.connection and visit.connection.state == "connected":
        return visit.connection.source.revision
    chosen = visit.form.get("revision", "")
    return chosen if chosen in REVISIONS else protocol.MODERN
