"""The operators by which an assertion tests a value: equals, contains, matches and schema."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import regex

from registry.lib.json_paths import PATTERN_SECONDS
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck
from testbench.raw_client.client import quoted
from testbench.refusals import Refused

# Generous, since a report cuts values again once they are redacted. No cut may leave half a secret.
MAX_QUOTED_LENGTH = 20_000


@dataclass(frozen=True)
class Operator:
    # Takes the actual value and the expected one.
    test: Callable[[Any, Any], bool]
    # Stands before the expected value in a report.
    wording: str


def quote_value(value: Any) -> str:
    return quoted(value, MAX_QUOTED_LENGTH)


def _equals(value: Any, expected: Any) -> bool:
    """Compare as JSON does: 1 equals 1.0, but does not equal true."""
    if isinstance(value, dict) and isinstance(expected, dict):
        if value.keys() != expected.keys():
            return False
        return all(_equals(value[key], expected[key]) for key in value)
    if isinstance(value, list) and isinstance(expected, list):
        return len(value) == len(expected) and all(map(_equals, value, expected))
    return isinstance(value, bool) == isinstance(expected, bool) and bool(value == expected)


def has_members(value: Any, expected: Any) -> bool:
    """Compare like _equals, except that an object may have more members than are expected."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return all(key in value and has_members(value[key], expected[key]) for key in expected)
    return _equals(value, expected)


def _contains(value: Any, expected: Any) -> bool:
    if isinstance(value, list):
        return any(has_members(item, expected) for item in value)
    if isinstance(value, str):
        part = expected if isinstance(expected, str) else quote_value(expected)
        return part in value
    if isinstance(value, dict):
        return expected in value if isinstance(expected, str) else has_members(value, expected)
    return False


def _matches(value: Any, pattern: str) -> bool:
    if type(value) not in (str, int, float):
        return False
    try:
        return regex.search(pattern, str(value), timeout=PATTERN_SECONDS) is not None
    except (TimeoutError, regex.error) as error:
        raise Refused(f"The pattern {quoted(pattern)} could not be matched: {error}.") from None


def _fits_schema(value: Any, schema: JsonObject) -> bool:
    try:
        return not SchemaCheck(schema).decided_violations(value)
    except TimeoutError:
        raise Refused("A schema took too long to check.") from None


# `exists` is not among them, since it looks at no value.
VALUE_OPERATORS = {
    "equals": Operator(_equals, ""),
    "contains": Operator(_contains, "something that contains "),
    "matches": Operator(_matches, "a match of "),
    "schema": Operator(_fits_schema, "a fit for "),
}
