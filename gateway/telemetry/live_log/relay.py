"""In production, each process passes its log entries to the others through the channel layer."""

import asyncio
import secrets
import threading
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from channels.layers import get_channel_layer
from redis import RedisError

from registry.events.live_log import Entry, LogReader, log
from registry.lib.background import every, start_in_thread

GROUP = "log"
SEND_SECONDS = 0.1
RETRY_SECONDS = 1


class Relay:
    """Runs in a thread, so that a Redis that is slow or down holds nobody up."""

    def __init__(self, *, also_receives: bool) -> None:
        self._also_receives = also_receives
        self._origin = secrets.token_hex(8)
        self._is_clear_due = False
        self._reader = LogReader()
        self._has_joined = threading.Event()

    def start(self) -> None:
        log.on_clear = self._request_clear
        start_in_thread("log relay", self._run())
        if self._also_receives:
            self._has_joined.wait(RETRY_SECONDS)

    def _request_clear(self) -> None:
        self._is_clear_due = True

    async def _run(self) -> None:
        layer: Any = get_channel_layer()
        work = [every(SEND_SECONDS, partial(self._send, layer))]
        if self._also_receives:
            work.append(self._receive(layer))
        await asyncio.gather(*work)

    async def _send(self, layer: Any) -> None:
        is_clear_due, self._is_clear_due = self._is_clear_due, False
        own = [vars(entry) for entry in self._reader.read() if not entry.is_from_elsewhere]
        if own or is_clear_due:
            # Entries that cannot be passed on now are dropped, since they are soon out of date.
            with suppress(RedisError, OSError):
                await layer.group_send(
                    GROUP, {"origin": self._origin, "clear": is_clear_due, "entries": own}
                )

    async def _receive(self, layer: Any) -> NoReturn:
        while True:
            try:
                channel = await layer.new_channel()
                await layer.group_add(GROUP, channel)
                break
            except (RedisError, OSError):
                await asyncio.sleep(RETRY_SECONDS)
        self._has_joined.set()
        while True:
            message = await layer.receive(channel)
            if message["origin"] != self._origin:
                if message["clear"]:
                    log.clear(everywhere=False)
                for fields in message["entries"]:
                    log.add(Entry(**fields | {"is_from_elsewhere": True}))
