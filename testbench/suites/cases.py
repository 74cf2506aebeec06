"""The cases of a suite. Whatever is not understood is an error, so that a typo cannot pass."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import regex

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import loose_references, schema_fault
from testbench.refusals import Refused
from testbench.suites import files, paths
from testbench.variables import NAME, REFERENCE

MAX_CASES = 1000
OPERATORS = ("equals", "contains", "matches", "exists", "schema")
FIELD_KEYS = ("expected_response_fields", "expected_fields")
LIST_KINDS = ("tools", "prompts", "resources")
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

Kind = tuple[Callable[[Any], bool], str]


def _is(*types: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in types


_TEXT: Kind = _is(str), "a string"
_FLAG: Kind = _is(bool), "true or false"
_OBJECT: Kind = _is(dict), "an object"
_ANYTHING: Kind = (lambda value: True), ""
_TEXTS: Kind = (lambda v: type(v) is list and all(map(_is(str), v))), "a list of strings"
_COUNT: Kind = (lambda v: type(v) is int and v >= 0), "a whole number, 0 or more"
_CASE: dict[str, Kind] = {
    "request": _OBJECT,
    "description": _ANYTHING,
    **dict.fromkeys((*FIELD_KEYS, *(f"expected_{kind}" for kind in LIST_KINDS)), _TEXTS),
    **dict.fromkeys((f"min_{kind}" for kind in LIST_KINDS), _COUNT),
    "expected_response_type": (
        lambda v: type(v) is str and v in JSON_TYPES,
        "a JSON type, such as object",
    ),
    "expect_error": (_is(bool, int), "true, false or an error code"),
    "assert": (lambda v: type(v) is list and all(map(_is(dict), v)), "a list of objects"),
    "max_ms": (lambda v: type(v) in (int, float) and v > 0, "a number above 0"),
    "save": (lambda v: type(v) is dict and all(map(_is(str), v.values())), "names with paths"),
}
_REQUEST: dict[str, Kind] = {
    "jsonrpc": (lambda value: value == "2.0", 'the string "2.0"'),
    "id": (protocol.is_id, "a string or an integer"),
    "method": (lambda v: type(v) is str and bool(re.fullmatch(r"[!-~]+", v)), "a method's name"),
    "params": (_is(dict, type(None)), "an object"),
}
_ASSERTION: dict[str, Kind] = {
    "path": _TEXT,
    "equals": _ANYTHING,
    "contains": _ANYTHING,
    "matches": _TEXT,
    "exists": _FLAG,
    "schema": _OBJECT,
}


@dataclass(frozen=True)
class Case:
    name: str
    body: JsonObject

    @property
    def method(self) -> str:
        return str(self.body["request"]["method"])

    @property
    def is_notification(self) -> bool:
        return self.method.startswith("notifications/")


def read_cases(text: str) -> list[Case]:
    document = files.load(text)
    if not isinstance(document, dict | None):
        raise Refused("A suite is an object of named cases.")
    # A name that starts with a dot is a place for YAML anchors, as in GitLab's files.
    cases = [Case(name, body) for name, body in (document or {}).items() if name[:1] != "."]
    if not 0 < len(cases) <= MAX_CASES:
        raise Refused(f"A suite has 1 to {MAX_CASES:,} cases, and this has {len(cases):,}.")
    for case in cases:
        try:
            _check(case)
        except Refused as refusal:
            raise Refused(f"In the case {jsontext.to_text(case.name)}: {refusal}") from None
    return cases


def _check(case: Case) -> None:
    if not isinstance(case.body, dict):
        raise Refused("it must be an object with a request.")
    _check_keys(case.body, _CASE, "", required=["request"])
    _check_keys(case.body["request"], _REQUEST, "request.", required=["method"])
    if case.is_notification and (extra := case.body.keys() - {"request", "description"}):
        raise Refused(f"a notification has no reply for {min(extra)} to check.")
    for number, assertion in enumerate(case.body.get("assert", [])):
        _check_keys(assertion, _ASSERTION, f"assert[{number}].", required=["path"])
        _check_assertion(assertion, f"assert[{number}]")
    for name, path in case.body.get("save", {}).items():
        if not re.fullmatch(NAME, name):
            raise Refused(f"{jsontext.to_text(name)} under save is not a variable name.")
        paths.compiled(path)


def _check_keys(
    holder: JsonObject, known: dict[str, Kind], place: str, required: Collection[str]
) -> None:
    for key, value in holder.items():
        if key not in known:
            near = get_close_matches(key, known, n=1)
            advice = f"Did you mean {near[0]}?" if near else f"Use: {', '.join(known)}."
            raise Refused(f"{place}{key[:100]} is not a known key. {advice}")
        is_right, wanted = known[key]
        if not is_right(value):
            raise Refused(f"{place}{key} must be {wanted}.")
    for key in required:
        if key not in holder:
            raise Refused(f"{place}{key} is missing.")


def _check_assertion(assertion: JsonObject, place: str) -> None:
    if not assertion.keys() & set(OPERATORS):
        raise Refused(f"{place} needs one of: {', '.join(OPERATORS)}.")
    paths.compiled(assertion["path"])
    try:
        regex.compile(REFERENCE.sub("x", assertion.get("matches", "")))
    except (regex.error, RecursionError) as error:
        raise Refused(f"{place}.matches is not a regular expression: {error}.") from None
    if fault := schema_fault(schema := assertion.get("schema", {})):
        raise Refused(f"{place}.schema is not a JSON Schema: {fault}.")
    if loose := loose_references(schema):
        raise Refused(f"{place}.schema refers to {loose[0]}, which is not within it.")
