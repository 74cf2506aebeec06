"""Answering with JSON or with an event stream, whichever the exchange turns out to need."""

import asyncio
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from gateway.endpoint.http import EVENT_STREAM, JSON, HttpExchange, event
from registry import jsontext
from registry.jsontext import JsonObject

# Proxies close a stream that is silent for long.
KEEP_ALIVE_SECONDS = 15
MOST_WAITING = 1000


class Outbox:
    """Messages on their way to one client. A slow client loses notifications, and slows nobody."""

    def __init__(self) -> None:
        self._waiting: deque[Any] = deque()
        self._stirred = asyncio.Event()
        self.is_closed = False

    def put(self, message: JsonObject | list[JsonObject]) -> None:
        is_notification = isinstance(message, dict) and "id" not in message
        if not self.is_closed and not (is_notification and len(self._waiting) >= MOST_WAITING):
            self._waiting.append(message)
            self._stirred.set()

    def close(self, *_: object) -> None:
        self.is_closed = True
        self._stirred.set()

    async def take(self) -> list[Any]:
        """Empty when the outbox has closed, and when it is time for a sign of life."""
        if not self._waiting and not self.is_closed:
            self._stirred.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    await self._stirred.wait()
        taken = list(self._waiting)
        self._waiting.clear()
        return taken


async def pump(http: HttpExchange, outbox: Outbox, *, may_stream: bool = True) -> bool:
    """Send what the outbox gets until it closes. Whether the client is still there."""
    disconnect = asyncio.create_task(http.wait_for_disconnect())
    disconnect.add_done_callback(outbox.close)
    try:
        while (messages := await outbox.take()) or not outbox.is_closed:
            if may_stream and not disconnect.done():
                if not http.is_streaming:
                    await http.start_stream()
                await http.write(b"".join(map(event, messages)) or b": keep-alive\n\n")
        return not disconnect.done()
    finally:
        outbox.close()
        disconnect.cancel()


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
