import pytest

from registry.diff import compare
from registry.sources.base import Contents


def changes(before, after, member="inputSchema"):
    old, new = (Contents(tools=[{"name": "t", member: schema}]) for schema in (before, after))
    return [(".".join(c.path), c.kind, c.breaking) for c in compare(old, new)]


def having(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("before", "after", "is_breaking"),
    [
        (having(a={}), having(), True),
        (having(a={}), {"type": "object"}, True),
        (having(), having(a={}), False),
        (having(), having(type={}), False),
        (having(a={}), having(a={}) | {"required": ["a"]}, True),
        (having(a={}) | {"required": ["a"]}, having(a={}), False),
        (having(a={"type": "number"}), having(a={"type": "integer"}), True),
        (having(a={"type": "integer"}), having(a={"type": "number"}), False),
        (having(a={"enum": [1, 2]}), having(a={"enum": [1]}), True),
        (having(a={"enum": [1]}), having(a={"enum": [1, 2]}), False),
        (having(a={"maximum": 9}), having(a={"maximum": 5}), True),
        (having(a={"minimum": 9}), having(a={"minimum": 5}), False),
        (having(a={"description": "x"}), having(a={"description": "y"}), False),
        (having(), having() | {"additionalProperties": False}, True),
    ],
)
def test_what_breaks_a_valid_call(before, after, is_breaking):
    assert [breaking for *_, breaking in changes(before, after)] == [is_breaking]


@pytest.mark.parametrize(
    ("before", "after", "is_breaking"),
    [
        (having(a={}), having(), True),
        (having(), having(a={}), False),
        (having(a={"type": "string"}), having(a={"type": ["string", "null"]}), True),
        (having(a={}) | {"required": ["a"]}, having(a={}), True),
        (having(a={}), having(a={}) | {"required": ["a"]}, False),
    ],
)
def test_what_breaks_a_reader(before, after, is_breaking):
    assert [breaking for *_, breaking in changes(before, after, "outputSchema")] == [is_breaking]


def test_order_is_no_change():
    assert changes({"required": ["a", "b"], "x": 1}, {"x": 1, "required": ["b", "a"]}) == []


def test_it_names_the_path():
    assert changes(having(a={}), having()) == [("inputSchema.properties.a", "removed", True)]
