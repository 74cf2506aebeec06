"""Lines and server-sent events, read with a size limit."""

from collections.abc import AsyncIterable, AsyncIterator
from dataclasses import dataclass

from registry.lib import limits
from registry.protocol.failures import ReplyTooLarge


class Lines:
    """Cuts a byte stream at LF, CR or CRLF, wherever the chunks happen to end."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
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
    name: str = "message"
    data: bytes = b""
    id: str | None = None
    retry_ms: int | None = None


async def read_events(chunks: AsyncIterable[bytes]) -> AsyncIterator[Event]:
    lines = Lines()
    event, data = Event(), bytearray()
    async for chunk in chunks:
        for line in lines.feed(chunk):
            name, _, value = line.partition(b":")
            field = name.decode("utf-8-sig", errors="replace")
            value = value.removeprefix(b" ")
            if not line:
                event.data = bytes(data[:-1])
                yield event
                event, data = Event(), bytearray()
            elif field == "data":
                data += value + b"\n"
                if len(data) > limits.UPSTREAM_BYTES:
                    raise ReplyTooLarge
            elif field == "event":
                event.name = value.decode(errors="replace") or "message"
            elif field == "id" and value.isascii() and value.decode().isprintable():
                event.id = value.decode()
            elif field == "retry" and value.isdigit():
                event.retry_ms = int(value[:9])
