"""How long one piece of masking may take."""

import time
from collections.abc import Callable
from typing import TypeVar

from registry.lib import limits

T = TypeVar("T")

# Masking that takes longer than this on the event loop starts again in a thread.
ON_THE_SPOT_SECONDS = 0.003
# A thread gets BASE_SECONDS of CPU, and more for each MiB of text, up to MAX_SECONDS.
BASE_SECONDS = 1
SECONDS_PER_MIB = 20
MAX_SECONDS = 60
# After each such turn, a thread lets the event loop have the interpreter's lock.
TURN_SECONDS = 0.0005


class TooCostly(Exception):
    """The message completes "It could not be masked: …"."""

    def __init__(self, cause: str = "that took too long") -> None:
        super().__init__(cause)


class Budget:
    """A fixed time, for masking on the event loop."""

    def __init__(
        self, seconds: float = ON_THE_SPOT_SECONDS, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._clock = clock
        self._ends = clock() + seconds

    @property
    def seconds_left(self) -> float:
        return max(self._ends - self._clock(), 0)

    def allow_for(self, characters: int) -> None:
        """Called before each text is searched. A subclass may add time for it."""

    def step(self) -> None:
        """Called between short steps. Raises TooCostly once the time is up."""
        if self._clock() > self._ends:
            raise TooCostly


class ThreadBudget(Budget):
    """CPU time that grows with the text. Make it in the thread that uses it."""

    def __init__(
        self, seconds: float = BASE_SECONDS, is_wanted: Callable[[], bool] = lambda: True
    ) -> None:
        super().__init__(seconds, time.thread_time)
        self._latest_end = self._ends - seconds + MAX_SECONDS
        self._is_wanted = is_wanted
        self._turn_ends = time.perf_counter() + TURN_SECONDS

    def allow_for(self, characters: int) -> None:
        self._ends = min(self._ends + characters * SECONDS_PER_MIB / limits.MIB, self._latest_end)

    def step(self) -> None:
        if time.perf_counter() < self._turn_ends:
            return
        super().step()
        if not self._is_wanted():
            raise TooCostly("nobody waits for the result any more")
        # Without this pause, the loop would wait 5 ms for the lock after each of its system calls.
        time.sleep(0)
        self._turn_ends = time.perf_counter() + TURN_SECONDS


def with_second_try(work: Callable[[], T]) -> T:
    """Try the work twice, since one run of the garbage collector can use up a short budget."""
    try:
        return work()
    except TooCostly:
        return work()
