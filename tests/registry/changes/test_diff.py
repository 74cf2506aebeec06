"""Comparing snapshots, and telling which changes are breaking."""

import pytest

from registry.changes.diff import compare
from registry.models.snapshots import digest_of
from registry.sources.base import Contents

STRING, NULL = {"type": "string"}, {"type": "null"}


def changes(before, after, member="inputSchema"):
    old, new = (Contents(tools=[{"name": "t", member: schema}]) for schema in (before, after))
    return [(".".join(c.path), c.kind, c.breaking) for c in compare(old, new)]


def optional(schema):
    return {"anyOf": [schema, NULL]}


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
        (having(a=True), having(a=STRING), True),
        (having(a={"prefixItems": [NULL]}), having(a={"prefixItems": [STRING]}), True),
        (having(), having() | {"dependentRequired": {"a": ["b"]}}, True),
        (having(a={"not": {"enum": [1]}}), having(a={"not": {"enum": [1, 2]}}), True),
        (having(a=optional({"enum": [1]})), having(a=optional({"enum": [1, 2]})), False),
        (having(a=optional({"enum": [1, 2]})), having(a=optional({"enum": [1]})), True),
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
        (having(a={"items": having(b={})}), having(a={}), True),
        (having(a=STRING), having(a=True), True),
    ],
)
def test_what_breaks_a_reader(before, after, is_breaking):
    assert [breaking for *_, breaking in changes(before, after, "outputSchema")] == [is_breaking]


def test_order_is_no_change():
    assert changes({"required": ["a", "b"], "x": 1}, {"x": 1, "required": ["b", "a"]}) == []


def test_it_names_the_path():
    assert changes(having(a={}), having()) == [("inputSchema.properties.a", "removed", True)]


@pytest.mark.parametrize(("kept", "is_breaking"), [(STRING, False), ({"type": "integer"}, True)])
def test_a_parameter_may_become_optional(kept, is_breaking):
    found = changes(having(a=STRING), having(a=optional(kept)))
    assert any(breaking for *_, breaking in found) == is_breaking


def test_a_snapshot_is_the_same_whatever_the_order_of_its_sets():
    def schema(*values):
        return having(a=optional({"enum": list(values)})) | {"required": list(values)}

    def digest(*values):
        return digest_of(Contents(tools=[{"name": "t", "inputSchema": schema(*values)}]))

    assert digest("a", "b") == digest("b", "a") != digest("a", "c")
    assert changes(schema("a", "b"), schema("b", "a")) == []


def test_a_change_behind_an_endpoints_mask_is_listed():
    old, new = (
        Contents(tools=[{"name": "t"}], endpoints={"t": f"http://127.0.0.1/?action={action}"})
        for action in ("read", "delete")
    )
    [change] = compare(old, new)
    assert (change.flags, "delete" in change.after) == (["a masked value differs"], False)


def test_a_tools_other_spellings_do_not_concern_a_prompt_of_the_same_name():
    old = Contents(prompts=[{"name": "t"}])
    new = Contents(
        tools=[{"name": "t", "inputSchema": having(a_b={})}],
        bodies={"tool t": {"otherSpellings": {"a b": "a_b"}}},
    )
    assert [(each.kind, each.breaking) for each in compare(old, new)] == [
        ("added", False),
        ("removed", True),
    ]
