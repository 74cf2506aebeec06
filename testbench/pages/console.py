"""The Console panel, which sends any JSON-RPC payload and shows every frame."""

from django.conf import settings
from django.http import HttpResponse
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib import addresses
from registry.lib.newlines import with_unix_newlines
from registry.transports.endpoints import HttpEndpoint, RemoteEndpoint
from testbench.console import payloads
from testbench.console.over_connection import send_over_connection
from testbench.console.over_http import HttpConsole
from testbench.pages.decorators import bench_view
from testbench.pages.modes import MODES, QUERY_OF_CHOICE
from testbench.pages.panes import render_panel
from testbench.pages.runs import start_run
from testbench.pages.visits import Visit
from testbench.playground.outside_server import outside_server
from testbench.raw_client.in_process import InProcessEndpoint
from testbench.refusals import Refused

REVISIONS = sorted(KNOWN_PROTOCOL_VERSIONS, reverse=True)
# Without the presets for the meta tools, which only the gateway has.
_CONNECTION_PRESETS = payloads.PRESETS[:4]


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    outside = outside_server(visit.catalog)
    context = {
        "presets": _CONNECTION_PRESETS if visit.tab else payloads.PRESETS,
        "revisions": REVISIONS,
        "modes": MODES,
        "payload": payloads.preset("Tools/List", protocol.MODERN, None),
        "gateway_url": settings.PUBLIC_URL + visit.target.path,
        "has_outside_server": outside is not None,
        # It has no URL while one of its secret files cannot be read.
        "outside_url": addresses.masked(outside.url) if outside else "",
    }
    return render_panel(visit, "console", context, is_found=bool(visit.tab or visit.catalog))


@bench_view("POST", "viewer")
def fill_in_preset(visit: Visit) -> HttpResponse:
    text = payloads.preset(visit.form.get("preset", ""), _revision(visit), visit.catalog)
    return visit.render("console/payload", {"payload": text})


@bench_view("POST")
def send(visit: Visit) -> HttpResponse:
    catalog = visit.require_catalog()
    text = with_unix_newlines(visit.form.get("payload", ""))
    if "exact" in visit.form:
        payload = payloads.exact(text, _revision(visit))
    else:
        payload = payloads.completed(text, _revision(visit), visit.variables)
    connection = visit.connection
    if connection is None:
        return _send_over_http(visit, payload, catalog)
    title = connection.identity.get("name") or "The server"
    return start_run(
        visit, title, lambda run: send_over_connection(run, connection, payload, catalog)
    )


def _send_over_http(visit: Visit, payload: payloads.Payload, catalog: Catalog) -> HttpResponse:
    """Send to the route's outside server if it has one and that is chosen, else to the gateway."""
    headers = payloads.typed_headers(visit.form.get("headers", "").splitlines(), visit.variables)
    gateway = visit.bench.gateway
    outside = outside_server(catalog)
    endpoint: HttpEndpoint
    if outside and visit.form.get("to") != "gateway":
        if outside.fault:
            raise Refused(f"The route's outside server cannot be used: {outside.fault}.")
        endpoint = RemoteEndpoint(gateway.outbound.http, outside.url, outside.request_headers)
        title = addresses.masked(outside.url)
        secrets = frozenset(outside.redactor.secrets)
    else:
        query = QUERY_OF_CHOICE.get(visit.form.get("meta", ""), "")
        endpoint = InProcessEndpoint(gateway.endpoint, visit.target.path, query, visit.caller)
        title = f"{visit.target.path}?{query}".removesuffix("?")
        secrets = frozenset()
    return start_run(
        visit,
        title,
        lambda run: HttpConsole(run, endpoint, headers).send(payload, catalog),
        secrets,
    )


def _revision(visit: Visit) -> str:
    """Return the open connection's protocol revision, or else the one chosen in the form."""
    if visit.connection and visit.connection.state == "connected":
        return visit.connection.source.revision
    chosen = visit.form.get("revision", "")
    return chosen if chosen in REVISIONS else protocol.MODERN
