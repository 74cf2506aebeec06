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
# A case has one of these keys, which gives its kind.
KINDS = ("request", "search", "ask")
DEFAULT_WITHIN = 5
# As many results as search_tools gives.
MAX_WITHIN = 100
MAX_TRIALS = 100
MAX_MODELS = 8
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


def _is_text(value: Any) -> bool:
    return type(value) is str and bool(value.strip())


def _is_models(value: Any) -> bool:
    names = value if type(value) is list else [value]
    return 1 <= len(names) <= MAX_MODELS and all(map(_is_text, names))


def _is_method_name(value: Any) -> bool:
    return type(value) is str and re.fullmatch(r"[!-~]+", value) is not None


# These compare type() itself, since isinstance() takes true and false for integers.
_ANYTHING = _ValueRule("anything", lambda value: True)
_STRING = _ValueRule("a string", lambda value: type(value) is str)
_OBJECT = _ValueRule("an object", lambda value: type(value) is dict)
_STRINGS = _ValueRule("a list of strings", lambda value: _is_list_of(value, str))
_COUNT = _ValueRule("a whole number, 0 or more", lambda value: type(value) is int and value >= 0)

_TEXT = _ValueRule("a string with words in it", _is_text)


def _from_one_to(most: int) -> _ValueRule:
    return _ValueRule(
        f"a whole number from 1 to {most}", lambda value: type(value) is int and 1 <= value <= most
    )


_REQUEST_CASE_KEYS = {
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
    "expect_orderly": _ValueRule("true", lambda value: value is True),
    "assert": _ValueRule("a list of objects", lambda value: _is_list_of(value, dict)),
    "max_ms": _ValueRule(
        "a number above 0", lambda value: type(value) in (int, float) and value > 0
    ),
    "save": _ValueRule("an object of variable names, each with a JSONPath", _is_object_of_strings),
}
_SEARCH_CASE_KEYS = {
    "search": _TEXT,
    "description": _ANYTHING,
    "expected_tools": _ValueRule(
        "a list of one or more names", lambda value: _is_list_of(value, str) and bool(value)
    ),
    "within": _from_one_to(MAX_WITHIN),
}
_CALLS = _ValueRule("a list", lambda value: type(value) is list)
_ASK_CASE_KEYS = {
    "ask": _TEXT,
    "description": _ANYTHING,
    "system": _STRING,
    "expected_calls": _CALLS,
    "forbidden_calls": _CALLS,
    "model": _ValueRule(f"a model's name, or a list of up to {MAX_MODELS}", _is_models),
    "trials": _from_one_to(MAX_TRIALS),
    "min_pass_rate": _ValueRule(
        "a number above 0, and at most 1",
        lambda value: type(value) in (int, float) and 0 < value <= 1,
    ),
}
_CALL_KEYS = {"name": _TEXT, "arguments": _OBJECT}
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
    def kind(self) -> str:
        return next((kind for kind in KINDS if kind in self.body), "request")

    @property
    def model_names(self) -> list[str]:
        named = self.body.get("model", [])
        return [named] if isinstance(named, str) else list(dict.fromkeys(named))

    def calls(self, key: str) -> list[JsonObject]:
        """Its expected or forbidden calls, each of which may be written as a name alone."""
        return [{"name": each} if type(each) is str else each for each in self.body.get(key, [])]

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
    if len(case.body.keys() & KINDS) > 1:
        raise Refused("it may have only one of request, search and ask.")
    if case.kind == "search":
        _validate_search_case(case)
    elif case.kind == "ask":
        _validate_ask_case(case)
    else:
        _validate_request_case(case)


def _validate_search_case(case: Case) -> None:
    _validate_keys(case.body, _SEARCH_CASE_KEYS, prefix="", required="expected_tools")
    if len(set(case.body["expected_tools"])) > case.body.get("within", DEFAULT_WITHIN):
        raise Refused(
            "it expects more tools than fit into the results that it looks at. Raise `within`."
        )


def _validate_ask_case(case: Case) -> None:
    _validate_keys(case.body, _ASK_CASE_KEYS, prefix="", required="ask")
    if not (case.body.get("expected_calls") or case.body.get("forbidden_calls")):
        raise Refused("it needs a call under expected_calls or forbidden_calls.")
    for key in ("expected_calls", "forbidden_calls"):
        for index, call in enumerate(case.calls(key)):
            if not isinstance(call, dict):
                raise Refused(f"{key}[{index}] must be a tool's name, or an object with a name.")
            _validate_keys(call, _CALL_KEYS, prefix=f"{key}[{index}].", required="name")


def _validate_request_case(case: Case) -> None:
    _validate_keys(case.body, _REQUEST_CASE_KEYS, prefix="", required="request")
    _validate_keys(case.body["request"], _REQUEST_KEYS, prefix="request.", required="method")
    expectations = case.body.keys() - {"request", "description"}
    if case.is_notification and expectations:
        raise Refused(f"a notification has no reply for {min(expectations)} to check.")
    if "expect_orderly" in expectations and case.method != "tools/call":
        raise Refused("expect_orderly is for tools/call.")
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
            # A case whose kind is misspelt is taken for a request.
            kinds = KINDS if required == "request" and required not in members else ()
            similar = get_close_matches(key, [*rules, *kinds], n=1)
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
