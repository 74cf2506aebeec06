"""Answering with JSON or with an event stream, whichever the exchange turns out to need."""

import asyncio
import math
from collections.abc import Mapping
from contextlib import closing

from gateway.endpoint.http import EVENT_STREAM, JSON, HttpExchange, event, event_pieces
from gateway.endpoint.outbox import Outbox
from gateway.endpoint.stream_limit import stream_limit
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import writing

# Proxies close a stream that is silent for long.
KEEP_ALIVE_SECONDS = 15
# Most calls end sooner, and are spared a task that watches their client.
UNWATCHED_SECONDS = 0.5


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
        # On a whole second, so that thousands of idle streams wake the process once a second.
        due = math.floor(self._loop.time()) + KEEP_ALIVE_SECONDS
        self._timer = self._loop.call_at(due, self._tick)


async def pump(http: HttpExchange, outbox: Outbox, *, may_stream: bool = True) -> bool:
    """Send what the outbox gets until it closes. Returns whether the response is still open."""
    watcher = _DisconnectWatcher(http, outbox)
    try:
        while (pieces := await outbox.take()) or not outbox.is_closed:
            if may_stream and not watcher.is_disconnected:
                if not http.is_streaming:
                    await http.start_stream()
                await http.write_pieces(pieces or [b": keep-alive\n\n"])
        if outbox.has_overflowed and http.is_streaming:
            await http.write(b"", is_last=True)
            return False
        return not watcher.is_disconnected
    finally:
        outbox.discard()
        watcher.end()


async def serve_stream(
    http: HttpExchange, outbox: Outbox, first: bytes = b": open\n\n", last: JsonObject | None = None
) -> None:
    """Serve a stream that stays open. Raises HttpProblem if there is no room for another."""
    with closing(outbox), stream_limit.admit():
        await http.start_stream()
        # Some servers send no headers before the first bytes.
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
    if reply is not None and writing.may_be_large(reply):
        await _finish_in_pieces(http, reply, status, headers)
    elif http.is_streaming:
        await http.write(b"" if reply is None else event(reply), is_last=True)
    elif reply is None:
        await http.respond(202)
    else:
        await http.respond(status, jsontext.encode(reply), headers)


async def _finish_in_pieces(
    http: HttpExchange,
    reply: JsonObject | list[JsonObject],
    status: int,
    headers: Mapping[str, str] | None,
) -> None:
    if http.is_streaming:
        await http.write_pieces(await writing.collect(event_pieces(reply)), is_last=True)
    else:
        pieces = await writing.collect(writing.pieces(reply))
        await http.respond_with_pieces(status, pieces, headers)
