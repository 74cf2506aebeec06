"""What each key sees and calls at each MCP URL."""

import pytest


@pytest.fixture
def two_tools(portal, upstream):
    upstream.offer("open", "secret")
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("all", "up")
    portal.add_route("narrow", {"bundleId": "up", "deny": ["secret"]})
    return upstream


def status(portal, path, key):
    agent = portal.agent(path, key=key)
    return agent.post(agent.message("tools/list")).status_code


@pytest.mark.parametrize("scope", ["tool:up/open", "tool:u*/o*", "route:narrow"])
def test_a_key_for_one_of_two_tools_finds_no_trace_of_the_other(portal, two_tools, scope, era):
    key = portal.new_key(scope)
    for path, prefix in [
        ("/mcp?meta=false", "up__"),
        ("/mcp/all", "up__"),
        ("/mcp/bundles/up", ""),
    ]:
        agent = portal.agent(path, era, key)
        assert list(agent.tools()) == [f"{prefix}open"]
        assert agent.say(f"{prefix}open") == "open"
        for name in ("up__secret", "secret", "never-existed"):
            expected = {"code": -32602, "message": f"Unknown tool: {name}"}
            assert agent.error("tools/call", {"name": name}) == expected
        found = agent.call("search_tools", query="secret open")["structuredContent"]["tools"]
        assert [tool["name"] for tool in found] == [f"{prefix}open"]
        assert "secret" not in agent.error_text("execute_tool", name="up__secre").partition(".")[2]
    search = portal.ok("POST", "/api/test/semantic-search", {"query": "secret open"}, key=key)
    assert [result["toolName"] for result in search["results"]] == ["up__open"]
    assert "up (1 tool)" in portal.agent("/mcp", era, key).tools()["search_tools"]["description"]
    assert {call.params["name"] for call in two_tools.called()} == {"open"}
    assert "1 tool<" in portal.api("GET", "/", key=key).text


@pytest.mark.once
def test_scopes_add_up(portal, two_tools):
    agent = portal.agent(key=portal.new_key("route:narrow", "tool:up/secret"))
    assert list(agent.tools()) == ["up__open", "up__secret"]


@pytest.mark.once
def test_a_route_narrows_even_an_admin(portal, two_tools):
    assert list(portal.agent("/mcp/narrow").tools()) == ["up__open"]


def test_a_hidden_route_or_bundle_looks_missing(portal, two_tools):
    key = portal.new_key("registry:*", "sync:*")
    paths = ["/mcp/all", "/mcp/ghost", "/mcp/bundles/up", "/mcp/bundles/ghost"]
    assert [status(portal, path, key) for path in paths] == [404] * 4
    assert [status(portal, path, None) for path in paths] == [401] * 4


def test_an_anonymous_route_opens_only_its_own_url(portal, two_tools):
    portal.ok("PATCH", "routes/narrow", {"anonymous": True})
    assert portal.agent("/mcp/narrow", key=None).say("up__open") == "open"
    assert [status(portal, path, None) for path in ("/mcp", "/mcp/all", "/mcp/bundles/up")] == [
        401
    ] * 3
    assert status(portal, "/mcp/narrow", "twk_wrong") == 401
    assert portal.agent(key=portal.new_key("metrics")).tools() == {}


@pytest.mark.once
def test_an_original_name_works_where_it_is_unique(portal, two_tools, new_upstream):
    second = new_upstream()
    second.offer("open")
    portal.add_bundle("second", **second.bundle)
    assert portal.agent().say("secret") == "secret"
    assert (
        "up__open, second__open" in portal.agent().error("tools/call", {"name": "open"})["message"]
    )
    assert portal.agent(key=portal.new_key("bundle:second")).say("open") == "open"


def test_a_disabled_bundle_is_gone_at_once(portal, two_tools):
    portal.ok("PATCH", "bundles/up", {"enabled": False})
    assert portal.agent().tools() == {}
