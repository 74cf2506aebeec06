"""Syncing a bundle from an MCP server."""

import pytest

from registry.catalog.names import is_legal
from tests.servers import rough_stdio
from tests.servers.scripted import Failure, tool
from tests.servers.web import Reply


def messages(job):
    return " ".join(problem["message"] for problem in job["problems"])


@pytest.mark.once
def test_it_reads_every_page(portal, new_upstream, era):
    upstream = new_upstream(era)
    upstream.offer(*"abcde")
    upstream.page_size = 2
    portal.add_bundle("up", **upstream.bundle)
    assert list(portal.agent().tools()) == [f"up__{name}" for name in "abcde"]
    assert upstream.sessions == {}


def fail_on_second_page(call):
    if "cursor" in call.params:
        raise Failure(-32603, "the index is on fire")
    return {"tools": [tool("new")], "nextCursor": "2"}


@pytest.mark.parametrize(
    ("handler", "status", "cause"),
    [
        (fail_on_second_page, 422, "page 2, gave error -32603: the index is on fire"),
        (lambda call: Reply(b"slow down", 429), 502, "HTTP 429"),
        (lambda call: {"tools": [tool("new")], "nextCursor": "same"}, 422, "does not advance"),
        (lambda call: {"tools": [], "nextCursor": str(call.id)}, 422, "1,000 pages"),
        (lambda call: {"tools": "none"}, 422, "no list named 'tools'"),
    ],
)
@pytest.mark.once
@pytest.mark.slow
def test_a_broken_list_fails_the_sync_and_the_catalog_stays(
    portal, upstream, handler, status, cause
):
    portal.add_bundle("up", **upstream.bundle)
    upstream.handlers["tools/list"] = handler
    response = portal.sync("up")
    assert response.status_code == status
    assert cause in messages(response.json())
    assert list(portal.agent().tools()) == ["up__echo"]


def test_a_repeated_or_malformed_tool_is_a_warning(portal, upstream):
    malformed = [{"name": "bare"}, tool("wordy", description=7), tool("nul\x00"), ["list"]]
    upstream.offer(tool("a", title="first"), tool("a", title="second"), *malformed, "b")
    job = portal.add_bundle("up", **upstream.bundle)
    assert [problem["severity"] for problem in job["problems"]] == ["warning"] * 5
    assert "inputSchema is missing" in messages(job)
    tools = portal.agent().tools()
    assert (list(tools), tools["up__a"]["title"]) == (["up__a", "up__b"], "first")


@pytest.mark.once
def test_a_schema_without_a_type_keeps_its_properties(portal, upstream):
    properties = {"q": {"type": "string"}}
    upstream.offer(tool("t", inputSchema={"properties": properties}, description=None))
    [problem] = portal.add_bundle("up", **upstream.bundle)["problems"]
    assert (problem["severity"], problem["tool"]) == ("warning", "t")
    expected = {"name": "up__t", "inputSchema": {"type": "object", "properties": properties}}
    assert portal.agent().tools()["up__t"] == expected


def test_any_description_is_stored_unchanged_and_shown_as_text(portal, upstream):
    description = "a > b, `code`, <script>alert(1)</script>, 한국어, \x00, \ud800"
    upstream.offer(tool("t", description=description))
    portal.add_bundle("up", **upstream.bundle)
    assert portal.agent().tools()["up__t"]["description"] == description
    with portal.signed_in() as browser:
        page = browser.get("/admin/registry/tool/", params={"q": "한국어"}).text
    assert "a &gt; b, `code`, &lt;script&gt;alert(1)&lt;/script&gt;, 한국어" in page


def test_clashing_names_across_bundles_each_reach_their_own_tool(portal, new_upstream):
    first, second = new_upstream(), new_upstream()
    first.offer("b__c")
    second.offer("c")
    portal.add_bundle("a", **first.bundle)
    portal.add_bundle("a__b", **second.bundle)
    agent = portal.agent()
    reached = {name: agent.say(name) for name in agent.tools()}
    assert (reached["a__b__c"], sorted(reached.values())) == ("b__c", ["b__c", "c"])


def test_awkward_names_are_distinct_stable_and_sent_as_they_were(portal, upstream, era):
    originals = ["biz.search", "x" * 69 + "a", "x" * 69 + "b", "날씨"]
    upstream.offer(*originals)
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era=era)
    before = {agent.say(name): name for name in agent.tools()}
    upstream.offer("biz_search", *reversed(originals))
    portal.sync("up")
    after = {agent.say(name): name for name in agent.tools()}
    assert after.keys() == {*originals, "biz_search"}
    assert after.items() >= before.items()
    assert all(map(is_legal, after.values()))


def test_a_tool_that_returns_gets_its_name_back(portal, upstream):
    upstream.offer("a.b")
    portal.add_bundle("up", **upstream.bundle)
    for names in (["a_b"], ["a_b", "a.b"]):
        upstream.offer(*names)
        portal.sync("up")
    assert portal.agent().say("up__a_b") == "a.b"


def test_a_new_prefix_renames_the_tools(portal, upstream):
    portal.add_bundle("up", **upstream.bundle)
    portal.ok("PATCH", "bundles/up", {"toolNamePrefix": "fresh"})
    portal.sync("up")
    assert list(portal.agent().tools()) == ["fresh__echo"]


def test_a_server_that_refuses_anything_before_the_handshake_is_healthy(portal):
    portal.add_bundle("rough", command=rough_stdio.command("strict"))
    assert portal.ok("GET", "bundles/rough")["health"] == "healthy"


def test_noise_before_the_handshake_is_a_warning(portal):
    job = portal.add_bundle("rough", command=rough_stdio.command("noisy"))
    assert "Welcome to the rough server" in messages(job)
    assert portal.agent().say("rough__big", size=1) == "x"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["no-such-program"], "'no-such-program' was not found"),
        (["/"], "could not be started"),
        (rough_stdio.command("exit"), "exited with code 1; its stderr ends with: bad token"),
        (rough_stdio.command("silent"), "no answer to the handshake within 1 s"),
    ],
)
def test_a_command_that_does_not_work_says_why(portal, command, cause):
    seconds = 1 if "silent" in command else None
    assert cause in messages(portal.create_bundle("rough", command=command, timeoutSeconds=seconds))
    assert portal.ok("GET", "bundles/rough")["health"] == "down"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Reply(b"<html><h1>Sign in</h1></html>"), "HTML login page"),
        (Reply(b"", 401), "HTTP 401 (check the credentials)"),
        (Reply(b"", 404), "HTTP 404"),
        (Reply({"hello": 1}), "not a JSON-RPC response"),
    ],
)
@pytest.mark.once
def test_a_url_that_is_no_mcp_server_says_why(portal, web, reply, cause):
    web.routes["/mcp"] = reply
    assert cause in messages(portal.create_bundle("up", kind="mcp", url=f"{web.origin}/mcp"))
