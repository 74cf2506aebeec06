"""Whether the job in this thread is working, or only waiting for a server.

A lane starts further jobs beside one that has waited for a while. See `lanes.py`.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager


class Activity:
    """What one job's thread is doing. Other threads may read it."""

    def __init__(self) -> None:
        self.waiting_since: float | None = None

    def has_waited(self, seconds: float) -> bool:
        since = self.waiting_since
        return since is not None and time.monotonic() - since >= seconds


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.activity = Activity()


this_thread = _ThisThread()


def waiting() -> AbstractContextManager[None]:
    """Mark a block in which this thread waits for a server."""
    return _marked(time.monotonic())


def working() -> AbstractContextManager[None]:
    """Mark a block inside `waiting()` that keeps a processor busy, such as parsing."""
    return _marked(None)


@contextmanager
def _marked(waiting_since: float | None) -> Iterator[None]:
    activity = this_thread.activity
    before = activity.waiting_since
    activity.waiting_since = waiting_since
    try:
        yield
    finally:
        activity.waiting_since = before
