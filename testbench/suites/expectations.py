"""Comparing a server's response with what a case expects of it."""

from collections.abc import Iterator
from typing import Any

from registry.lib.json_paths import Selection
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import SchemaCheck
from registry.protocol import as_object, first_text
from testbench.json_values import as_objects
from testbench.suites import json_paths
from testbench.suites.cases import JSON_TYPES, OPERATORS, json_type_of
from testbench.suites.operators import VALUE_OPERATORS, quote_value
from testbench.suites.reports import Mismatch
from testbench.suites.scope import Scope


def mismatches(
    case: JsonObject, response: JsonObject, duration_ms: float, scope: Scope
) -> list[Mismatch]:
    """List the expectations that the response fails, and save the values that the case names.

    If the case expects a JSON-RPC error, the error object stands in for the result.
    """
    may_be_either = "expect_orderly" in case and "expect_error" not in case
    mismatch = _check_error_or_result(case.get("expect_error", False), response)
    if mismatch and not may_be_either:
        return [mismatch]
    reply = response.get("error") or response.get("result")
    result = as_object(reply)
    failed = [*_check_fields(case, result, scope), *_check_lists(case, result, scope)]
    expected_type = case.get("expected_response_type")
    if expected_type and type(reply) not in JSON_TYPES[expected_type]:
        failed.append(Mismatch("The result's type", expected_type, json_type_of(reply)))
    for assertion in case.get("assert", []):
        failed += _check_assertion(assertion, result, scope)
    if "max_ms" in case and duration_ms > case["max_ms"]:
        failed.append(Mismatch("The time", f"at most {case['max_ms']} ms", f"{duration_ms:.0f} ms"))
    for name, path in case.get("save", {}).items():
        if values := json_paths.select(path, result).values:
            scope.save(name, values[0])
        else:
            failed.append(Mismatch(path, f"a value to save as {name}", "nothing"))
    return failed


def _check_error_or_result(expect_error: bool | int, response: JsonObject) -> Mismatch | None:
    error = response.get("error")
    result = as_object(response.get("result"))
    is_error = error is not None or bool(result.get("isError"))
    if type(expect_error) is int:
        expected = f"error {expect_error}"
        passes = as_object(error).get("code") == expect_error
    elif expect_error:
        expected = "an error"
        passes = is_error
    else:
        expected = "a result"
        is_final = "result" in response and result.get("resultType") != "input_required"
        passes = is_final and not is_error
    return None if passes else Mismatch("The reply", expected, _describe_response(response))


def _describe_response(response: JsonObject) -> str:
    if response.get("error") is not None:
        return f"the error {quote_value(response['error'])}"
    result = as_object(response.get("result"))
    if result.get("isError"):
        return f"isError: {quote_value(first_text(result) or result)}"
    return f"the result {quote_value(response.get('result'))}"


def _check_fields(case: JsonObject, result: JsonObject, scope: Scope) -> Iterator[Mismatch]:
    # A field may be in the result, in its structuredContent, or in the JSON of its first text.
    structured = as_object(result.get("structuredContent"))
    in_text = as_object(json_paths.json_in_text(result))
    keys = list(result | structured | in_text)
    expected = [*case.get("expected_response_fields", []), *case.get("expected_fields", [])]
    if missing := [name for name in scope.resolve(expected) if name not in keys]:
        yield Mismatch("The fields", f"also {quote_value(missing)}", quote_value(keys))


def _check_lists(case: JsonObject, result: JsonObject, scope: Scope) -> Iterator[Mismatch]:
    lists = {
        "tools": result.get("tools"),
        "prompts": result.get("prompts"),
        "resources": result.get("resources", result.get("resourceTemplates")),
    }
    for kind, listed in lists.items():
        entries = as_objects(listed)
        names: list[Any] = []
        for entry in entries:
            names.extend(entry[key] for key in ("uri", "uriTemplate", "name") if key in entry)
        expected = scope.resolve(case.get(f"expected_{kind}", []))
        if missing := [name for name in expected if name not in names]:
            yield Mismatch(f"The {kind}", f"also {quote_value(missing)}", quote_value(names))
        minimum = case.get(f"min_{kind}", 0)
        if len(entries) < minimum:
            yield Mismatch(f"The number of {kind}", f"at least {minimum}", str(len(entries)))


def _check_assertion(assertion: JsonObject, result: JsonObject, scope: Scope) -> Iterator[Mismatch]:
    path = assertion["path"]
    selection = json_paths.select(path, result)
    values = selection.values
    actual = _describe_selection(selection)
    for name in OPERATORS:
        if name not in assertion:
            continue
        expected = _resolve_operand(name, assertion[name], scope)
        if name == "exists":
            if bool(values) != expected:
                yield Mismatch(path, "a value" if expected else "nothing", actual)
        elif not _passes(name, selection, expected):
            details = [actual]
            if name == "schema" and values:
                details += SchemaCheck(expected).violations(values[0])[:3]
            wording = VALUE_OPERATORS[name].wording
            yield Mismatch(path, wording + quote_value(expected), "; ".join(details))


def _describe_selection(selection: Selection) -> str:
    if not selection.values:
        return "nothing"
    return quote_value(selection.values[0] if selection.is_singular else selection.values)


def _resolve_operand(operator_name: str, operand: Any, scope: Scope) -> Any:
    if operator_name in ("exists", "schema"):
        return operand
    if operator_name == "matches":
        return scope.resolve_pattern(operand)
    return scope.resolve(operand)


def _passes(operator_name: str, selection: Selection, expected: Any) -> bool:
    """Apply an operator. A path that can select several values passes by their list, or by each."""
    test = VALUE_OPERATORS[operator_name].test
    values = selection.values
    # A path that selects nothing passes only where an empty list is expected.
    may_pass_as_list = not selection.is_singular and (bool(values) or expected == [])
    if may_pass_as_list and test(values, expected):
        return True
    return bool(values) and all(test(value, expected) for value in values)
