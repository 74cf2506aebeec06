"""An httpx client that sends through the portal's own HTTP client, for SDKs that need httpx.

Its requests pass the address guard, its responses have the size limit, and it takes no proxy,
credentials or headers from the environment.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack

import httpx2

from registry.lib import limits
from registry.outbound.bodies import read_body
from registry.outbound.http import Http, Response
from registry.protocol.failures import ReplyTooLarge, UpstreamFailure

# Gives the URL and the headers with which an SDK's request is really sent.
Rewrite = Callable[[httpx2.Request], tuple[str, dict[str, str]]]


def _unchanged(request: httpx2.Request) -> tuple[str, dict[str, str]]:
    headers = dict(request.headers)
    # aiohttp sets these itself, and anew after a redirect.
    headers.pop("host", None)
    headers.pop("content-length", None)
    return str(request.url), headers


def httpx_client(
    http: Http, *, rewrite: Rewrite = _unchanged, silence_seconds: float | None = None
) -> httpx2.AsyncClient:
    """Make an httpx client on top of `http`.

    By default, each response is read whole, and a failure raises `httpx2.ConnectError`.
    With `silence_seconds`, responses are streamed. A failure then raises its UpstreamFailure,
    and a server that sends nothing for that long raises TimeoutError.
    """
    transport = _GuardedTransport(http, rewrite, silence_seconds)
    return httpx2.AsyncClient(transport=transport, trust_env=False)


class _GuardedTransport(httpx2.AsyncBaseTransport):
    def __init__(self, http: Http, rewrite: Rewrite, silence_seconds: float | None) -> None:
        self._http = http
        self._rewrite = rewrite
        self._silence_seconds = silence_seconds

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, headers = self._rewrite(request)
        body = await request.aread()
        sending = self._http.request(request.method, url, headers, body or None)
        if self._silence_seconds is None:
            return await _read_whole(sending)
        return await _start_streaming(sending, self._silence_seconds)


async def _read_whole(sending: AbstractAsyncContextManager[Response]) -> httpx2.Response:
    try:
        async with sending as response:
            # An event stream may never end.
            content = b"" if "stream" in response.content_type else await read_body(response)
    except UpstreamFailure as failure:
        raise httpx2.ConnectError(str(failure)) from None
    return httpx2.Response(response.status, headers=list(response.raw_headers), content=content)


async def _start_streaming(
    sending: AbstractAsyncContextManager[Response], silence_seconds: float
) -> httpx2.Response:
    open_request = AsyncExitStack()
    async with asyncio.timeout(silence_seconds):
        response = await open_request.enter_async_context(sending)
    return httpx2.Response(
        response.status,
        # Not Content-Encoding: aiohttp has already decompressed the body.
        headers={"content-type": response.content_type},
        stream=_StreamedBody(response, open_request, silence_seconds),
    )


class _StreamedBody(httpx2.AsyncByteStream):
    def __init__(
        self, response: Response, open_request: AsyncExitStack, silence_seconds: float
    ) -> None:
        self._content = response.content
        self._open_request = open_request
        self._silence_seconds = silence_seconds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        # Leaving the request's context turns a network error into an UpstreamFailure.
        async with self._open_request:
            while chunk := await asyncio.wait_for(self._content.readany(), self._silence_seconds):
                size += len(chunk)
                if size > limits.UPSTREAM_BYTES:
                    raise ReplyTooLarge
                yield chunk

    async def aclose(self) -> None:
        await self._open_request.aclose()
