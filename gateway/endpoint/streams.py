"""Answering with JSON or with an event stream, whichever the exchange turns out to need."""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import Any

from gateway.endpoint.http import EVENT_STREAM, JSON, HttpExchange, event
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject

# Proxies close a stream that is silent for long.
KEEP_ALIVE_SECONDS = 15
MAX_WAITING = 1000
# Most calls end sooner, and are spared a task that watches their client.
UNWATCHED_SECONDS = 0.5


class Outbox:
    """Messages on their way to one client. A slow client loses notifications, and slows nobody."""

    def __init__(self) -> None:
        self._waiting: deque[Any] = deque()
        self._woken: asyncio.Future[None] | None = None
        self.is_closed = False

    def put(self, message: JsonObject | list[JsonObject]) -> None:
        is_notification = isinstance(message, dict) and "id" not in message
        if not self.is_closed and not (is_notification and len(self._waiting) >= MAX_WAITING):
            self._waiting.append(message)
            self.wake()

    def close(self, *_: object) -> None:
        self.is_closed = True
        self.wake()

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    async def take(self) -> list[Any]:
        """Wait for messages. Returns none if the outbox has closed, or a keep-alive is due."""
        if not self._waiting and not self.is_closed:
            self._woken = asyncio.Future()
            await self._woken
        taken = list(self._waiting)
        self._waiting.clear()
        return taken


class _DisconnectWatcher:
    """Closes an outbox when its client disconnects, and until then wakes it for keep-alives."""

    def __init__(self, http: HttpExchange, outbox: Outbox) -> None:
        self._http = http
        self._outbox = outbox
        self._disconnected: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        delay = 0 if http.is_streaming else UNWATCHED_SECONDS
        self._timer = self._loop.call_later(delay, self._tick)

    @property
    def is_disconnected(self) -> bool:
        return self._disconnected is not None and self._disconnected.done()

    def end(self) -> None:
        self._timer.cancel()
        if self._disconnected:
            self._disconnected.cancel()

    def _tick(self) -> None:
        if self._disconnected:
            self._outbox.wake()
        else:
            self._disconnected = asyncio.create_task(self._http.wait_for_disconnect())
            self._disconnected.add_done_callback(self._outbox.close)
        self._timer = self._loop.call_later(KEEP_ALIVE_SECONDS, self._tick)


async def pump(http: HttpExchange, outbox: Outbox, *, may_stream: bool = True) -> bool:
    """Send what the outbox gets until it closes. Returns whether the client is still connected."""
    watcher = _DisconnectWatcher(http, outbox)
    try:
        while (messages := await outbox.take()) or not outbox.is_closed:
            if may_stream and not watcher.is_disconnected:
                if not http.is_streaming:
                    await http.start_stream()
                await http.write(b"".join(map(event, messages)) or b": keep-alive\n\n")
        return not watcher.is_disconnected
    finally:
        outbox.close()
        watcher.end()


async def serve_stream(
    http: HttpExchange, outbox: Outbox, first: bytes = b": open\n\n", last: JsonObject | None = None
) -> None:
    """Serve a stream that stays open. Some servers send no headers before its first bytes."""
    await http.start_stream()
    await http.write(first)
    if await pump(http, outbox):
        await finish(http, last)


def may_stream(http: HttpExchange, wants_progress: bool) -> bool:
    """Whether to answer with events. A client that names no type is likely cURL, and wants JSON."""
    if http.asks_for(EVENT_STREAM):
        return True
    return http.accepts(EVENT_STREAM) and (wants_progress or not http.accepts(JSON))


async def finish(
    http: HttpExchange,
    reply: JsonObject | list[JsonObject] | None,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> None:
    """Send the reply and end the response. A cancelled request has no reply."""
    needs_stream = http.asks_for(EVENT_STREAM) if reply is None else not http.accepts(JSON)
    if not http.is_streaming and status == 200 and needs_stream:
        await http.start_stream(headers)
    if http.is_streaming:
        await http.write(b"" if reply is None else event(reply), is_last=True)
    elif reply is None:
        await http.respond(202)
    else:
        await http.respond(status, jsontext.encode(reply), headers)
