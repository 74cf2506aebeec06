"""Sending a response's head and body in one system call. uvicorn makes one for each."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# More is written at once, so that the transport can tell when its client is slow.
MAX_HELD_BYTES = 16 * 1024


class JoiningTransport:
    """Wraps a transport, and holds small writes back until the event loop's next pass."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._held = b""

    def write(self, data: bytes) -> None:
        if not self._held:
            self._loop.call_soon(self._flush)
        self._held += data
        if len(self._held) > MAX_HELD_BYTES:
            self._flush()

    def close(self) -> None:
        self._flush()
        self._transport.close()

    def is_closing(self) -> bool:
        return self._transport.is_closing()

    def __getattr__(self, name: str) -> Any:
        """Anything else, such as write_eof(), comes after what is held."""
        self._flush()
        return getattr(self._transport, name)

    def _flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self._transport.is_closing():
            self._transport.write(held)


class JoiningProtocol(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        joining: Any = JoiningTransport(transport)
        super().connection_made(joining)
