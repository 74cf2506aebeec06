"""Cutting a stream of bytes into lines or server-sent events, with a limit on their size."""

import asyncio
import io
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass

from mcp.server.streamable_http import LAST_EVENT_ID_HEADER

from registry.lib import limits
from registry.protocol.failures import ReplyTooLarge

# A server that sends "retry: 0" must not make its client reconnect in a tight loop.
MIN_RETRY_SECONDS = 0.05
# A longer line is copied in steps of this size, between which other tasks run.
COPY_BYTES = limits.MIB


class LineSplitter:
    """Cuts a byte stream at LF, CR or CRLF, wherever the chunks happen to end."""

    def __init__(self) -> None:
        # It grows in place, and gives its bytes without a copy.
        self._partial = io.BytesIO()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the lines that this chunk completes. Raises ReplyTooLarge."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = []
        for piece in chunk.splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._partial.write(text)
            if self._partial.tell() > limits.UPSTREAM_BYTES:
                self._partial = io.BytesIO()
                raise ReplyTooLarge
            if len(text) < len(piece):
                lines.append(self._partial.getvalue())
                self._partial = io.BytesIO()
        return lines


@dataclass
class Event:
    """A server-sent event."""

    name: str = "message"
    data: bytes = b""
    id: str | None = None
    retry_ms: int | None = None

    @property
    def is_frame(self) -> bool:
        """Whether its data is an MCP message. Other events keep a stream alive or give an ID."""
        return self.name == "message" and bool(self.data)


@dataclass
class StreamPosition:
    """Where to resume an event stream, and after how long."""

    retry_seconds: float
    event_id: str | None = None

    @property
    def headers(self) -> dict[str, str]:
        """The headers that ask a server to resume from here."""
        return {LAST_EVENT_ID_HEADER: self.event_id} if self.event_id else {}

    def advance(self, event: Event) -> None:
        if event.id:
            self.event_id = event.id
        if event.retry_ms is not None:
            self.retry_seconds = max(event.retry_ms / 1000, MIN_RETRY_SECONDS)


async def read_events(
    chunks: AsyncIterable[bytes], position: StreamPosition | None = None
) -> AsyncIterator[Event]:
    """Yield each event of a stream, and advance `position` to it. Raises ReplyTooLarge."""
    splitter = LineSplitter()
    event = Event()
    data = io.BytesIO()
    async for chunk in chunks:
        # Each line is let go once it is read, since it may be large.
        lines = splitter.feed(chunk)[::-1]
        while lines:
            if line := lines.pop():
                await _read_line(line, event, data)
                continue
            # The last newline is no part of the data.
            data.truncate(max(0, data.tell() - 1))
            event.data = data.getvalue()
            if position:
                position.advance(event)
            yield event
            event = Event()
            data = io.BytesIO()


async def _read_line(line: bytes, event: Event, data: io.BytesIO) -> None:
    colon = line.find(b":")
    name_end = len(line) if colon < 0 else colon
    # A stream may begin with a byte-order mark.
    field = line[:name_end].removeprefix(BOM_UTF8)
    value_start = name_end + (2 if line.startswith(b": ", name_end) else 1)
    if field != b"data":
        _set_field(event, field, line[value_start:])
        return
    for start in range(value_start, len(line), COPY_BYTES):
        if start > value_start:
            await asyncio.sleep(0)
        data.write(line[start : start + COPY_BYTES])
    data.write(b"\n")
    if data.tell() > limits.UPSTREAM_BYTES:
        raise ReplyTooLarge


def _set_field(event: Event, field: bytes, value: bytes) -> None:
    if field == b"event":
        event.name = value.decode(errors="replace") or "message"
    elif field == b"id" and value.isascii() and value.decode().isprintable():
        event.id = value.decode()
    elif field == b"retry" and value.isdigit():
        event.retry_ms = int(value[:9])
