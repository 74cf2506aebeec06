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
        """Empty when the outbox has closed, or was stirred for a sign of life."""
        if not self._waiting and not self.is_closed:
            self._woken = asyncio.Future()
            await self._woken
        taken = list(self._waiting)
        self._waiting.clear()
        return taken


class _Watch:
    """Closes an outbox when its client leaves, and until then stirs it now and then."""

    def __init__(self, http: HttpExchange, outbox: Outbox) -> None:
        self._http, self._outbox = http, outbox
        self._leaving: asyncio.Task[None] | None = None
        self._later = asyncio.get_running_loop().call_later
        self._timer = self._later(0 if http.is_streaming else UNWATCHED_SECONDS, self._tick)

    @property
    def has_left(self) -> bool:
        return self._leaving is not None and self._leaving.done()

    def end(self) -> None:
        self._timer.cancel()
        if self._leaving:
            self._leaving.cancel()

    def _tick(self) -> None:
        if self._leaving:
            self._outbox.wake()
        else:
            self._leaving = asyncio.create_task(self._http.wait_for_disconnect())
            self._leaving.add_done_callback(self._outbox.close)
        self._timer = self._later(KEEP_ALIVE_SECONDS, self._tick)


async def pump(http: HttpExchange, outbox: Outbox, *, may_stream: bool = True) -> bool:
    """Send what the outbox gets until it closes. Whether the client is still there."""
    watch = _Watch(http, outbox)
    try:
        while (messages := await outbox.take()) or not outbox.is_closed:
            if may_stream and not watch.has_left:
                if not http.is_streaming:
                    await http.start_stream()
                await http.write(b"".join(map(event, messages)) or b": keep-alive\n\n")
        return not watch.has_left
    finally:
        outbox.close()
        watch.end()


async def serve_stream(
    http: HttpExchange, outbox: Outbox, first: bytes = b": open\n\n", last: JsonObject | None = None
) -> None:
    """A stream that stays open. Some servers send no headers before its first bytes."""
    await http.start_stream()
    await http.write(first)
    if await pump(http, outbox):
        await finish(http, last)


def may_stream(http: HttpExchange, wants_progress: bool) -> bool:
    """A client that names no type is most likely cURL or a script, and expects JSON."""
    if http.asks_for(EVENT_STREAM):
        return True
    return http.accepts(EVENT_STREAM) and (wants_progress or not http.accepts(JSON))


async def finish(
    http: HttpExchange,
    reply: JsonObject | list[JsonObject] | None,
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> None:
    """No reply is due to a request that was cancelled."""
    needs_stream = http.asks_for(EVENT_STREAM) if reply is None else not http.accepts(JSON)
    if not http.is_streaming and status == 200 and needs_stream:
        await http.start_stream(headers)
    if http.is_streaming:
        await http.write(b"" if reply is None else event(reply), is_last=True)
    elif reply is None:
        await http.respond(202)
    else:
        await http.respond(status, jsontext.encode(reply), headers)
