"""Using the database from the call path, so that a flood or an outage holds up nobody else."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from django.db import Error, transaction

from registry.lib.shares import Shares
from registry.lib.threads import in_thread

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Few, since they come from the pool of threads that the whole process shares.
MAX_THREADS = 2
ANSWER_SECONDS = 3
# After a failure, calls do not wait for the database again until this much later.
RETRY_SECONDS = 2


class DatabaseDown(Exception):
    """The work failed, or has not ended in time."""


class DatabaseTurns:
    """Each owner has at most one piece of work in the queue, so owners take turns."""

    def __init__(self, outage_warning: str, answer_seconds: float | None = None) -> None:
        self._answer_seconds = answer_seconds or ANSWER_SECONDS
        self._outage_warning = outage_warning
        self._of_owners = Shares(1)
        self._threads = asyncio.Semaphore(MAX_THREADS)
        # None while the database answers.
        self._retry_at: float | None = None

    async def run_or_undo(self, owner: str, work: Callable[[], T]) -> T:
        """As run(), in a transaction that is rolled back if nobody waits for it any more."""
        is_given_up = False

        @transaction.atomic
        def work_unless_late() -> T:
            result = work()
            if is_given_up:
                transaction.set_rollback(True)
            return result

        try:
            return await self.run(owner, work_unless_late)
        finally:
            is_given_up = True

    async def run(self, owner: str, work: Callable[[], T]) -> T:
        async with self._of_owners.of(owner), self._threads:
            if self._retry_at and time.monotonic() < self._retry_at:
                raise DatabaseDown
            try:
                async with asyncio.timeout(self._answer_seconds):
                    # The thread cannot be stopped, and a cancelled in_thread() would wait for it.
                    result = await asyncio.shield(in_thread(work))
            except (Error, TimeoutError) as error:
                if self._retry_at is None:
                    logger.warning("%s: %s", self._outage_warning, str(error) or "it is too slow")
                self._retry_at = time.monotonic() + RETRY_SECONDS
                raise DatabaseDown from None
            self._retry_at = None
            return result
