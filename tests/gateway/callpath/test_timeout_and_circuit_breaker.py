"""A call's time-out and a bundle's circuit breaker, on a clock that the test moves."""

import asyncio

import pytest

from gateway.callpath import circuit_breaker
from gateway.callpath.timeout import CallTimeout
from registry.protocol.failures import HttpRefusal, Overloaded, TimedOut, Unreachable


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


def test_calls_that_fail_together_count_once():
    circuit = circuit_breaker.CircuitBreaker()
    for ticket in [circuit.admit() for _ in range(20)]:
        circuit.record_failure(Unreachable("crashed"), ticket)
    assert not circuit.is_open


def test_the_breaker_lets_one_call_through_after_each_pause(monkeypatch):
    now = [0]
    monkeypatch.setattr(circuit_breaker.time, "monotonic", lambda: now[0])
    circuit = circuit_breaker.CircuitBreaker()
    for failure in [HttpRefusal(413)] * 9 + [
        Unreachable("refused")
    ] * circuit_breaker.FAILURES_TO_OPEN:
        circuit.record_failure(failure, circuit.admit())
    for _ in range(2):
        with pytest.raises(Overloaded, match=r"keeps failing \(refused\)"):
            circuit.admit()
        now[0] += circuit_breaker.PAUSE_SECONDS
        circuit.admit()
    circuit.record_success()
    assert not circuit.is_open
