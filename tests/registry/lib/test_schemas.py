"""Checking values against JSON schemas."""

import pytest

from registry.lib.schemas import SchemaCheck

# `re` would take years over this text, and the test would time out.
EXPLOSIVE, TEXT = r"^([a-z0-9]+\s?|\w)*$", "a" * 80 + "!"


def violations(value, **schema):
    return SchemaCheck(schema).violations(value)


@pytest.mark.parametrize(
    "schema",
    [
        {"additionalProperties": {"pattern": EXPLOSIVE}},
        {"patternProperties": {EXPLOSIVE: {}}, "additionalProperties": False},
        {"patternProperties": {EXPLOSIVE: {}}, "unevaluatedProperties": False},
        {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "additionalProperties": {"$ref": "#"},
            "pattern": EXPLOSIVE,
        },
    ],
)
def test_a_pattern_that_explodes_is_given_up_and_the_rest_is_checked(schema):
    assert "'id' is a required property" in violations({TEXT: TEXT}, **schema, required=["id"])


@pytest.mark.parametrize(("pattern", "good"), [(r"^\p{L}+$", "é"), (r"^(?<year>\d{4})$", "2026")])
def test_javascript_patterns_are_checked(pattern, good):
    assert (violations(good, pattern=pattern), len(violations("!", pattern=pattern))) == ([], 1)


def test_a_faulty_schema_still_checks_what_is_required():
    schema = {"properties": {"a": {"type": "int", "pattern": "("}}, "required": ["a"]}
    assert (violations({"a": "x"}, **schema), len(violations({}, **schema))) == ([], 1)


def test_pattern_properties_and_unique_items_keep_their_meaning():
    schema = {"patternProperties": {"^x-": {"uniqueItems": True}}, "additionalProperties": False}
    assert violations({"x-a": [{"n": 1}, {"n": True}]}, **schema) == []
    assert len(violations({"x-a": [{"n": 1}, {"n": 1}], "other": 1}, **schema)) == 2
