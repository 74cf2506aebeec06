"""What passes the gateway arrives unchanged, or in the form that an older client knows."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers.scripted import PREFIX, Failure, text, tool
from tests.support.agents import text_of

pytestmark = pytest.mark.once

scalars = st.none() | st.booleans() | st.integers() | st.integers(-(10**40), 10**40) | st.text()
values = st.recursive(
    scalars | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


@pytest.fixture
def up(portal, one_era_upstream):
    portal.add_bundle("up", **one_era_upstream.bundle)
    return one_era_upstream


@pytest.mark.slow
def test_arbitrary_json_arrives_unchanged(portal, up, era):
    agent = portal.agent(era=era)

    # Compared as text, which also tells 1 from 1.0 and true, and notices a new order of keys.
    @settings(max_examples=3)
    @given(st.lists(values, min_size=25, max_size=25))
    def check(batch):
        schemas = [{"type": "object", "default": value} for value in batch]
        up.offer(
            *(
                tool(f"t{n}", inputSchema=schema, invented=schema)
                for n, schema in enumerate(schemas)
            )
        )
        # A sync sees no change in a new order of keys, so each batch starts from nothing.
        up.lists["tools"].append(tool(f"batch-{len(up.calls)}"))
        portal.sync("up")
        listed = agent.tools()
        for number, (value, schema) in enumerate(zip(batch, schemas, strict=True)):
            name = f"up__t{number}"
            assert json.dumps(listed[name]) == json.dumps(
                tool(name, inputSchema=schema, invented=schema)
            )
            up.on_call(lambda call, value=value: {"content": [], "structuredContent": {"v": value}})
            assert json.dumps(agent.call(name, v=value)["structuredContent"]) == json.dumps(
                {"v": value}
            )
            assert json.dumps(up.called()[-1].arguments) == json.dumps({"v": value})

    check()


def test_a_tool_is_listed_as_the_upstream_lists_it(portal, one_era_upstream, era):
    rich = tool(
        "rich",
        title="Rich",
        outputSchema={"type": "object", "properties": {"n": {"type": "integer"}}},
        annotations={"readOnlyHint": True, "inventedHint": 1},
        icons=[{"src": "https://icons.example/a.png"}],
        _meta={"vendor/key": [1]},
        invented=None,
    )
    one_era_upstream.offer(rich)
    portal.add_bundle("up", **one_era_upstream.bundle)
    assert portal.agent(era=era).tools() == {"up__rich": rich | {"name": "up__rich"}}


@pytest.mark.parametrize(
    "result",
    [
        {"content": [], "structuredContent": {"n": 1}},
        text("its own words") | {"isError": True},
        text("x") | {"invented": {"a": 1}, "_meta": {"vendor/out": 2}},
    ],
)
def test_a_result_passes_as_it_is(portal, up, era, result):
    up.offer(tool("echo", outputSchema={"type": "object", "required": ["other"]}))
    portal.sync("up")
    up.on_call(lambda call: result)
    params = {"name": "up__echo", "invented": 1, "_meta": {"vendor/in": 1}}
    stamp = {"resultType": "complete"} if era == "modern" else {}
    assert portal.agent(era=era).result("tools/call", params) == stamp | result
    [call] = up.called()
    assert (call.meta["vendor/in"], call.params["invented"]) == (1, 1)
    assert any(key.startswith(PREFIX) for key in call.meta) == (up.eras == ("modern",))


def test_an_upstreams_error_passes_as_it_is(portal, up, era):
    def refuse(call):
        raise Failure(-32099, "no", data={"why": [1]}, invented=True)

    up.on_call(refuse)
    error = portal.agent(era=era).error("tools/call", {"name": "up__echo"})
    assert error == {"code": -32099, "message": "no", "data": {"why": [1]}, "invented": True}


def test_the_upstreams_identity_is_replaced(portal, new_upstream):
    upstream = new_upstream("modern")
    upstream.on_call(lambda call: text("x") | {"_meta": {f"{PREFIX}serverInfo": {"name": "inner"}}})
    portal.add_bundle("up", **upstream.bundle)
    assert portal.agent().call("up__echo")["_meta"][f"{PREFIX}serverInfo"]["name"] == "Toolwharf"
    assert portal.agent(era="legacy").call("up__echo") == text("x")


def test_parameter_headers_are_checked_and_made_anew(portal, new_upstream, era):
    upstream = new_upstream("modern")
    region = {"type": "string", "x-mcp-header": "Region"}
    upstream.offer(tool("echo", inputSchema={"type": "object", "properties": {"region": region}}))
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era=era)
    message = agent.message("tools/call", {"name": "up__echo", "arguments": {"region": "eu"}})
    assert agent.post(message, {"Mcp-Param-Region": "us"}).status_code == (
        400 if era == "modern" else 200
    )
    agent.post(message, {"Mcp-Param-Region": "eu"})
    headers = upstream.called()[-1].http.headers
    assert (headers["Mcp-Name"], headers["Mcp-Param-Region"]) == ("echo", "eu")


AUDIO = {"type": "audio", "data": "AA==", "mimeType": "audio/wav"}
LINK = {"type": "resource_link", "uri": "memo:a", "name": "a"}


@pytest.mark.parametrize(
    ("revision", "kinds", "is_structured"),
    [
        ("2024-11-05", ["text", "text"], False),
        ("2025-03-26", ["audio", "text"], False),
        ("2025-06-18", ["audio", "resource_link"], True),
    ],
)
def test_content_is_downgraded_for_older_revisions(portal, up, revision, kinds, is_structured):
    up.offer(tool("echo", outputSchema={"type": "object"}), prompts=[{"name": "p"}])
    portal.sync("up")
    up.on_call(lambda call: {"content": [AUDIO, LINK], "structuredContent": {"n": 1}})
    up.handlers["prompts/get"] = lambda call: {
        "messages": [{"role": "user", "content": c} for c in (AUDIO, LINK)]
    }
    agent = portal.agent(era=revision)
    result = agent.call("up__echo")
    assert [block["type"] for block in result["content"]][:2] == kinds
    assert [
        m["content"]["type"] for m in agent.result("prompts/get", {"name": "up__p"})["messages"]
    ] == kinds
    assert "mcp://up/memo:a" in str(result["content"][1])
    assert ("structuredContent" in result, "outputSchema" in agent.tools()["up__echo"]) == (
        is_structured,
    ) * 2
    assert ('{"n":1}' in text_of(result)) != is_structured


def test_structure_that_is_no_object_becomes_text_for_a_legacy_client(portal, new_upstream):
    upstream = new_upstream("modern")
    upstream.offer(tool("echo", outputSchema={"type": "array"}))
    upstream.on_call(lambda call: {"content": [], "structuredContent": [1, 2]})
    portal.add_bundle("up", **upstream.bundle)
    legacy = portal.agent(era="legacy")
    assert (legacy.call("up__echo"), "outputSchema" in legacy.tools()["up__echo"]) == (
        text("[1,2]"),
        False,
    )
    assert portal.agent().call("up__echo")["structuredContent"] == [1, 2]


def test_a_boolean_schema_is_spelled_out_for_a_legacy_client(portal, upstream, era):
    upstream.offer(tool("t", inputSchema={"type": "object", "properties": {"a": True, "b": False}}))
    portal.add_bundle("up", **upstream.bundle)
    expected = {"a": True, "b": False} if era == "modern" else {"a": {}, "b": {"not": {}}}
    assert portal.agent(era=era).tools()["up__t"]["inputSchema"]["properties"] == expected


def test_a_setting_that_equals_the_revision_does_not_spoil_the_handshake(portal, new_upstream):
    portal.add_bundle("up", **new_upstream("legacy").bundle, headers={"X-Version": "2025-11-25"})
    assert portal.agent().say("up__echo") == "echo"
