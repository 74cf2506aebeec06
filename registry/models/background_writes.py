"""The write transactions of long jobs, which must never keep a person's change waiting.

SQLite has one writer at a time, and no queue: a writer that finds it busy sleeps and tries again.
A job that writes without a break would win every time, so jobs take turns and leave gaps.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

from registry.lib.lifecycle import release_connection
from registry.models.portal import PortalState

# A writer that waits for SQLite sleeps no longer than it has waited so far, and at most 0.1 s.
MAX_GAP_SECONDS = 0.11


class _Turns:
    """Lets one of this process's jobs write at a time."""

    def __init__(self) -> None:
        # Re-entrant, since what runs after a commit may write too.
        self._lock = threading.RLock()
        self._gap_ends_at = 0.0

    @contextmanager
    def write(self) -> Iterator[None]:
        if not self._lock.acquire(blocking=False):
            # Many jobs may queue up here, and must not use up PostgreSQL's connections.
            release_connection()
            self._lock.acquire()
        held_seconds = 0.0
        try:
            time.sleep(max(self._gap_ends_at - time.monotonic(), 0))
            with transaction.atomic():
                PortalState.lock()
                locked_at = time.monotonic()
                try:
                    yield
                finally:
                    held_seconds = time.monotonic() - locked_at
        finally:
            if connection.vendor == "sqlite":
                self._gap_ends_at = time.monotonic() + min(held_seconds, MAX_GAP_SECONDS)
            self._lock.release()


_turns = _Turns()


@contextmanager
def background_write() -> Iterator[None]:
    """Open a transaction with the portal's lock, for one short step of a long job.

    Read and compute before it. On SQLite the next such step waits as long as this one took.
    """
    if connection.in_atomic_block:
        # This thread may have the database's lock, which the job whose turn it is waits for.
        with transaction.atomic():
            PortalState.lock()
            yield
    else:
        with _turns.write():
            yield
