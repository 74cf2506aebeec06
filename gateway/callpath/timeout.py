"""A call's time limit."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from registry.lib import limits
from registry.protocol.failures import TimedOut


class CallTimeout:
    """A context manager that raises TimedOut when the time is up.

    Progress restarts it, and a question to the user pauses it, up to the limit for any call.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._final_deadline = self._loop.time() + limits.MAX_CALL_SECONDS
        self._timer: asyncio.TimerHandle | None = None
        self._exceeded_limit = 0.0
        self._pauses = 0
        self.is_lifted = False

    def __enter__(self) -> None:
        self._task = cast("asyncio.Task[Any]", asyncio.current_task(self._loop))
        self._cancellations = self._task.cancelling()
        self._timer = self._loop.call_later(self._seconds, self._expire, self._seconds)

    def __exit__(self, kind: type[BaseException] | None, error: object, _: object) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        is_own_cancellation = self._exceeded_limit and self._task.uncancel() <= self._cancellations
        if is_own_cancellation and kind is asyncio.CancelledError:
            raise TimedOut(self._exceeded_limit) from None
        if isinstance(error, TimeoutError):
            raise TimedOut(self._seconds) from None

    def restart(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        deadline = self._loop.time() + self._seconds
        limit = self._seconds
        if self._pauses or deadline >= self._final_deadline:
            deadline = self._final_deadline
            limit = limits.MAX_CALL_SECONDS
        self._timer = self._loop.call_at(deadline, self._expire, limit)

    def lift(self) -> None:
        """Turn the time-out off, for a call that has become a task and so has another limit."""
        self.is_lifted = True
        if self._timer:
            self._timer.cancel()
            self._timer = None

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
        self._timer = None
        self._exceeded_limit = limit
        self._task.cancel()
