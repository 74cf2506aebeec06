"""HTTP requests to one MCP URL."""

from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

from registry.lib import limits
from registry.outbound.http import Http
from registry.protocol.failures import ReplyTooLarge

JSON, EVENT_STREAM = "application/json", "text/event-stream"
POST_HEADERS = {"content-type": JSON, "accept": f"{JSON}, {EVENT_STREAM}"}
SESSION_HEADER, VERSION_HEADER = "mcp-session-id", "mcp-protocol-version"
# How long a server gets to notice that its client has gone.
GOODBYE_SECONDS = 2


@dataclass(frozen=True)
class Reply:
    status: int
    # With names in lower case.
    headers: list[tuple[str, str]]
    chunks: AsyncIterator[bytes]

    def header(self, name: str) -> str:
        return dict(self.headers).get(name, "")

    @property
    def media_type(self) -> str:
        return self.header("content-type").partition(";")[0].strip().lower()

    async def read(self) -> bytes:
        whole = bytearray()
        async for chunk in self.chunks:
            whole += chunk
            if len(whole) > limits.UPSTREAM_BYTES:
                raise ReplyTooLarge
        return bytes(whole)


class Wire(Protocol):
    @property
    def headers(self) -> Mapping[str, str]:
        """Those that go with every request, with names in lower case."""

    def request(
        self, method: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AbstractAsyncContextManager[Reply]: ...


@dataclass(frozen=True, repr=False)
class OutsideWire:
    http: Http
    url: str
    headers: Mapping[str, str]

    @asynccontextmanager
    async def request(
        self, method: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AsyncIterator[Reply]:
        async with self.http.request(method, self.url, headers, body or None) as response:
            pairs = [(name.lower(), value) for name, value in response.headers.items()]
            yield Reply(response.status, pairs, response.content.iter_any())
