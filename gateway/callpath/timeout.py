"""A call's time limit."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from registry.lib import limits
from registry.protocol.failures import TimedOut


class CallTimeout:
    """A block that ends with TimedOut.

    Progress restarts it and a question to the user pauses it, up to the longest call.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._latest = self._loop.time() + limits.MAX_CALL_SECONDS
        self._timer: asyncio.TimerHandle | None = None
        self._exceeded = 0.0
        self._pauses = 0

    def __enter__(self) -> None:
        self._task = cast("asyncio.Task[Any]", asyncio.current_task(self._loop))
        self._cancellations = self._task.cancelling()
        self._timer = self._loop.call_later(self._seconds, self._expire, self._seconds)

    def __exit__(self, kind: type[BaseException] | None, error: object, _: object) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        is_ours = self._exceeded and self._task.uncancel() <= self._cancellations
        if is_ours and kind is asyncio.CancelledError:
            raise TimedOut(self._exceeded) from None
        if isinstance(error, TimeoutError):
            raise TimedOut(self._seconds) from None

    def restart(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        deadline, limit = self._loop.time() + self._seconds, self._seconds
        if self._pauses or deadline >= self._latest:
            deadline, limit = self._latest, limits.MAX_CALL_SECONDS
        self._timer = self._loop.call_at(deadline, self._expire, limit)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._pauses += 1
        self.restart()
        try:
            yield
        finally:
            self._pauses -= 1
            self.restart()

    def _expire(self, limit: float) -> None:
        self._timer, self._exceeded = None, limit
        self._task.cancel()
