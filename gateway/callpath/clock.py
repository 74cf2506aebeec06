"""A call's time limit."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from registry import limits
from registry.failures import TimedOut


class Clock:
    """Progress restarts it and a question to the user pauses it, up to the longest call."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._now = asyncio.get_running_loop().time
        self._latest = self._now() + limits.LONGEST_CALL_SECONDS
        self._timeout: asyncio.Timeout | None = None
        self._pauses = 0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._seconds) as self._timeout:
                yield
        except TimeoutError:
            is_longest = self._timeout is not None and self._timeout.when() == self._latest
            raise TimedOut(limits.LONGEST_CALL_SECONDS if is_longest else self._seconds) from None
        finally:
            self._timeout = None

    def restart(self) -> None:
        if self._timeout and not self._timeout.expired():
            deadline = self._latest if self._pauses else self._now() + self._seconds
            self._timeout.reschedule(min(deadline, self._latest))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self.restart()
        try:
            yield
        finally:
            self._pauses -= 1
            self.restart()
