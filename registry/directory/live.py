"""This process's copy of the directory, which a thread keeps up to date."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from django.db import Error, connection

from registry.access.callers import Caller
from registry.directory.loading import Loader
from registry.directory.published import Directory, hash_key
from registry.models.change_log import configuration_changed
from registry.secrets.encryption import UnreadableSecret
from registry.secrets.redaction import Redactor

logger = logging.getLogger(__name__)

# A change made in another process must be visible here within 2 s.
POLL_SECONDS = 0.5
# Nobody waits longer than this for a database that may be down.
FRESH_SECONDS = 2


class LiveDirectory:
    def __init__(self) -> None:
        self._loader = Loader()
        self._loading = threading.Lock()
        self._changed = threading.Condition()
        self._listeners: list[Callable[[Directory], object]] = []
        self._wake = threading.Event()
        self._next_poll: Future[None] = Future()
        self._poller: threading.Thread | None = None
        self._answered_at = time.monotonic()
        configuration_changed.connect(self._on_own_change)

    @property
    def _directory(self) -> Directory | None:
        return self._loader.directory

    @property
    def current(self) -> Directory:
        return self._loader.directory or self.refresh()

    @property
    def is_database_down(self) -> bool:
        """Whether the poller has gone without an answer from the database for a while."""
        return self._poller is not None and time.monotonic() - self._answered_at > FRESH_SECONDS

    def refresh_or_keep(self) -> Directory:
        """Refresh, or keep the last known directory while the database is down."""
        if self._directory and self.is_database_down:
            return self._directory
        try:
            return self.refresh()
        except Error:
            if self._directory is None:
                raise
            connection.close()
            return self._directory

    @property
    def generation(self) -> int:
        """The generation of the directory in memory, or 0. It never touches the database."""
        return self._directory.generation if self._directory else 0

    @property
    def redactor(self) -> Redactor:
        """Knows every bundle's secrets. It never touches the database, so logging can use it."""
        return self._directory.redactor if self._directory else Redactor()

    def refresh(self) -> Directory:
        """Load what has changed. If nothing has, that takes one small query."""
        loader = self._loader
        is_behind = loader.is_behind()
        self._answered_at = time.monotonic()
        if loader.directory and not is_behind:
            return loader.directory
        if connection.in_atomic_block:
            # The transaction may yet be rolled back, and may hold a lock that a load waits for.
            return loader.directory or Loader().load()
        known = loader.directory
        with self._loading:
            if loader.directory and loader.directory is not known and not loader.is_behind():
                return loader.directory
            directory = loader.load()
            self._answered_at = time.monotonic()
        with self._changed:
            self._changed.notify_all()
        for listener in self._listeners:
            listener(directory)
        return directory

    async def fresh(self) -> Directory:
        """Refresh from the event loop. However many ask at once, the poller makes one query."""
        if self.is_database_down:
            return self.current
        poll = asyncio.wrap_future(self._next_poll)
        self._wake.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(poll), FRESH_SECONDS)
        return self.current

    def caller_for_key(self, secret: str) -> Caller | None:
        key_hash = hash_key(secret)
        return self.current.caller_for(key_hash) or self.refresh_or_keep().caller_for(key_hash)

    def wait_for_change(self, known: Directory, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._directory is not known, seconds)

    def listen(self, listener: Callable[[Directory], object]) -> None:
        """Call the listener with each new directory, in any thread."""
        self._listeners.append(listener)

    def forget(self) -> None:
        """Drop the directory, when the database has been replaced by another."""
        self._loader = Loader()

    def start_polling(self) -> None:
        self.refresh()
        self._poller = threading.Thread(target=self._poll, name="directory", daemon=True)
        self._poller.start()

    def stop_polling(self) -> None:
        poller, self._poller = self._poller, None
        self._wake.set()
        if poller:
            poller.join(POLL_SECONDS)

    def _poll(self) -> None:
        is_failing = False
        while self._poller is threading.current_thread():
            self._wake.clear()
            poll, self._next_poll = self._next_poll, Future()
            try:
                self.refresh()
                is_failing = False
            except (Error, UnreadableSecret) as error:
                if not is_failing:
                    logger.warning("Serving the last known configuration: %s", error)
                is_failing = True
                connection.close()
            except Exception:
                logger.exception("The configuration could not be loaded")
            poll.set_result(None)
            self._wake.wait(POLL_SECONDS)
        connection.close()

    def _on_own_change(self, **kwargs: Any) -> None:
        # A worker or a command has no directory, and needs none.
        if self._directory:
            self.refresh()


live = LiveDirectory()
