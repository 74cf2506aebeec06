"""Holding a reply to what its case expects."""

from collections.abc import Iterator
from typing import Any

import regex

from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck
from registry.protocol import as_object, first_text
from testbench.raw_client.client import quoted
from testbench.refusals import Refused
from testbench.suites import paths
from testbench.suites.cases import FIELD_KEYS, JSON_TYPES, LIST_KINDS, OPERATORS
from testbench.suites.reports import Mismatch
from testbench.suites.scope import Scope

# Cut again once they are redacted, so that no cut leaves half a secret.
MAX_VALUE_LENGTH = 20_000


def _shown(value: Any) -> str:
    return quoted(value, MAX_VALUE_LENGTH)


def mismatches(case: JsonObject, response: JsonObject, ms: float, scope: Scope) -> list[Mismatch]:
    """Of an expected JSON-RPC error, the error object stands in for the result."""
    if wrong := _wrong_ending(case.get("expect_error", False), response):
        return [wrong]
    raw = response.get("error") or response.get("result")
    result = as_object(raw)
    found = [*_fields(case, result, scope), *_lists(case, result, scope)]
    if (wanted := case.get("expected_response_type")) and type(raw) not in JSON_TYPES[wanted]:
        actual = next(name for name, types in JSON_TYPES.items() if type(raw) in types)
        found.append(Mismatch("The result's type", wanted, actual))
    for assertion in case.get("assert", []):
        found += _assertion(assertion, paths.find(assertion["path"], result), scope)
    if ms > case.get("max_ms", ms):
        found.append(Mismatch("The time", f"at most {case['max_ms']} ms", f"{ms:.0f} ms"))
    for name, path in case.get("save", {}).items():
        if (saved := paths.find(path, result)).values:
            scope.save(name, saved.values[0])
        else:
            found.append(Mismatch(path, f"a value to save as {name}", "nothing"))
    return found


def _wrong_ending(expected: bool | int, response: JsonObject) -> Mismatch | None:
    error, result = response.get("error"), as_object(response.get("result"))
    if error is not None:
        actual = f"the error {_shown(error)}"
    elif result.get("isError"):
        actual = f"isError: {_shown(first_text(result) or result)}"
    else:
        actual = f"the result {_shown(response.get('result'))}"
    is_error = error is not None or bool(result.get("isError"))
    if type(expected) is int:
        is_right = as_object(error).get("code") == expected
        return None if is_right else Mismatch("The reply", f"error {expected}", actual)
    has_ended = "result" in response and result.get("resultType") != "input_required"
    if is_error == expected and (is_error or has_ended):
        return None
    return Mismatch("The reply", "an error" if expected else "a result", actual)


def _fields(case: JsonObject, result: JsonObject, scope: Scope) -> Iterator[Mismatch]:
    holders = (result, result.get("structuredContent"), paths.json_in_text(result))
    keys = list(dict.fromkeys(key for holder in holders for key in as_object(holder)))
    wanted = scope.resolve([name for key in FIELD_KEYS for name in case.get(key, [])])
    if missing := [name for name in wanted if name not in keys]:
        yield Mismatch("The fields", f"also {_shown(missing)}", _shown(keys))


def _lists(case: JsonObject, result: JsonObject, scope: Scope) -> Iterator[Mismatch]:
    for kind in LIST_KINDS:
        listed = result.get(kind, result.get("resourceTemplates") if kind == "resources" else None)
        entries = list(map(as_object, listed if isinstance(listed, list) else []))
        names = [
            each[key] for each in entries for key in ("uri", "uriTemplate", "name") if key in each
        ]
        wanted = scope.resolve(case.get(f"expected_{kind}", []))
        if missing := [name for name in wanted if name not in names]:
            yield Mismatch(f"The {kind}", f"also {_shown(missing)}", _shown(names))
        if len(entries) < (least := case.get(f"min_{kind}", 0)):
            yield Mismatch(f"The number of {kind}", f"at least {least}", str(len(entries)))


def _assertion(assertion: JsonObject, found: paths.Found, scope: Scope) -> Iterator[Mismatch]:
    """A path that can match several places passes if their list does, or each of them."""
    values = found.values
    actual = _shown(values[0] if found.is_singular else values) if values else "nothing"
    for operator in (each for each in OPERATORS if each in assertion):
        wanted = assertion[operator]
        if operator == "exists":
            if bool(values) != wanted:
                yield Mismatch(assertion["path"], "a value" if wanted else "nothing", actual)
            continue
        if operator != "schema":
            wanted = scope.in_pattern(wanted) if operator == "matches" else scope.resolve(wanted)
        test, wording = _TESTS[operator]
        is_list_right = (
            not found.is_singular and bool(values or wanted == []) and test(values, wanted)
        )
        if not (is_list_right or (values and all(test(value, wanted) for value in values))):
            faults = (
                SchemaCheck(wanted).violations(values[0]) if operator == "schema" and values else []
            )
            yield Mismatch(
                assertion["path"], wording + _shown(wanted), "; ".join([actual, *faults[:3]])
            )


def _equals(value: Any, wanted: Any) -> bool:
    """As JSON has it: 1 is 1.0, but is not true."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return value.keys() == wanted.keys() and all(_equals(value[k], wanted[k]) for k in value)
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(_equals, value, wanted))
    return isinstance(value, bool) == isinstance(wanted, bool) and bool(value == wanted)


def _has_members(value: Any, wanted: Any) -> bool:
    if not (isinstance(value, dict) and isinstance(wanted, dict)):
        return _equals(value, wanted)
    return all(key in value and _has_members(value[key], wanted[key]) for key in wanted)


def _contains(value: Any, wanted: Any) -> bool:
    if isinstance(value, list):
        return any(_has_members(item, wanted) for item in value)
    if isinstance(value, str):
        return (wanted if isinstance(wanted, str) else _shown(wanted)) in value
    is_key = isinstance(value, dict) and isinstance(wanted, str) and wanted in value
    return is_key or (isinstance(value, dict) and _has_members(value, wanted))


def _matches(value: Any, pattern: str) -> bool:
    if type(value) not in (str, int, float):
        return False
    try:
        return regex.search(pattern, str(value), timeout=paths.PATTERN_SECONDS) is not None
    except (TimeoutError, regex.error) as error:
        raise Refused(f"The pattern {quoted(pattern)} could not be matched: {error}.") from None


def _fits(value: Any, schema: JsonObject) -> bool:
    try:
        return not SchemaCheck(schema).decided_violations(value)
    except TimeoutError:
        raise Refused("A schema took too long to check.") from None


_TESTS = {
    "equals": (_equals, ""),
    "contains": (_contains, "something that contains "),
    "matches": (_matches, "a match of "),
    "schema": (_fits, "a fit for "),
}
