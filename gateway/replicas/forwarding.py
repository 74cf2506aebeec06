"""Forwarding a request to the replica that holds its session, its parked call or its bench.

It goes straight to that replica's own listener, so that it works while Redis is down.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import aiohttp
from cryptography.fernet import InvalidToken, MultiFernet
from starlette.types import Scope
from yarl import URL

from gateway.endpoint.authentication import USER
from gateway.endpoint.http import HttpExchange, HttpProblem
from gateway.endpoint.stream_limit import stream_limit
from registry.protocol import SESSION_HEADER

# Names the replica for which a request is meant. Another may have taken its address since.
REPLICA_HEADER = "toolwharf-replica"
# The member of the ASGI scope that marks a request as forwarded, so it is not forwarded again.
FORWARDED = "toolwharf.handed_over"
MISDIRECTED = 421
CONNECT_SECONDS = 2
# Shorter than the other side keeps it, since a POST that meets a closing socket is lost.
KEEP_ALIVE_SECONDS = 30
# A response up to this size is read whole, so that its loss can be answered with a 502.
MAX_HELD_BYTES = 256 * 1024
_HOP_BY_HOP = frozenset(
    {"connection", "content-length", "date", "expect", "keep-alive", "transfer-encoding", "upgrade"}
)


class ReplicaGone(Exception):
    """The replica has ended, and the request has not run."""


class Replicas:
    def __init__(self, cipher: MultiFernet) -> None:
        self._cipher = cipher
        # Its address, encrypted, so that a client can neither read it nor make one up.
        self.own_name = ""
        self._session: aiohttp.ClientSession | None = None
        self._streams: set[asyncio.Task[Any]] = set()
        self._origin_of = lru_cache(maxsize=1024)(self._decrypted)

    def join(self, origin: str) -> None:
        self.own_name = self._cipher.encrypt(origin.encode()).decode().rstrip("=")

    def is_elsewhere(self, name: str, scope: Scope) -> bool:
        if not self.own_name or name == self.own_name:
            return False
        return FORWARDED not in scope and USER not in scope

    @asynccontextmanager
    async def request(
        self, name: str, scope: Scope, body: bytes
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send the request, once. Raises ReplicaGone, or HttpProblem if it is lost there."""
        if (origin := self._origin_of(name[:300])) is None:
            raise ReplicaGone
        query = scope["query_string"].decode("latin-1")
        url = URL(f"{origin}{quote(scope['path'])}?{query}", encoded=True)
        pairs = [(k.decode().lower(), v.decode(errors="replace")) for k, v in scope["headers"]]
        headers = [
            (key, value) for key, value in pairs if key not in {*_HOP_BY_HOP, REPLICA_HEADER}
        ]
        try:
            async with self._client().request(
                scope["method"],
                url,
                headers=[*headers, (REPLICA_HEADER, name)],
                data=body or None,
                allow_redirects=False,
            ) as response:
                if response.status == MISDIRECTED:
                    raise ReplicaGone
                yield response
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError):
            raise ReplicaGone from None
        except aiohttp.ClientError:
            detail = "The replica that had this request has ended; the outcome is unknown."
            raise HttpProblem(502, detail) from None

    async def forward(self, name: str, http: HttpExchange, *, is_endless: bool) -> None:
        """Relay the answer as it comes. If the client disconnects, the replica sees that too."""
        if is_endless or http.method == "GET":
            # One socket to the client, and one to the replica.
            with stream_limit.admit(sockets=2):
                await self._forward(name, http, is_endless=True)
        else:
            await self._forward(name, http, is_endless=False)

    async def _forward(self, name: str, http: HttpExchange, *, is_endless: bool) -> None:
        relaying = asyncio.create_task(self._relay(name, http, await http.read_body()))
        disconnected = asyncio.create_task(http.wait_for_disconnect())
        if is_endless:
            self._streams.add(disconnected)
        try:
            await asyncio.wait([relaying, disconnected], return_when=asyncio.FIRST_COMPLETED)
            if relaying.done():
                relaying.result()
            elif disconnected.cancelled() and http.is_streaming:
                await http.write(b"", is_last=True)
        finally:
            self._streams.discard(disconnected)
            relaying.cancel()
            disconnected.cancel()

    def end_streams(self) -> None:
        """End the forwarded streams that would stay open for ever. Their clients reconnect."""
        for disconnected in self._streams:
            disconnected.cancel()

    async def close(self) -> None:
        if self._session:
            await self._session.close()

    async def _relay(self, name: str, http: HttpExchange, body: bytes) -> None:
        async with self.request(name, http.scope, body) as response:
            headers = dict(end_to_end(response))
            if response.content_length is not None:
                await _relay_sized(response, http, headers)
                return
            await http.start_stream(headers)
            with suppress(aiohttp.ClientError):
                async for chunk in response.content.iter_any():
                    await http.write(chunk)
            await http.write(b"", is_last=True)

    def _decrypted(self, name: str) -> str | None:
        with suppress(InvalidToken, ValueError):
            return self._cipher.decrypt(name + "=" * (-len(name) % 4)).decode()
        return None

    def _client(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                skip_auto_headers=("accept", "accept-encoding", "content-type", "user-agent"),
            )
        return self._session


def without_session(http: HttpExchange) -> HttpExchange:
    """Drop the request's session, so that it can be forwarded once more and is not sent back."""
    scope = {name: value for name, value in http.scope.items() if name != FORWARDED}
    session_header = SESSION_HEADER.encode()
    scope["headers"] = [pair for pair in scope["headers"] if pair[0].lower() != session_header]
    return http.with_scope(scope)


async def _relay_sized(
    response: aiohttp.ClientResponse, http: HttpExchange, headers: dict[str, str]
) -> None:
    """Relay a response of known length. A large one is passed on as it comes, and never held."""
    length = response.content_length or 0
    if length <= MAX_HELD_BYTES:
        await http.respond(response.status, await response.read(), headers)
        return
    await http.start(response.status, headers | {"content-length": str(length)})
    # If the replica ends midway, the response stays short, and the server closes the connection.
    with suppress(aiohttp.ClientError):
        async for chunk in response.content.iter_any():
            await http.write(chunk)
        await http.write(b"", is_last=True)


def end_to_end(response: aiohttp.ClientResponse) -> list[tuple[str, str]]:
    pairs = ((name.lower(), value) for name, value in response.headers.items())
    return [(name, value) for name, value in pairs if name not in _HOP_BY_HOP]
