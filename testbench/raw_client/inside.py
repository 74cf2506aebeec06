"""The wire into an MCP endpoint of this process."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from starlette.types import ASGIApp, Message

from gateway.endpoint.authentication import USER
from registry.access.callers import Caller
from testbench.raw_client.wires import GOODBYE_SECONDS, Reply


@dataclass(frozen=True)
class InsideWire:
    """The user needs no key, and the portal need not be able to reach its own public URL."""

    endpoint: ASGIApp
    path: str
    query: str
    user: Caller

    @property
    def headers(self) -> Mapping[str, str]:
        return {}

    @asynccontextmanager
    async def request(
        self, method: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AsyncIterator[Reply]:
        scope = {
            "type": "http",
            "method": method,
            "path": self.path,
            "query_string": self.query.encode(),
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
            USER: self.user,
        }
        inward: asyncio.Queue[Message] = asyncio.Queue()
        outward: asyncio.Queue[Message | None] = asyncio.Queue()
        inward.put_nowait({"type": "http.request", "body": body})
        serving = asyncio.ensure_future(self.endpoint(scope, inward.get, outward.put))
        serving.add_done_callback(lambda task: outward.put_nowait(None))

        async def chunks() -> AsyncIterator[bytes]:
            while event := await outward.get():
                yield event.get("body", b"")
            serving.result()

        try:
            if (start := await outward.get()) is None:
                raise serving.exception() or RuntimeError("The endpoint did not answer")
            pairs = [(name.decode(), value.decode()) for name, value in start["headers"]]
            yield Reply(start["status"], pairs, chunks())
        finally:
            inward.put_nowait({"type": "http.disconnect"})
            await asyncio.wait([serving], timeout=GOODBYE_SECONDS)
            serving.cancel()
