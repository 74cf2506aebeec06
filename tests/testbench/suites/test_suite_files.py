"""Reading suites, and judging their expectations."""

import json

import pytest

from testbench.refusals import Refused
from testbench.suites import files
from testbench.suites.cases import read_cases
from testbench.suites.expectations import mismatches
from testbench.suites.proposals import propose
from testbench.suites.scope import Scope
from testbench.variables import Variables
from tests.servers.scripted import text

PING = {"request": {"method": "ping"}}
RESULT = text('{"page_info": {"next": null}, "total": 2}') | {
    "structuredContent": {"issues": [{"id": 7, "open": True, "title": "A fault"}, {"id": 8.0}]},
    "tools": [{"name": "a"}, {"name": "b"}],
}


def failures(expected, result=RESULT, scope=None, ms=5, member="result"):
    [case] = read_cases(json.dumps({"c": PING | expected}))
    return mismatches(case.body, {member: result}, ms, scope or Scope(Variables()))


def at(path, **operators):
    return {"assert": [{"path": path, **operators}]}


ISSUES = "$.structuredContent.issues"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ({"expected_fields": ["content", "issues", "page_info"]}, {"expected_fields": ["next"]}),
        ({"expected_response_fields": ["total"]}, {"expected_response_fields": ["totl"]}),
        ({"expected_tools": ["b"]}, {"expected_tools": ["b", "c"]}),
        ({"min_tools": 2}, {"min_tools": 3}),
        ({"min_prompts": 0}, {"expected_prompts": ["a"]}),
        ({"expected_response_type": "object"}, {"expected_response_type": "array"}),
        ({"expect_error": False}, {"expect_error": True}),
        ({"max_ms": 5}, {"max_ms": 4}),
        (at(f"{ISSUES}[1].id", equals=8), at(f"{ISSUES}[0].id", equals="7")),
        (at(f"{ISSUES}[0].open", equals=True), at(f"{ISSUES}[0].open", equals=1)),
        (at("$.json.page_info.next", equals=None), at("$.json.page_info.absent", equals=None)),
        (at(f"{ISSUES}[*].id", equals=[7, 8]), at(f"{ISSUES}[*].id", equals=7)),
        (at(f"{ISSUES}[?@.open].id", equals=7), at(f"{ISSUES}[?@.closed].id", equals=7)),
        (at(f"{ISSUES}[1]", equals={"id": 8}), at(f"{ISSUES}[0]", equals={"id": 7})),
        (at("$.json", contains="total"), at("$.json", contains="next")),
        (at("$.json", contains={"total": 2}), at("$.json", contains={"total": 3})),
        (at("$.json.total", matches="^2$"), at("$.json.page_info", matches="next")),
        (at(ISSUES, contains={"id": 7}), at(ISSUES, contains={"id": 9})),
        (at(f"{ISSUES}[0].title", contains="fault"), at(f"{ISSUES}[0].title", contains="Fault")),
        (at("$.tools[*].name", contains="b"), at("$.tools[*].name", contains="c")),
        (at("$.tools[*].name", matches="^[ab]$"), at("$.tools[*].name", matches="^a$")),
        (at("$.absent", exists=False), at("$.json.page_info.next", exists=False)),
        (at("$..id", schema={"type": "number"}), at("$..absent", schema={"type": "array"})),
        ({"save": {"a": "$.json.total"}}, {"save": {"a": "$.absent"}}),
    ],
)
def test_each_expectation_can_pass_and_can_fail(right, wrong):
    assert (failures(right), len(failures(wrong))) == ([], 1)


def test_an_error_fails_unless_it_is_expected():
    error, is_error = {"code": -32602, "message": "No"}, text("No") | {"isError": True}
    assert failures({}, error, member="error")[0].actual.startswith("the error")
    assert failures({}, is_error)[0].actual == 'isError: "No"'
    assert failures({}, {"resultType": "input_required"}) != []
    assert failures({"expect_error": True}, is_error) == []
    assert (
        failures({"expect_error": -32602} | at("$.message", equals="No"), error, member="error")
        == []
    )
    assert failures({"expect_error": -32601}, error, member="error") != []


def test_a_saved_value_keeps_its_type_and_is_never_a_pattern():
    scope = Scope(Variables({"dots": "A......"}))
    failures({"save": {"id": f"{ISSUES}[0].id"}}, scope=scope)
    assert scope.resolve({"a": "{{id}}", "b": "#{{id}}"}) == {"a": 7, "b": "#7"}
    assert failures(at(f"{ISSUES}[0].title", matches="{{dots}}"), scope=scope) != []


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("", "has 0"),
        ("[]", "object of named cases"),
        ('{"a": {\n"request": }}', "line 2, column 12"),
        ('{"a": {}, "a": {}}', '"a" is there 2 times'),
        ('{\n/* Mine\n*/ "é" {}}', "not valid JSON.*line 3, column 8"),
        ('{"a": {}, // Mine\n"a": {}}', '"a" is there 2 times'),
        ("a: 1\na: 2", "line 2.*duplicate key"),
        ("a:\n\trequest: 1", "line 2"),
        ("a:\n  request:\n    method: {{m}}", "in quotes"),
        ("a: &a {request: *a}", "nested deeper"),
        ("a: !!python/object/apply:os.getpid []", "line 1"),
        ("a: {request: {method: ping, params: {n: .inf}}}", "a.request.params.n"),
        ("a: {request: {method: ping}, expected_tool: []}", '"a": .*Did you mean expected_tools'),
        ("a: {request: {method: ping, param: {}}}", "request.param is not"),
        ("a: {request: {}}", "request.method is missing"),
        ("a: {request: {method: ping}, min_tools: '1'}", "whole number"),
        ("a: {request: {method: ping}, assert: [{path: $.a}]}", "needs one of"),
        ("a: {request: {method: ping}, assert: [{path: a, exists: true}]}", "not a JSONPath"),
        ("a: {request: {method: ping}, assert: [{path: $, matches: (}]}", "regular expression"),
        ("a: {request: {method: ping}, assert: [{path: $, schema: {$ref: b}}]}", "not within it"),
        ("a: {request: {method: notifications/x}, min_tools: 1}", "no reply"),
    ],
)
def test_a_broken_suite_says_where_and_why(source, complaint):
    with pytest.raises(Refused, match=complaint):
        read_cases(source)


def test_aliases_that_multiply_are_refused():
    levels = [f".{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(9)]
    with pytest.raises(Refused, match="aliases"):
        read_cases("\n".join([".0: &a0 x", *levels]))


def test_yaml_has_anchors_and_keeps_text_as_text_and_its_comments_when_a_case_is_added():
    source = (
        "# Mine\n.call: &call {method: initialize}\n"
        "1:\n  request: {<<: *call, params: {v: 2025-11-25, w: no, x: =, n: 9007199254740993}}\n"
    )
    added = PING | at("$.a", equals={"date": "2025-11-25", "flag": "true", "lines": "é\n"})
    longer = files.with_case(source, "second", added)
    first, second = read_cases(longer)
    params = {"v": "2025-11-25", "w": "no", "x": "=", "n": 9007199254740993}
    assert (first.name, first.body["request"]) == ("1", {"method": "initialize", "params": params})
    assert (longer.startswith(source), second.body) == (True, added)


def test_proposals_hold_for_their_result_and_leave_room_for_what_changes():
    def order(order_id, at):
        return {
            "orderId": "O-1",
            "ticketId": order_id,
            "note": f"Was last updated on {at}",
            "a b": "{{x}}",
        }

    for shape in (
        lambda value: {"structuredContent": value},
        lambda value: text(json.dumps(value)),
    ):
        proposed = {"assert": propose(shape(order(1, "2026-01-01")), {"orderId": "O-1"})}
        assert len(proposed["assert"]) == 4
        assert failures(proposed, shape(order(2, "2026-02-02"))) == []
        assert len(failures(proposed, shape(order(1, "2026-01-01") | {"orderId": "O-2"}))) == 1


@pytest.mark.parametrize("ending", ["\n}", ",\n}", " // Last\n}"])
def test_json_keeps_its_comments_when_a_case_is_added(ending):
    text = files.with_case('{\n// Mine\n"a": {"request": {"method": "ping"}}' + ending, "b", PING)
    assert "// Mine" in text
    assert files.load(text) == {"a": PING, "b": PING}


def test_proposals_check_every_item_of_a_list():
    def orders(*states, first_id=1):
        rows = [{"id": first_id + n, "state": state, "tags": [n]} for n, state in enumerate(states)]
        return {"structuredContent": {"orders": rows, "pin": 48151623}}

    recorded = orders("open", "open", "paid")
    recorded["structuredContent"]["pin"] = "[REDACTED]"
    proposed = {"assert": propose(recorded, {})}
    assert failures(proposed, orders("open", "open", "paid", first_id=7)) == []
    assert len(failures(proposed, orders("open", "open", "lost"))) == 1
    assert failures(proposed, orders("open", "open"))
