"""The console, which sends raw messages."""

import pytest
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from tests.servers.scripted import tool
from tests.servers.web import Reply

pytestmark = pytest.mark.once


@pytest.fixture
def route(portal, upstream):
    schema = {
        "type": "object",
        "properties": {"region": {"type": "string", "x-mcp-header": "Region"}},
    }
    upstream.offer(tool("echo", inputSchema=schema))
    portal.add_bundle("shop", **upstream.bundle)
    portal.add_route("r", "shop")
    return upstream


def test_a_bare_method_works_in_every_revision(bench, route):
    for revision in KNOWN_PROTOCOL_VERSIONS:
        shown = bench.console("tools/list", {"revision": revision}, route="r")
        assert "tools/list HTTP 200" in shown
        assert '"name": "shop__echo"' in shown
        assert f"mcp-protocol-version: {revision}" in shown
        is_modern = revision == "2026-07-28"
        assert ("initialize HTTP 200 added" in shown, "DELETE HTTP 200" in shown) == (
            not is_modern,
        ) * 2
    assert '"name": "search_tools"' in bench.console("tools/list")
    assert '"name": "shop__echo"' in bench.console("tools/list", {"meta": "false"})


def test_it_adds_the_headers_that_a_modern_call_needs(bench, route):
    params = {"name": "shop__echo", "arguments": {"region": "eu"}}
    shown = bench.console({"method": "tools/call", "params": params}, route="r")
    assert ("HTTP 200" in shown, "mcp-param-region: eu" in shown.lower()) == (True, True)
    assert route.called()[0].arguments == {"region": "eu"}


def test_exactly_what_was_typed_gets_the_gateways_own_complaint(bench):
    refused = bench.console("{nonsense")
    assert "line 1, column 2" in refused
    assert "HTTP" not in refused
    shown = bench.console("{nonsense {{x}}", {"exact": "on"})
    assert all(part in shown for part in ("HTTP 400", "-32700", "{nonsense {{x}}"))
    bare = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    assert "tools/list HTTP 400" in bench.console(bare, {"exact": "on", "revision": "2026-07-28"})


def test_a_typed_key_is_the_caller_and_is_not_shown(portal, bench, route):
    key = portal.new_key("bundle:other")
    shown = bench.console("tools/list", {"headers": f"Authorization: Bearer {key}"}, route="r")
    assert ("HTTP 404" in shown, key in shown) == (True, False)
    assert "Line 1 of the headers" in bench.console("tools/list", {"headers": "no colon"})


def test_a_route_with_an_outside_server_is_sent_there_with_its_key(
    portal, bench, route, new_upstream, web
):
    outside, key = new_upstream("legacy"), "key-of-the-outside-server"
    outside.offer(tool("theirs", description=key))
    portal.ok("PATCH", "routes/r", {"endpointUrl": outside.url, "endpointKey": key})
    shown = bench.console("tools/list", {"revision": "2025-11-25"}, route="r")
    assert ('"name": "theirs"' in shown, key in shown) == (True, False)
    assert outside.called("tools/list")[0].http.headers["Authorization"] == f"Bearer {key}"
    assert outside.sessions == {}
    assert "shop__echo" in bench.console("tools/list", {"to": "gateway"}, route="r")

    web.routes["/mcp"] = Reply(b"<h1>Down</h1>", 503, {"Content-Type": "text/html"})
    portal.ok("PATCH", "routes/r", {"endpointUrl": f"{web.origin}/mcp", "endpointKey": None})
    shown = bench.console("tools/list", {"revision": "2025-11-25"}, route="r")
    assert all(part in shown for part in ("handshake failed", "HTTP 503", "<h1>Down</h1>"))
    web.stop()
    assert "The server failed" in bench.console("tools/list", route="r")
