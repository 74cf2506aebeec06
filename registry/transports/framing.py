"""Cutting a stream of bytes into lines or server-sent events, with a limit on their size."""

from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass

from mcp.server.streamable_http import LAST_EVENT_ID_HEADER

from registry.lib import limits
from registry.protocol.failures import ReplyTooLarge

# A server that sends "retry: 0" must not make its client reconnect in a tight loop.
MIN_RETRY_SECONDS = 0.05


class LineSplitter:
    """Cuts a byte stream at LF, CR or CRLF, wherever the chunks happen to end."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the lines that this chunk completes. Raises ReplyTooLarge."""
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = []
        for piece in chunk.splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._partial += text
            if len(self._partial) > limits.UPSTREAM_BYTES:
                self._partial.clear()
                raise ReplyTooLarge
            if len(text) < len(piece):
                lines.append(bytes(self._partial))
                self._partial.clear()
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
    lines = LineSplitter()
    event = Event()
    data = bytearray()
    async for chunk in chunks:
        for line in lines.feed(chunk):
            if not line:
                event.data = bytes(data[:-1])
                if position:
                    position.advance(event)
                yield event
                event = Event()
                data = bytearray()
                continue
            name, _, value = line.partition(b":")
            # A stream may begin with a byte-order mark.
            field = name.decode("utf-8-sig", errors="replace")
            value = value.removeprefix(b" ")
            if field == "data":
                data += value + b"\n"
                if len(data) > limits.UPSTREAM_BYTES:
                    raise ReplyTooLarge
            else:
                _set_field(event, field, value)


def _set_field(event: Event, field: str, value: bytes) -> None:
    if field == "event":
        event.name = value.decode(errors="replace") or "message"
    elif field == "id" and value.isascii() and value.decode().isprintable():
        event.id = value.decode()
    elif field == "retry" and value.isdigit():
        event.retry_ms = int(value[:9])
