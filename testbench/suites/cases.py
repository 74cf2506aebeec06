"""Reading and validating the cases of a suite.

Whatever is not understood is an error, so that a typo cannot make a case pass.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import regex

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.references import NAME, REFERENCE
from registry.lib.schemas import loose_references, schema_fault
from testbench.refusals import Refused
from testbench.suites import files, json_paths
from testbench.variables import Variables, variables_in

MAX_CASES = 1000
OPERATORS = ("equals", "contains", "matches", "exists", "schema")
# The values of expected_response_type.
JSON_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "null": (type(None),),
    # As Python calls them.
    "dict": (dict,),
    "list": (list,),
    "str": (str,),
}


def json_type_of(value: Any) -> str:
    return next(name for name, types in JSON_TYPES.items() if type(value) in types)


@dataclass(frozen=True)
class _ValueRule:
    """What the value of one key must be."""

    # Completes the message "KEY must be …".
    description: str
    accepts: Callable[[Any], bool]


def _is_list_of(value: Any, item_type: type) -> bool:
    return type(value) is list and all(type(item) is item_type for item in value)


def _is_object_of_strings(value: Any) -> bool:
    return type(value) is dict and all(type(member) is str for member in value.values())


def _is_method_name(value: Any) -> bool:
    return type(value) is str and re.fullmatch(r"[!-~]+", value) is not None


# These compare type() itself, since isinstance() takes true and false for integers.
_ANYTHING = _ValueRule("anything", lambda value: True)
_STRING = _ValueRule("a string", lambda value: type(value) is str)
_OBJECT = _ValueRule("an object", lambda value: type(value) is dict)
_STRINGS = _ValueRule("a list of strings", lambda value: _is_list_of(value, str))
_COUNT = _ValueRule("a whole number, 0 or more", lambda value: type(value) is int and value >= 0)

_CASE_KEYS = {
    "request": _OBJECT,
    "description": _ANYTHING,
    "expected_response_fields": _STRINGS,
    "expected_fields": _STRINGS,
    "expected_tools": _STRINGS,
    "expected_prompts": _STRINGS,
    "expected_resources": _STRINGS,
    "min_tools": _COUNT,
    "min_prompts": _COUNT,
    "min_resources": _COUNT,
    "expected_response_type": _ValueRule(
        "a JSON type, such as object", lambda value: type(value) is str and value in JSON_TYPES
    ),
    "expect_error": _ValueRule(
        "true, false or an error code", lambda value: type(value) in (bool, int)
    ),
    "assert": _ValueRule("a list of objects", lambda value: _is_list_of(value, dict)),
    "max_ms": _ValueRule(
        "a number above 0", lambda value: type(value) in (int, float) and value > 0
    ),
    "save": _ValueRule("names with paths", _is_object_of_strings),
}
_REQUEST_KEYS = {
    "jsonrpc": _ValueRule('the string "2.0"', lambda value: value == "2.0"),
    "id": _ValueRule("a string or an integer", protocol.is_id),
    "method": _ValueRule("a method's name", _is_method_name),
    "params": _ValueRule("an object", lambda value: value is None or type(value) is dict),
}
_ASSERTION_KEYS = {
    "path": _STRING,
    "equals": _ANYTHING,
    "contains": _ANYTHING,
    "matches": _STRING,
    "exists": _ValueRule("true or false", lambda value: type(value) is bool),
    "schema": _OBJECT,
}


@dataclass(frozen=True)
class Case:
    name: str
    # The request and the expectations, as the file has them.
    body: JsonObject

    @property
    def method(self) -> str:
        return str(self.body["request"]["method"])

    @property
    def is_notification(self) -> bool:
        return self.method.startswith("notifications/")


def read_cases(text: str) -> list[Case]:
    """Read a suite's text. Raises Refused at the first thing that is wrong with it."""
    document = files.load(text)
    if document is None:
        document = {}
    if not isinstance(document, dict):
        raise Refused("A suite is an object of named cases.")
    # A name that starts with a dot only holds YAML anchors, as in GitLab's files.
    cases = [Case(name, body) for name, body in document.items() if not name.startswith(".")]
    if not 1 <= len(cases) <= MAX_CASES:
        raise Refused(f"A suite has 1 to {MAX_CASES:,} cases, and this has {len(cases):,}.")
    for case in cases:
        try:
            _validate_case(case)
        except Refused as refusal:
            raise Refused(f"In the case {jsontext.to_text(case.name)}: {refusal}") from None
    return cases


def unknown_variables(cases: list[Case], variables: Variables) -> list[str]:
    """List the variables that a case uses, though they are not given and no case saves them."""
    saved = {name for case in cases for name in case.body.get("save", {})}
    used = variables_in([case.body | {"description": None} for case in cases])
    return [name for name in used if name not in saved and name not in variables]


def _validate_case(case: Case) -> None:
    if not isinstance(case.body, dict):
        raise Refused("it must be an object with a request.")
    _validate_keys(case.body, _CASE_KEYS, prefix="", required="request")
    _validate_keys(case.body["request"], _REQUEST_KEYS, prefix="request.", required="method")
    expectations = case.body.keys() - {"request", "description"}
    if case.is_notification and expectations:
        raise Refused(f"a notification has no reply for {min(expectations)} to check.")
    for index, assertion in enumerate(case.body.get("assert", [])):
        _validate_assertion(assertion, f"assert[{index}]")
    for name, path in case.body.get("save", {}).items():
        if not re.fullmatch(NAME, name):
            raise Refused(f"{jsontext.to_text(name)} under save is not a variable name.")
        json_paths.check_path(path)


def _validate_keys(
    members: JsonObject, rules: dict[str, _ValueRule], *, prefix: str, required: str
) -> None:
    """Check each member against its key's rule. Messages have `prefix` before the key."""
    for key, value in members.items():
        if key not in rules:
            similar = get_close_matches(key, rules, n=1)
            advice = f"Did you mean {similar[0]}?" if similar else f"Use: {', '.join(rules)}."
            raise Refused(f"{prefix}{key[:100]} is not a known key. {advice}")
        if not rules[key].accepts(value):
            raise Refused(f"{prefix}{key} must be {rules[key].description}.")
    if required not in members:
        raise Refused(f"{prefix}{required} is missing.")


def _validate_assertion(assertion: JsonObject, location: str) -> None:
    _validate_keys(assertion, _ASSERTION_KEYS, prefix=f"{location}.", required="path")
    if not any(operator in assertion for operator in OPERATORS):
        raise Refused(f"{location} needs one of: {', '.join(OPERATORS)}.")
    json_paths.check_path(assertion["path"])
    try:
        # A variable's value is not known yet, and will match only itself.
        regex.compile(REFERENCE.sub("x", assertion.get("matches", "")))
    except (regex.error, RecursionError) as error:
        raise Refused(f"{location}.matches is not a regular expression: {error}.") from None
    schema = assertion.get("schema", {})
    if problem := schema_fault(schema):
        raise Refused(f"{location}.schema is not a JSON Schema: {problem}.")
    if references := loose_references(schema):
        raise Refused(f"{location}.schema refers to {references[0]}, which is not within it.")
