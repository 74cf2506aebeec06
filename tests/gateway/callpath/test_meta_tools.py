"""search_tools and execute_tool, on a portal that has no model."""

import json

import pytest

from tests.servers.mid_call import CAPABLE, asking, progress, retry_of
from tests.servers.scripted import text, tool
from tests.support.sdk import sdk_client

pytestmark = pytest.mark.once

META = ["search_tools", "execute_tool"]


@pytest.fixture
def agent(portal, office, era):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    office.lists["tools"].append(tool("count", inputSchema=schema))
    portal.add_bundle("office", **office.bundle, displayName="Office tools")
    return portal.agent("/mcp", era)


def test_the_mode_follows_the_url_and_the_route(portal, office):
    portal.add_bundle("office", **office.bundle)
    portal.add_route("full", "office")
    portal.add_route("meta", "office", mode="meta")
    for path in ("/mcp", "/mcp/meta", "/mcp/full?meta=true", "/mcp/bundles/office?meta=true"):
        assert list(portal.agent(path).tools()) == META
        assert portal.agent(path).say("translate") == "translate"
    for path in ("/mcp?meta=false", "/mcp/full", "/mcp/meta?meta=false"):
        assert len(portal.agent(path).tools()) == 6
        assert portal.agent(path).say("execute_tool", name="translate") == "translate"
    assert portal.api("POST", "/mcp?meta=maybe").status_code == 400


def test_a_search_returns_definitions_and_says_that_it_used_keywords(agent):
    assert "office (Office tools, 7 tools)" in agent.tools()["search_tools"]["description"]
    result = agent.call("search_tools", query="unpaid invoices", limit="3")
    [block] = result["content"]
    expected = [tool("office__list_invoices", description="Show unpaid bills of a customer.")]
    assert json.loads(block["text"]) == result["structuredContent"]["tools"] == expected
    assert "keywords only" in result["structuredContent"]["notice"]


def test_a_search_can_keep_to_one_server(portal, agent, new_upstream):
    other = new_upstream()
    other.offer("translate")
    portal.add_bundle("other", **other.bundle)
    found = agent.call("search_tools", query="translate", server="other")["structuredContent"][
        "tools"
    ]
    assert [each["name"] for each in found] == ["other__translate"]
    assert "office__translate, other__translate" in agent.error_text(
        "execute_tool", name="translate"
    )


def test_mistakes_come_back_as_results_that_say_what_to_do(agent, office):
    for name, arguments, advice in [
        ("search_tools", {}, "query is empty"),
        ("search_tools", {"query": " \n"}, "query is empty"),
        ("search_tools", {"query": "x", "limit": 0}, "limit must be"),
        ("search_tools", {"query": "x", "server": "ghost"}, "Servers: office"),
        ("execute_tool", {}, "name must be"),
        ("execute_tool", {"name": "office__sendemail"}, "Did you mean: office__send_email"),
        (
            "execute_tool",
            {"name": "count", "arguments": {"n": "x"}},
            'is not of type \'integer\'. Its inputSchema is: {"type":"object"',
        ),
        ("execute_tool", {"name": "count", "arguments": "{n: 1}"}, "line 1, column 2"),
        ("execute_tool", {"name": "count", "arguments": [1]}, "must be an object"),
        ("execute_tool", {"name": "count", "n": 1}, "Put n inside arguments"),
    ]:
        assert advice in agent.error_text(name, **arguments)
    assert office.called() == []


def test_arguments_may_be_a_string_and_the_record_is_the_inner_tools(portal, agent, office):
    assert (
        agent.say("execute_tool", name="office__count", arguments='{"n": 9007199254740993}')
        == "count"
    )
    assert office.called()[0].arguments == {"n": 9007199254740993}
    [call] = portal.calls("office")
    assert (call["exposed_name"], call["arguments"]) == ("office__count", '{"n":9007199254740993}')


def test_progress_belongs_to_the_inner_tool(agent, office):
    def work(call):
        yield progress(call, progress=1)
        return text("done")

    office.on_call(work)
    params = {"name": "execute_tool", "arguments": {"name": "zq"}, "_meta": {"progressToken": "t"}}
    notice, reply = agent.exchange("tools/call", params)
    assert (notice["params"]["progressToken"], reply["result"]["content"]) == (
        "t",
        text("done")["content"],
    )


def test_a_question_belongs_to_the_inner_tool(portal, one_era_upstream):
    one_era_upstream.offer("echo", "other")
    asking(one_era_upstream, "elicitation/create")
    portal.add_bundle("up", **one_era_upstream.bundle)
    agent = portal.agent("/mcp", capabilities=CAPABLE)
    params = {"name": "execute_tool", "arguments": {"name": "echo"}}
    retry = retry_of(agent.result("tools/call", params), {"action": "decline"}) | params
    assert agent.error("tools/call", retry | {"arguments": {"name": "other"}})["code"] == -32602
    assert "decline" in agent.result("tools/call", retry)["content"][0]["text"]


def test_an_upstreams_own_search_tools_stays_reachable(portal, upstream):
    upstream.offer("search_tools")
    portal.add_bundle("up", **upstream.bundle)
    assert portal.agent("/mcp/bundles/up").say("search_tools") == "search_tools"
    assert portal.agent("/mcp").say("execute_tool", name="search_tools") == "search_tools"


@pytest.mark.parametrize(
    ("era", "path"), [("legacy", "/sse"), ("legacy", "/mcp"), ("modern", "/mcp")]
)
async def test_the_sdk_client_searches_and_executes(portal, office, era, path):
    portal.add_bundle("office", **office.bundle)
    async with sdk_client(portal, path, era) as client:
        assert [each.name for each in (await client.list_tools()).tools] == META
        found = await client.call_tool("search_tools", {"query": "weather"})
        result = await client.call_tool(
            "execute_tool", {"name": found.structured_content["tools"][0]["name"]}
        )
    assert result.content[0].text == "get_forecast"
