"""Conditions: what compiles, what they give, and what bounds them."""

import pytest

from registry.access.callers import Caller
from registry.directory.published import Directory
from registry.policies import checks
from registry.policies.checks import PolicyCheck
from registry.policies.conditions import Condition, fault_of
from registry.policies.published import PublishedPolicy
from tests.support.directories import bundle_of

BUNDLE = bundle_of("files", "read")
CALLER = Caller("key:7", "ci", user_name="kim", teams=((2, "sales"), (1, "ops")))


def verdict(when, /, **arguments):
    condition = when if isinstance(when, Condition) else Condition(when)
    check = PolicyCheck(CALLER, Directory(), None, BUNDLE, BUNDLE.tools[0])
    check.set_arguments(arguments, [])
    return check.verdict(PublishedPolicy("p", "deny", condition=condition))


@pytest.fixture(params=["on the spot", "in a separate process"])
def either_way(request, monkeypatch):
    if request.param != "on the spot":
        monkeypatch.setattr(checks, "QUICK_CHARACTERS", 0)


@pytest.mark.parametrize(
    ("when", "words"),
    [
        ("tool.name == 'a' &&\n (args.x", "Line 2, column 9: Syntax error"),
        ("argz.x == 1", "Line 1, column 5: undeclared reference to 'argz.x'"),
        ("tool.nme == 'a'", "undeclared reference to 'tool.nme'. A condition can use args, now,"),
        ("isBelow(args.x, '/')", "undeclared reference to 'isBelow'"),
        ("tool.name == 1", "Line 1, column 11: found no matching overload"),
        ("tool.name", "must give true or false, but gives string"),
        ("true || " * 600 + "true", "at most 4,000 characters"),
    ],
    ids=range(7),
)
def test_a_wrong_condition_is_refused_with_its_place(when, words):
    assert words in fault_of(when, is_for_listings=False)


def test_a_condition_for_listings_has_no_call_to_look_at():
    assert fault_of("tool.name == 'args' || caller.user == 'now'", is_for_listings=True) is None
    assert "Line 2, column 7" in fault_of("true &&\n  has(args.x)", is_for_listings=True)
    assert "cannot use now" in fault_of("now.getHours() > 5", is_for_listings=True)


@pytest.mark.parametrize(
    ("when", "arguments", "holds"),
    [
        ("args.n > 100", {"n": 100.5}, True),
        ("args.n > 100.5", {"n": 100}, False),
        ("has(args.n) && args.n > 1", {}, False),
        ("args.sql.lowerAscii().contains('drop')", {"sql": "DROP x"}, True),
        ("args.text == '\\\\u0000 é😀'", {"text": "\\u0000 é😀"}, True),
        ("args.n == 1 && now > timestamp('2020-01-01T00:00:00Z')", {"n": 1}, True),
        ("args.n == 1 && caller.teams == ['ops', 'sales'] && caller.user == 'kim'", {"n": 1}, True),
        ("args.n == 1 && tool.destructive && !tool.readOnly", {"n": 1}, True),
        ("args.rows.all(r, r.all(n, n > 0))", {"rows": [[1], [0]]}, False),
    ],
)
def test_a_condition_gives_its_value(either_way, when, arguments, holds):
    assert verdict(when, **arguments) == (holds, "")


@pytest.mark.parametrize(
    ("path", "is_under"),
    [
        ("/srv/reports", True),
        ("//srv/./reports//a/../b/", True),
        ("/srv/reports-old/a", False),
        ("/srv/reports/../keys", False),
        ("/../srv/reports/a", True),
    ],
)
def test_is_under_resolves_dots_as_text(path, is_under):
    assert verdict("isUnder(args.path, '/srv/reports/')", path=path) == (is_under, "")
    assert verdict("isUnder(args.path, '/')", path=path) == (True, "")


@pytest.mark.parametrize(
    ("when", "arguments", "words"),
    [
        ("args.n > 1", {}, "Key not found"),
        ("args.n > 1", {"n": "0"}, "No matching overloads"),
        ("args.n < 1", {"n": 10**30}, "out of range"),
        ("args.n", {"n": "no"}, "neither true nor false"),
        ("args.sql.contains('DROP')", {"sql": "x\0DROP"}, "NUL"),
        ("args.sql.contains('DROP')", {"sql": "\ud800"}, "lone surrogate"),
        ("isUnder(args.path, '/keys')", {"path": "../keys/a"}, "absolute"),
        ("!isUnder(args.path, '/a')", {"path": "/a/..\\keys"}, "backslash"),
        ("args.l.all(a, args.l.all(b, a + b < 0 || true))", {"l": [1] * 200}, "budget"),
    ],
    ids=range(9),
)
def test_a_condition_that_cannot_be_evaluated_applies(either_way, when, arguments, words):
    applies, problem = verdict(when, **arguments)
    assert applies
    assert words in problem


HUGE_TEXT = "'aaaaaaaaaa'" + ".replace('a', 'aaaaaaaaaa')" * 14 + ".contains('b')"


def test_a_costly_condition_is_ended_and_the_next_still_runs():
    slow = "args.l.exists(i, args.text.contains('zz' + string(i)))"
    applies, problem = verdict(slow, text="z" * 4_000_000, l=list(range(9000)))
    assert (applies, problem) == (True, "it needs too much time or memory")
    assert verdict(HUGE_TEXT).applies
    assert verdict(slow, text="z" * 9000, l=[1]) == (False, "")


def test_a_costly_condition_of_a_listing_is_tried_only_once(monkeypatch):
    condition = Condition(HUGE_TEXT, is_for_listings=True)
    assert verdict(condition).applies
    monkeypatch.delattr("registry.policies.separate_process.evaluate")
    assert verdict(condition) == (True, "it needs too much time or memory")
