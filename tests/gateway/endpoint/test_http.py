"""The MCP endpoint's URLs, content types and sessions."""

import pytest

from tests.servers.web import Reply
from tests.support.agents import frames


@pytest.fixture
def echo(portal, upstream):
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("r", "up")
    return upstream


@pytest.mark.parametrize("path", ["/mcp", "/mcp/", "/mcp/r", "/mcp/r/", "/mcp/bundles/up/"])
@pytest.mark.once
def test_urls_answer_directly_with_or_without_a_slash(portal, echo, path, era):
    assert portal.agent(path, era).say("echo") == "echo"


@pytest.mark.parametrize("status", [301, 307, 308])
@pytest.mark.once
def test_an_upstreams_redirect_is_followed_with_the_body(portal, upstream, era, status):
    upstream.routes["/mcp/"] = upstream.routes["/mcp"]
    upstream.routes["/mcp"] = Reply(status=status, headers={"Location": "/mcp/"})
    portal.add_bundle("up", **upstream.bundle)
    portal.agent(era=era).call("up__echo", n=1)
    assert [call.arguments for call in upstream.called()] == [{"n": 1}]


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        ("", "application/json"),
        ("*/*", "application/json"),
        ("application/json", "application/json"),
        ("text/event-stream", "text/event-stream"),
        ("application/json;q=0, text/*", "text/event-stream"),
    ],
)
@pytest.mark.once
def test_it_answers_in_a_type_that_the_client_takes(portal, echo, era, accept, expected):
    agent = portal.agent(era=era)
    response = agent.post(agent.message("tools/call", {"name": "echo"}), {"Accept": accept})
    assert response.headers["Content-Type"] == expected
    assert "result" in next(frames(response))


@pytest.mark.once
def test_a_bare_request_needs_no_handshake(portal, echo):
    message = {"jsonrpc": "2.0", "id": "a", "method": "tools/call", "params": {"name": "echo"}}
    assert portal.ok("POST", "/mcp/r", message)["result"]["content"][0]["text"] == "echo"


@pytest.mark.once
def test_get_is_never_404(portal, echo):
    assert portal.api("GET", "/mcp/r").status_code == 405
    agent = portal.agent("/mcp/r", "legacy")
    with portal.http.stream("GET", agent.url, headers=agent.headers) as response:
        assert response.headers["Content-Type"] == "text/event-stream"


def test_a_session_belongs_to_its_caller_and_its_url(portal, echo):
    owner = portal.agent("/mcp/r", "legacy")
    session = {"Mcp-Session-Id": owner.headers["Mcp-Session-Id"]}
    other_caller = portal.agent("/mcp/r", "legacy", portal.new_key("route:r"))
    for agent in (other_caller, portal.agent("/mcp", "legacy")):
        assert agent.post(agent.message("ping"), session).status_code == 404
    assert owner.result("ping") == {}
    assert owner.close().status_code == 200
    assert owner.post(owner.message("ping")).status_code == 404


@pytest.mark.parametrize(("wanted", "agreed"), [("2024-11-05",) * 2, ("1999-01-01", "2025-11-25")])
@pytest.mark.once
def test_it_agrees_on_a_revision(portal, wanted, agreed):
    assert portal.agent(era=wanted).greeting["protocolVersion"] == agreed


@pytest.mark.once
def test_modern_lists_are_private(portal, echo):
    result = portal.agent().result("tools/list")
    assert result.items() >= {"resultType": "complete", "cacheScope": "private", "ttlMs": 0}.items()
