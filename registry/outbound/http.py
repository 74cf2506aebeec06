"""The one way to make an HTTP request."""

import asyncio
import copy
import os
import re
import socket
import ssl
from base64 import b64encode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import cache, lru_cache, partial
from typing import Any, Protocol, Self
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
from aiohttp.abc import ResolveResult
from multidict import CIMultiDict
from yarl import URL

from registry.lib import limits, tracing
from registry.outbound.guard import AddressPolicy, is_numeric
from registry.protocol import IDENTITY
from registry.protocol.failures import (
    InvalidReply,
    OutcomeUnknown,
    ReplyTooLarge,
    Unreachable,
    UpstreamFailure,
)

Response = aiohttp.ClientResponse

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
MAX_REDIRECTS = 5
CONNECT_SECONDS = 10
# Node and uvicorn drop an idle socket after 5 s. A POST that races that close cannot be resent.
KEEP_ALIVE_SECONDS = 4

_REDIRECTS = (301, 302, 303, 307, 308)
_HEADERS_FOR_ANY_ORIGIN = ("accept", "content-type")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@cache
def _tls_context(cert_file: str | None) -> ssl.SSLContext:
    """OpenSSL reads SSL_CERT_FILE itself. Loading it takes long, so the context is kept."""
    return ssl.create_default_context()


def basic_credentials(url: URL) -> str:
    return b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Checks the very addresses that will be dialled, so a name cannot change in between."""

    def __init__(self, policy: AddressPolicy) -> None:
        super().__init__()
        self._policy = policy

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        allowed, refusals = [], []
        for result in await super().resolve(host, port, family):
            try:
                self._policy.check(host, result["host"], port)
                allowed.append(result)
            except Unreachable as refusal:
                refusals.append(refusal)
        if refusals and not allowed:
            raise refusals[0]
        return allowed


class Authorizer(Protocol):
    async def headers(self) -> Mapping[str, str]: ...

    async def renewed(self, sent: Mapping[str, str], challenge: str) -> Mapping[str, str]:
        """After a 401. Raises an UpstreamFailure if there is nothing else to try."""


class _Request:
    def __init__(self, send: Callable[[], Awaitable[Response]]) -> None:
        self._send = send

    async def __aenter__(self) -> Response:
        try:
            self._response = await self._send()
        except aiohttp.ClientError as error:
            raise _failure(error) from error
        return self._response

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        await self._response.__aexit__(kind, error, trace)
        if isinstance(error, aiohttp.ClientError):
            raise _failure(error) from error


class Http:
    """Belongs to the event loop that first uses it. The caller sets the time limit."""

    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy
        # Only what it allows is remembered.
        self._check = lru_cache(maxsize=1024)(policy.check)
        self._proxies = getproxies_environment()
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._authorizer: Authorizer | None = None

    def authorized_by(self, authorizer: Authorizer) -> Self:
        """It shares this one's connections."""
        authorized = copy.copy(self)
        authorized._authorizer = authorizer
        return authorized

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> AbstractAsyncContextManager[Response]:
        """Raises an UpstreamFailure for any network error, also while the body is read."""
        if trace := tracing.passed_on.get():
            headers = {**headers, **trace}
        if by := self._authorizer:
            return _Request(partial(self._authorize, by, method, URL(url), headers, body))
        return _Request(partial(self._follow, method, URL(url), CIMultiDict(headers), body))

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def _authorize(
        self, by: Authorizer, method: str, url: URL, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        sent = await by.headers()
        response = await self._follow(method, url, CIMultiDict({**headers, **sent}), body)
        # After a redirect that changed the method, the request itself may have run.
        if response.status != 401 or response.method != method:
            return response
        response.release()
        sent = await by.renewed(sent, response.headers.get("WWW-Authenticate", ""))
        return await self._follow(method, url, CIMultiDict({**headers, **sent}), body)

    async def _follow(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes | None
    ) -> Response:
        if url.user or url.password:
            headers.setdefault("Authorization", f"Basic {basic_credentials(url)}")
            url = url.with_user(None)
        for _ in range(MAX_REDIRECTS + 1):
            response = await self._send(method, url, headers, body)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                return response
            response.release()
            target = _redirect_target(url, response.headers["Location"])
            if (target.scheme, target.host, target.port) != (url.scheme, url.host, url.port):
                headers = CIMultiDict(
                    (name, headers[name]) for name in _HEADERS_FOR_ANY_ORIGIN if name in headers
                )
            # A 301 or 302 to another path may mean "done, see there": posting again could rerun it.
            same_resource = target.path.rstrip("/") == url.path.rstrip("/")
            if response.status == 303 or (response.status < 303 and not same_resource):
                method, body = "GET", None
            url = target
        raise Unreachable(f"it redirected more than {MAX_REDIRECTS} times")

    async def _send(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes | None
    ) -> Response:
        host, port = url.raw_host or "", url.port or 0
        proxy = self._proxies.get(url.scheme)
        if proxy and (host in _LOOPBACK_NAMES or proxy_bypass(f"{host}:{port}")):
            proxy = None
        if is_numeric(host):
            self._check(host, host, port)
        elif proxy:
            await self._check_before_proxy(host, port)
        return await self._session(proxied=bool(proxy)).request(
            method, url, headers=headers, data=body, proxy=proxy, allow_redirects=False
        )

    async def _check_before_proxy(self, host: str, port: int) -> None:
        # Behind a proxy, public names often do not resolve here. Those are the proxy's to judge.
        with suppress(socket.gaierror):
            for *_, address in await asyncio.get_running_loop().getaddrinfo(host, port):
                self._policy.check(host, str(address[0]), port)

    def _session(self, *, proxied: bool) -> aiohttp.ClientSession:
        if proxied not in self._sessions:
            connector = aiohttp.TCPConnector(
                resolver=None if proxied else _GuardedResolver(self._policy),
                ssl=_tls_context(os.environ.get("SSL_CERT_FILE")),
                limit=0,
                keepalive_timeout=KEEP_ALIVE_SECONDS,
            )
            self._sessions[proxied] = aiohttp.ClientSession(
                connector=connector,
                # One caller's cookie must not ride on another's request.
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                headers={"User-Agent": f"{IDENTITY['name']}/{IDENTITY['version']}"},
            )
        return self._sessions[proxied]


def unrestricted_http() -> Http:
    """A client for the command line and the edge, whose user chooses the servers."""
    return Http(AddressPolicy.parse("0.0.0.0/0,::/0"))


def _redirect_target(url: URL, location: str) -> URL:
    with suppress(ValueError):
        target = url.join(URL(location))
        if target.scheme in ("http", "https") and target.host and target.port:
            return target.with_user(None)
    raise InvalidReply("it redirected to something that is not an HTTP URL")


def _failure(error: aiohttp.ClientError) -> UpstreamFailure:
    match error:
        case aiohttp.ClientConnectorError():
            return _unreachable(error)
        case aiohttp.ConnectionTimeoutError():
            return Unreachable(f"it accepted no connection within {CONNECT_SECONDS} s", "connect")
        case aiohttp.ClientHttpProxyError():
            return Unreachable(f"the proxy answered HTTP {error.status}", "connect")
        case aiohttp.InvalidURL():
            return Unreachable("its URL is not valid", "address")
        case aiohttp.ClientResponseError():
            return InvalidReply("its reply is not valid HTTP")
    return OutcomeUnknown("the connection dropped before its answer was complete")


def _unreachable(error: aiohttp.ClientConnectorError) -> Unreachable:
    place = f"{error.host}:{error.port}"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return Unreachable(f"the name {error.host} could not be resolved", "address")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = f"the TLS certificate of {place} is not trusted ({error.certificate_error})"
        return Unreachable(cause, "TLS")
    if isinstance(error, aiohttp.ClientSSLError):
        return Unreachable(f"the TLS handshake with {place} failed ({error.os_error})", "TLS")
    reason = os.strerror(error.errno) if error.errno else str(error.os_error)
    return Unreachable(f"could not connect to {place} ({reason})", "connect")


async def read_body(response: Response) -> bytes:
    if (response.content_length or 0) > limits.UPSTREAM_BYTES:
        raise ReplyTooLarge
    chunks, size, content = [], 0, response.content
    while not content.at_eof():
        chunk = await content.readany()
        size += len(chunk)
        if size > limits.UPSTREAM_BYTES:
            raise ReplyTooLarge
        chunks.append(chunk)
    return b"".join(chunks)
