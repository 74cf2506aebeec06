"""A call's time-out and a bundle's circuit breaker, on a clock that the test moves."""

import asyncio
from types import SimpleNamespace

import pytest

from gateway.callpath import circuit_breaker
from gateway.callpath.circuit_breaker import CircuitBreaker, Scope
from gateway.callpath.timeout import CallTimeout
from registry.protocol.failures import (
    HttpRefusal,
    NotAuthorized,
    OutcomeUnknown,
    Overloaded,
    TimedOut,
    Unreachable,
)


@pytest.fixture
async def advance(monkeypatch):
    """Moves the event loop's clock, so that nothing really waits."""
    loop = asyncio.get_running_loop()
    now = [loop.time()]
    monkeypatch.setattr(loop, "time", lambda: now[0])

    async def advance(seconds):
        now[0] += seconds
        for _ in range(3):
            await asyncio.sleep(0)

    return advance


async def test_progress_restarts_the_clock_and_a_question_pauses_it(advance):
    clock, reached = CallTimeout(30), []
    with pytest.raises(TimedOut, match="30 s"), clock:  # noqa: PT012
        await advance(29)
        clock.restart()
        await advance(29)
        with clock.paused():
            await advance(200)
        await advance(29)
        reached.append("the last second")
        await advance(2)
    assert reached == ["the last second"]


async def test_no_call_outlasts_ten_minutes(advance):
    clock = CallTimeout(30)
    with pytest.raises(TimedOut, match="600 s"), clock, clock.paused():
        await advance(601)


class Calls:
    """Makes calls that only pass a breaker, as "caller:tool"."""

    def __init__(self):
        self.breaker = CircuitBreaker(has_one_server=True)
        self.now = 0

    def is_sent(self, call, failure=None):
        caller, tool = call.split(":")
        scope = Scope(tool, caller)
        try:
            self.breaker.admit(scope)
        except Overloaded:
            return False
        if failure:
            self.breaker.record_failure(scope, failure, self.breaker.failure_count)
        else:
            self.breaker.record_success(scope)
        return True

    def fail(self, calls, failure):
        for call in calls.split() * circuit_breaker.FAILURES_TO_OPEN:
            self.is_sent(call, failure)

    def held_back(self):
        """Which calls fail fast. The others end in a way that leaves the breaker as it is."""
        calls = ("ann:slow", "ann:other", "zoe:slow", "zoe:other")
        return [call for call in calls if not self.is_sent(call, NotAuthorized("no"))]


@pytest.fixture
def calls(monkeypatch):
    calls = Calls()
    monkeypatch.setattr(circuit_breaker, "time", SimpleNamespace(monotonic=lambda: calls.now))
    return calls


HANGS = TimedOut(30)
DOWN = Unreachable("refused", "connect")
EVERY_CALL = ["ann:slow", "ann:other", "zoe:slow", "zoe:other"]


@pytest.mark.parametrize(
    ("failing", "failure", "held_back"),
    [
        ("ann:slow", HANGS, ["ann:slow"]),
        ("ann:slow", OutcomeUnknown("its process exited"), ["ann:slow"]),
        ("ann:slow", HttpRefusal(401), ["ann:slow"]),
        ("ann:slow ann:other", HANGS, ["ann:slow", "ann:other"]),
        ("ann:slow bob:slow cem:slow", HANGS, ["ann:slow", "zoe:slow"]),
        ("ann:slow bob:slow cem:third", HANGS, EVERY_CALL),
        ("ann:slow", DOWN, EVERY_CALL),
        ("ann:slow bob:slow cem:third", HttpRefusal(403), []),
        ("ann:slow bob:slow cem:third", HttpRefusal(413), []),
        ("ann:slow bob:slow cem:third", HttpRefusal(429), []),
        ("ann:slow bob:slow cem:third", OutcomeUnknown("503", retry_after=60), []),
        ("ann:slow bob:slow cem:third", NotAuthorized("the account has expired"), []),
    ],
)
def test_failures_hold_back_only_the_calls_that_they_speak_of(calls, failing, failure, held_back):
    calls.fail(failing, failure)
    assert calls.held_back() == held_back


def test_one_tools_dead_endpoint_leaves_the_other_tools_alone(calls):
    calls.breaker = CircuitBreaker(has_one_server=False)
    calls.fail("ann:slow", DOWN)
    assert calls.held_back() == ["ann:slow", "zoe:slow"]


def test_calls_that_fail_together_count_once(calls):
    count_at_start = calls.breaker.failure_count
    for number in range(20):
        calls.breaker.record_failure(Scope(f"tool-{number % 2}", str(number)), DOWN, count_at_start)
    assert not calls.breaker.is_open


def test_the_breaker_lets_one_call_through_after_each_pause(calls):
    calls.fail("ann:slow", DOWN)
    for _ in range(2):
        assert not calls.is_sent("zoe:other")
        calls.now += circuit_breaker.PAUSE_SECONDS
        assert calls.is_sent("zoe:other", DOWN)
    calls.now += circuit_breaker.PAUSE_SECONDS
    assert calls.is_sent("ann:slow")
    assert (calls.held_back(), calls.breaker.is_open) == ([], False)


def test_a_caller_that_goes_on_failing_cannot_keep_the_bundle_shut(calls):
    calls.fail("ann:slow", DOWN)
    calls.now += circuit_breaker.PAUSE_SECONDS
    assert calls.is_sent("ann:slow", HANGS)
    assert calls.is_sent("zoe:other")


def test_the_state_is_bounded_however_many_callers_fail(calls):
    for number in range(5000):
        calls.is_sent(f"{number}:slow", HANGS)
        calls.is_sent(f"{number}:other", HANGS)
        calls.now += circuit_breaker.PAUSE_SECONDS
    circuits = calls.breaker.circuits.values()
    assert len(circuits) == circuit_breaker.MAX_CIRCUITS
    assert max(len(circuit.callers) for circuit in circuits) == circuit_breaker.CALLERS_TO_OPEN
