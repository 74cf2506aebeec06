"""daphne, with bounds on what it buffers. Import `daphne.server` first, to install its reactor."""

import asyncio
from typing import Any

from daphne.http_protocol import HTTPFactory, WebRequest
from daphne.server import Server
from starlette.types import Message

from registry.lib import limits


class _WriteGate:
    """A push producer, in Twisted's terms: it is told when a connection's buffer is full."""

    def __init__(self) -> None:
        self.is_open = asyncio.Event()
        self.is_open.set()

    def pauseProducing(self) -> None:
        self.is_open.clear()

    def resumeProducing(self) -> None:
        self.is_open.set()

    def stopProducing(self) -> None:
        self.is_open.set()


class DaphneServer(Server):  # type: ignore[misc]
    """Makes `send` wait for a client that does not read, as uvicorn does."""

    async def handle_reply(self, protocol: Any, message: Message) -> None:
        if message.get("more_body"):
            connection = protocol.channel
        elif message["type"] == "websocket.send":
            connection = protocol.transport
        else:
            connection = None
        if connection is None:
            await super().handle_reply(protocol, message)
            return
        gate = _WriteGate()
        # A websocket's transport still has the producer of the request that opened it.
        connection.unregisterProducer()
        connection.registerProducer(gate, streaming=True)
        try:
            await super().handle_reply(protocol, message)
            await gate.is_open.wait()
        finally:
            connection.unregisterProducer()


class _BoundedRequest(WebRequest):  # type: ignore[misc]
    """daphne reads a whole body before the portal sees any. This keeps enough for it to refuse."""

    def handleContentChunk(self, data: bytes) -> None:
        if self.content.tell() <= limits.REQUEST_BYTES:
            super().handleContentChunk(data)


class BoundedHttpFactory(HTTPFactory):  # type: ignore[misc]
    def buildProtocol(self, addr: Any) -> Any:
        protocol = super().buildProtocol(addr)
        protocol.requestFactory = _BoundedRequest
        return protocol
