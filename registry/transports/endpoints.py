"""An MCP server's HTTP endpoint, and its responses, as both HTTP transports see them."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Protocol, Self

from mcp.server.streamable_http import CONTENT_TYPE_JSON, CONTENT_TYPE_SSE
from multidict import CIMultiDictProxy

from registry.outbound.bodies import BodyReader
from registry.outbound.http import Http, Response

JSON = CONTENT_TYPE_JSON
EVENT_STREAM = CONTENT_TYPE_SSE


class EndpointResponse(Protocol):
    """A response whose body is yet to be read. aiohttp's own fits, so it needs no wrapper."""

    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> CIMultiDictProxy[str]: ...

    @property
    def content(self) -> BodyReader: ...


class HttpEndpoint(Protocol):
    """One MCP URL, on the network or in this process."""

    @property
    def headers(self) -> Mapping[str, str]:
        """The configured headers, such as credentials, with names in lower case."""

    def request(
        self, method: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AbstractAsyncContextManager[EndpointResponse]:
        """Send a request with exactly these headers. The caller adds the configured ones."""

    def for_session(self) -> Self:
        """Get the endpoint for one new session, to which the server's cookies return."""


@dataclass(frozen=True, repr=False)
class RemoteEndpoint:
    """An endpoint that is reached through the portal's guarded HTTP client."""

    http: Http
    url: str
    headers: Mapping[str, str]

    def request(
        self, method: str, headers: Mapping[str, str], body: bytes = b""
    ) -> AbstractAsyncContextManager[Response]:
        return self.http.request(method, self.url, headers, body or None)

    def for_session(self) -> Self:
        return replace(self, http=self.http.with_cookies_of(self.url))


def header_of(response: EndpointResponse, name: str) -> str:
    """Get a header's value: the last if it is repeated, and "" if it is missing."""
    return response.headers.getall(name, [""])[-1]


def media_type_of(response: EndpointResponse) -> str:
    """Get the stated media type. Unlike aiohttp's `content_type`, it is "" if none is stated."""
    return header_of(response, "content-type").partition(";")[0].strip().lower()
