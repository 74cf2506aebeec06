"""The websocket /ws/logs: the backlog, then each new entry."""

import asyncio
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

from channels.auth import AuthMiddlewareStack, get_user
from channels.generic.websocket import AsyncWebsocketConsumer
from django.contrib.sessions.backends.db import SessionStore
from django.db import Error

from registry.access.callers import Caller, presented_key
from registry.access.decisions import Access
from registry.directory.live import live
from registry.directory.published import hash_key
from registry.events.live_log import LogReader, log, visible_entries
from registry.lib import jsontext
from registry.lib.background import BackgroundTasks
from registry.lib.lifecycle import stopping

# How soon the socket of a revoked key or a disabled user closes.
RECHECK_SECONDS = 0.5
# Entries are gathered this long, so that a busy gateway does not wake the socket for each.
GATHER_SECONDS = 0.02

_GOING_AWAY = 4001
_NO_LONGER_ALLOWED = 4401


class LogSocket(AsyncWebsocketConsumer):
    # Each process holds the whole log, so a socket needs no channel of its own.
    channel_layer_alias = "none"

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        self._background = BackgroundTasks()
        try:
            await super().__call__(scope, receive, send)
        finally:
            await self._background.cancel()

    async def connect(self) -> None:
        headers = {k.decode("latin-1"): v.decode("latin-1") for k, v in self.scope["headers"]}
        self._key = presented_key(headers)
        await live.fresh()
        if caller := self._caller():
            await self.accept()
            self._background.start(self._stream_until_gone(caller))
        else:
            await self.close()

    def _caller(self) -> Caller | None:
        if self._key is not None:
            return live.current.caller_for(hash_key(self._key))
        user = self.scope["user"]
        return live.current.caller_named(f"user:{user.pk}") if user else None

    async def _has_its_session(self) -> bool:
        """Whether the browser session is still good. Signing out or a new password ends it."""
        if self._key is not None or live.is_database_down:
            return True
        session = self.scope["session"]
        with suppress(Error):
            user = await get_user({"session": SessionStore(session.session_key)})  # type: ignore[typeddict-item]
            return bool(user.is_authenticated)
        return True

    async def _stream_until_gone(self, caller: Caller) -> None:
        # In ASGI, that is what a send raises once the reader has left.
        with suppress(OSError):
            await self._stream(caller)

    async def _stream(self, caller: Caller | None) -> None:
        reader = LogReader(self._requested_position())
        loop = asyncio.get_running_loop()
        has_new_entries = asyncio.Event()

        def wake() -> None:
            if not has_new_entries.is_set():
                loop.call_soon_threadsafe(has_new_entries.set)

        checked_at = time.monotonic()
        with log.listening(wake):
            while caller and not stopping.is_set():
                has_new_entries.clear()
                if entries := reader.read():
                    for entry in visible_entries(Access(caller, live.current), entries):
                        await self.send(jsontext.to_text(entry))
                with suppress(TimeoutError):
                    await asyncio.wait_for(has_new_entries.wait(), RECHECK_SECONDS)
                    await asyncio.sleep(GATHER_SECONDS)
                if time.monotonic() - checked_at >= RECHECK_SECONDS:
                    caller = self._caller() if await self._has_its_session() else None
                    checked_at = time.monotonic()
        await self.close(_GOING_AWAY if caller else _NO_LONGER_ALLOWED)

    def _requested_position(self) -> int:
        """The ID of the last entry that a reconnecting reader has seen, or else 0."""
        after = parse_qs(self.scope["query_string"].decode("latin-1")).get("after", [""])[0]
        return int(after) if after.isascii() and after.isdigit() and len(after) < 20 else 0


log_socket: Any = AuthMiddlewareStack(LogSocket.as_asgi())
