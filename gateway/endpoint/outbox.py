"""The messages that wait for one client, with a cap in bytes. A slow client slows nobody else."""

import asyncio
from collections import deque

from gateway.endpoint.http import event, event_pieces
from registry.events.live_log import log
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import writing

# These are soon out of date, so a client that is far behind is better off without them.
_MAY_BE_DROPPED = ("notifications/progress", "notifications/message")
# Small messages are written together, up to this size.
BATCH_BYTES = 64 * 1024

_LargeEvent = asyncio.Task[list[bytes]]


class Outbox:
    """Holds each message as an encoded event. A large one is encoded by a task, in steps."""

    def __init__(self) -> None:
        self._waiting: deque[bytes | _LargeEvent] = deque()
        self._waiting_bytes = 0
        self._woken: asyncio.Future[None] | None = None
        self._has_dropped = False
        self.is_closed = False
        # The client fell so far behind that its stream must end, with messages undelivered.
        self.has_overflowed = False

    def put(self, message: JsonObject | list[JsonObject]) -> None:
        if self.is_closed:
            return
        if self._waiting_bytes >= limits.STREAM_NOTICE_BYTES and _may_be_dropped(message):
            self._report_drop()
        elif self._waiting_bytes >= limits.STREAM_BYTES:
            self._overflow()
        elif writing.may_be_large(message):
            self._waiting.append(asyncio.create_task(self._encode_large(message)))
        else:
            encoded = event(message)
            self._waiting.append(encoded)
            self._waiting_bytes += len(encoded)
        self.wake()

    def close(self, *_: object) -> None:
        """Take no more messages. Those that wait are still delivered."""
        self.is_closed = True
        self.wake()

    def discard(self) -> None:
        """Close, and forget what waits."""
        self.close()
        while self._waiting:
            if isinstance(entry := self._waiting.pop(), asyncio.Task):
                entry.cancel()

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    async def take(self) -> list[bytes]:
        """Wait for bytes to write. Returns none if it has closed, or a keep-alive is due."""
        if not self._waiting and not self.is_closed:
            self._woken = asyncio.Future()
            await self._woken
        taken = []
        size = 0
        while self._waiting and size < BATCH_BYTES:
            entry = self._waiting.popleft()
            pieces = [entry] if isinstance(entry, bytes) else await entry
            taken += pieces
            size += sum(map(len, pieces))
        self._waiting_bytes -= size
        return taken

    async def _encode_large(self, message: JsonObject | list[JsonObject]) -> list[bytes]:
        pieces = await writing.collect(event_pieces(message))
        self._waiting_bytes += sum(map(len, pieces))
        return pieces

    def _report_drop(self) -> None:
        if not self._has_dropped:
            self._has_dropped = True
            _warn(limits.STREAM_NOTICE_BYTES, "it misses progress and log messages")

    def _overflow(self) -> None:
        self.has_overflowed = True
        self.discard()
        _warn(limits.STREAM_BYTES, "its stream is ended")


def _may_be_dropped(message: JsonObject | list[JsonObject]) -> bool:
    if isinstance(message, list) or "id" in message:
        return False
    return message.get("method") in _MAY_BE_DROPPED


def _warn(behind_bytes: int, consequence: str) -> None:
    behind = f"{behind_bytes // limits.MIB} MiB"
    log.write("WARN", "connection", f"A client is {behind} behind on a stream, so {consequence}.")
