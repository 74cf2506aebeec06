"""Noticing that a request is no longer pending, wherever it was decided."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from uuid import UUID

from gateway.approvals import store
from gateway.policies.database_turns import DatabaseDown, DatabaseTurns
from registry.lib.background import BackgroundTasks

POLL_SECONDS = 0.2


class Watcher:
    """Polls the database with one query for all waiting calls, and only while some wait."""

    def __init__(self, database: DatabaseTurns) -> None:
        self._database = database
        self._waiting: dict[asyncio.Event, set[UUID]] = {}
        self._background = BackgroundTasks()
        self._is_polling = False

    async def wait_for_any(self, ids: Iterable[UUID]) -> None:
        has_ended = asyncio.Event()
        self._waiting[has_ended] = set(ids)
        if not self._is_polling:
            self._is_polling = True
            self._background.start(self._poll())
        try:
            await has_ended.wait()
        finally:
            del self._waiting[has_ended]

    async def _poll(self) -> None:
        try:
            while self._waiting:
                with suppress(DatabaseDown):
                    await self._wake_the_decided()
                await asyncio.sleep(POLL_SECONDS)
        finally:
            self._is_polling = False

    async def _wake_the_decided(self) -> None:
        waiting = dict(self._waiting)
        every_id = set[UUID]().union(*waiting.values())
        pending = await self._database.run("watcher", partial(store.still_pending, every_id))
        for has_ended, ids in waiting.items():
            if not ids <= pending:
                has_ended.set()
