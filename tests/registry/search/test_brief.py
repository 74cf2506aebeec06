"""Brief search: signatures, a whole definition by name, and saying that nothing fits."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.callpath.search_tool import NOTHING_FITS
from registry.search.signatures import brief_line
from tests.servers.scripted import tool

NODE = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ({"type": ["string", "null"]}, "str|None"),
        ({"anyOf": [{"type": "integer"}, {"enum": ["a", "b\nc"]}]}, 'int|"a"|"b\\nc"'),
        (
            {"type": "array", "items": {"properties": {"id": {"type": "number"}}}},
            "list[{id?: float}]",
        ),
        ({"$ref": "#/$defs/node"}, "{next?: {next?: dict}}"),
        ({"$ref": "#/$defs/circle"}, "…"),
        (True, "any"),
    ],
)
def test_a_type_is_written_as_python_would(schema, written):
    definitions = {"node": NODE, "circle": {"$ref": "#/$defs/circle"}}
    whole = {"properties": {"x": schema}, "required": ["x"], "$defs": definitions}
    assert brief_line(tool("f", inputSchema=whole)) == f"f(x: {written})"


def test_a_line_has_the_return_type_and_the_first_sentence():
    described = tool(
        "find",
        description="Find shops,\n e.g. bakers. It takes long.",
        inputSchema={
            "properties": {"limit": {"type": "integer"}, "city": {}},
            "required": ["city"],
        },
        outputSchema={"properties": {"names": {"type": "array"}}, "required": ["names"]},
    )
    expected = "find(city: any, limit?: int) -> {names: list}  # Find shops, e.g. bakers."
    assert brief_line(described) == expected


KEYWORDS = ["type", "properties", "items", "anyOf", "allOf", "enum", "const", "$ref", "required"]
WORDS = st.sampled_from([*KEYWORDS, "object", "array", "#", "a\nb", "\u2028"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS, lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner)
)


@given(st.dictionaries(WORDS, VALUES), WORDS)
def test_any_schema_gives_one_line(schema, description):
    whole = {"properties": {"x": schema}}
    line = brief_line(tool("f", inputSchema=whole, outputSchema=schema, description=description))
    assert len(line.splitlines()) == 1


def test_the_detail_is_the_routes_or_the_callers(search_portal):
    query = {"query": "weather forecast", "limit": 3}
    meta, code = (search_portal.agent(f"/mcp/r?mode={mode}") for mode in ("meta", "code"))
    full = meta.call("search_tools", **query)["structuredContent"]
    names = [each["name"] for each in full["tools"]]
    brief = meta.call("search_tools", **query, detail="brief")
    assert brief["structuredContent"] == {"tools": [{"name": name} for name in names]}
    [block] = brief["content"]
    assert [line.partition("(")[0] for line in block["text"].split("\n")] == names
    assert code.say("search_tools", **query) == block["text"]
    assert json.loads(code.say("search_tools", query=names[0])) == full["tools"][:1]
    assert "detail must be" in code.error_text("search_tools", **query, detail="short")

    search_portal.ok("PATCH", "routes/r", {"searchDetail": "brief"})
    assert meta.say("search_tools", **query) == block["text"]
    assert meta.call("search_tools", **query, detail="full")["structuredContent"] == full


@pytest.mark.once
def test_the_reply_says_when_nothing_fits(search_portal):
    agent = search_portal.agent("/mcp/r")
    query = "tune the strings of a cello"
    assert agent.call("search_tools", query=query)["structuredContent"]["notice"] == NOTHING_FITS
    assert agent.say("search_tools", query=query, detail="brief").endswith(NOTHING_FITS)
