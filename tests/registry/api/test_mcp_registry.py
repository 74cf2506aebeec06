"""The official MCP registry's read API, as the portal serves it and as it browses others'."""

import re
from datetime import datetime

import pytest

from registry.api.mcp_registry import OFFICIAL, namespace_of
from tests.servers.web import Reply
from tests.support.people import People, hidden_fields


def names(portal, key=None, **query):
    answer = portal.ok("GET", "/v0.1/servers", key=key, params=query)
    assert answer["metadata"]["count"] == len(answer["servers"])
    return [each["server"]["name"].removeprefix("localhost/") for each in answer["servers"]]


def test_anyone_finds_the_listed_routes_and_a_key_its_own(portal, files):
    portal.add_route("sales", "files", listed=True, description="Orders\n" + "and more " * 20)
    portal.add_route("private", "files")
    assert names(portal) == ["sales"]
    assert names(portal, portal.new_key("route:private")) == ["private", "sales"]
    assert portal.api("GET", "/v0.1/servers", key="twk_wrong").status_code == 401
    assert (
        portal.api("GET", "/v0.1/servers/localhost%2Fprivate/versions", key=None).status_code == 404
    )

    path = "/v0.1/servers/localhost%2Fsales/versions"
    latest = portal.ok("GET", f"{path}/latest", key=None)
    server = latest["server"]
    assert server["remotes"] == [{"type": "streamable-http", "url": f"{portal.url}/mcp/sales"}]
    assert re.fullmatch("Orders and more .{83}…", server["description"])
    assert portal.ok("GET", path, key=None)["servers"] == [latest]
    assert portal.ok("GET", f"{path}/1.0.1", key=None) == latest

    updated_at = latest["_meta"][OFFICIAL]["updatedAt"]
    assert datetime.fromisoformat(updated_at).tzinfo
    assert names(portal, updated_since=updated_at) == []
    files.offer("other")
    portal.sync("files")
    assert names(portal, updated_since=updated_at, version="1.0.2") == ["sales"]
    assert portal.api("GET", f"{path}/1.0.1", key=None).status_code == 404


def test_pages_and_searches(portal):
    keys = ["B", "a", "a-b", "a_b", "c"]
    for key in keys:
        portal.add_route(key, listed=True, description="Invoices" if key == "c" else None)
    seen, query = [], {"limit": 2}
    while query.get("cursor", True):
        seen += names(portal, **query)
        answer = portal.ok("GET", "/v0.1/servers", key=None, params=query)
        query["cursor"] = answer["metadata"].get("nextCursor")
    assert seen == keys
    assert (names(portal, search="A_"), names(portal, search="invoice")) == (["a_b"], ["c"])
    for name in ("limit", "cursor", "updated_since"):
        answer = portal.api("GET", "/v0.1/servers", key=None, params={name: "-1"})
        assert list(answer.json()["errors"]) == [name]


@pytest.mark.once
def test_any_page_may_read_it_but_gets_no_use_of_cookies(portal, people):
    portal.add_route("private")
    page = {"Origin": "https://example.com"}
    preflight = {
        "Access-Control-Request-Method": "GET",
        "Access-Control-Request-Headers": "authorization",
    }
    answer = portal.api("OPTIONS", "/v0.1/servers", key=None, headers=page | preflight)
    assert (answer.status_code, answer.headers["access-control-allow-headers"]) == (
        200,
        "authorization",
    )
    answer = people.admin.get("/v0.1/servers", headers=page)
    assert (answer.headers["access-control-allow-origin"], answer.json()["servers"]) == ("*", [])


@pytest.mark.parametrize(
    ("url", "namespace"),
    [
        ("https://tools.example.com/p", "com.example.tools"),
        ("http://a_b:80", "a-b"),
        ("http://[::1]", "localhost"),
    ],
)
def test_a_servers_name_starts_with_the_host_in_reverse(url, namespace):
    assert namespace_of(url) == namespace


@pytest.mark.once
def test_an_admin_adds_a_server_of_another_registry(portal, new_portal, files, web):
    portal.add_route("sales", "files", listed=True, anonymous=True, description="<i>Orders</i>")
    portal.add_route("other", listed=True)
    web.routes["/v0.1/servers"] = Reply(b"<html>")
    second = new_portal(PORTAL_MCP_REGISTRIES=f"{portal.url}/v0.1/servers, {web.origin}").start()
    with People(second) as people:
        admin = people.admin
        page = admin.get("/registries?q=sal")
        assert ("&lt;i&gt;Orders" in page.text, "localhost/other" in page.text) == (True, False)
        preview = admin.post("/import", hidden_fields(page))
        assert second.ok("GET", "bundles") == []
        admin.post("/import", hidden_fields(preview))
        assert "could not be read: its answer is not" in admin.get("/registries?registry=1").text
    assert second.sync("sales").json()["toolCount"] == 3
    assert second.ok("GET", "bundles/sales")["description"] == "<i>Orders</i>"
