"""Django's SQLite backend, with a pool of connections.

Under ASGI each request has a thread, and would otherwise open its own connection. A new connection
parses the whole schema, which takes longer than most requests.
"""

import atexit
import sqlite3
from collections import defaultdict
from contextlib import suppress
from queue import Empty, Full, LifoQueue
from typing import Any
from weakref import WeakSet

from django.db.backends.sqlite3 import base

# Each keeps up to 2 MB of pages. More than these may be in use, and are closed afterwards.
MAX_IDLE = 4

# By the database's file.
_idle: dict[str, LifoQueue[sqlite3.Connection]] = defaultdict(lambda: LifoQueue(MAX_IDLE))


class DatabaseWrapper(base.DatabaseWrapper):
    _has_failed = False

    @property
    def errors_occurred(self) -> bool:
        return self._has_failed

    @errors_occurred.setter
    def errors_occurred(self, has_failed: bool) -> None:
        # Django would forget an error before it closes the connection.
        self._has_failed |= has_failed

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        self._has_failed = False
        self._pool = _idle[str(conn_params["database"])]
        self._cursors: WeakSet[sqlite3.Cursor] = WeakSet()
        with suppress(Empty):
            return self._pool.get_nowait()
        return super().get_new_connection(conn_params)

    def create_cursor(self, name: str | None = None) -> Any:
        cursor = super().create_cursor(name)
        self._cursors.add(cursor)
        return cursor

    def _close(self) -> None:
        if self._has_failed:
            # Any that was opened while the file was read-only would stay so.
            close_idle_connections()
        if self._has_failed or self.in_atomic_block or self.connection.in_transaction:
            self.connection.close()
            return
        # A query that is half read would keep the next thread in the database as it was then.
        for cursor in self._cursors:
            cursor.close()
        try:
            self._pool.put_nowait(self.connection)
        except Full:
            self.connection.close()


@atexit.register
def close_idle_connections() -> None:
    """The last connection to close moves the write-ahead log into the database's file."""
    for pool in list(_idle.values()):
        with suppress(Empty):
            while True:
                pool.get_nowait().close()
