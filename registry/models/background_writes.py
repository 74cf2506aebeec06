"""The write transactions of long jobs, which must never keep a person's change waiting.

SQLite has one writer at a time, and no queue: a writer that finds it busy sleeps and tries again.
A job that writes without a break would win every time, so jobs take turns and leave gaps.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from django.db import connection, transaction

from registry.lib.lifecycle import release_connection
from registry.models.portal import PortalState

# A writer that waits for SQLite sleeps no longer than it has waited so far, and at most 0.1 s.
MAX_GAP_SECONDS = 0.11


class _Turns:
    """Lets one of this process's jobs write at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._gap_ends_at = 0.0

    @contextmanager
    def take(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            # Many jobs may queue up here, and must not use up PostgreSQL's connections.
            release_connection()
            self._lock.acquire()
        time.sleep(max(self._gap_ends_at - time.monotonic(), 0))
        started_at = time.monotonic()
        try:
            yield
        finally:
            if connection.vendor == "sqlite":
                now = time.monotonic()
                self._gap_ends_at = now + min(now - started_at, MAX_GAP_SECONDS)
            self._lock.release()


_turns = _Turns()


@contextmanager
def background_write() -> Iterator[None]:
    """Open a transaction with the portal's lock, for one short step of a long job.

    Read and compute before it. On SQLite the next such step waits as long as this one took.
    """
    with ExitStack() as turn:
        # Inside a transaction this thread may hold the portal's lock already. Waiting for a turn
        # could then deadlock with the job that has the turn.
        if not connection.in_atomic_block:
            turn.enter_context(_turns.take())
        with transaction.atomic():
            # The turn ends before the directory reloads, which other jobs need not wait for.
            transaction.on_commit(turn.close)
            PortalState.lock()
            yield
