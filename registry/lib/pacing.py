"""Doing long work on the event loop in turns, so that other tasks go on meanwhile.

A thread would serve them worse: the loop would wait 5 ms for the interpreter's lock after each of
its system calls.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

# A small call needs about ten passes of the loop, and may wait for one turn in each.
TURN_SECONDS = 0.0005


class Pace:
    """Belongs to one piece of work, which awaits `step()` between its short steps."""

    def __init__(self) -> None:
        self._turn_ends = time.perf_counter() + TURN_SECONDS

    async def step(self) -> None:
        """Let the other tasks run, if this turn is over."""
        if time.perf_counter() >= self._turn_ends:
            await asyncio.sleep(0)
            self._turn_ends = time.perf_counter() + TURN_SECONDS

    async def over(self, items: Iterable[T]) -> AsyncIterator[T]:
        """Iterate, with a step after each item."""
        for item in items:
            yield item
            await self.step()
