"""Doing long work on the event loop in turns, so that other tasks go on meanwhile.

A thread would serve them worse: the loop would wait for the interpreter's lock after each of its
system calls.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from typing import TypeVar

T = TypeVar("T")

# A small call needs about twenty passes of the loop, and may wait for one turn in each.
MIN_TURN_SECONDS = 0.0003
# A turn lasts this share of the wait before it. With only short turns on a busy loop, the work
# would not end within its call's time-out.
SHARE_OF_WAIT = 0.25
MAX_TURN_SECONDS = 0.005


class Pace:
    """Belongs to one piece of work, which awaits `step()` between its short steps."""

    def __init__(self) -> None:
        self._turn_ends = time.perf_counter() + MIN_TURN_SECONDS

    async def step(self) -> None:
        """Let the other tasks run, if this turn is over."""
        paused_at = time.perf_counter()
        if paused_at >= self._turn_ends:
            await asyncio.sleep(0)
            now = time.perf_counter()
            share = (now - paused_at) * SHARE_OF_WAIT
            self._turn_ends = now + min(max(share, MIN_TURN_SECONDS), MAX_TURN_SECONDS)

    async def over(self, items: Iterable[T]) -> AsyncIterator[T]:
        """Iterate, with a step after each item."""
        for item in items:
            yield item
            await self.step()
