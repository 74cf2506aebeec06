"""The portal's one HTTP client.

Every request and every redirect passes the address guard, and credentials never follow a redirect
to another origin. A network error is raised as the UpstreamFailure that says whether the request
may have run. `redirects.py` decides which redirects are followed; any other is the response.
"""

import asyncio
import copy
import io
import os
import re
import socket
import ssl
from base64 import b64encode
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, Protocol, Self
from urllib.request import getproxies_environment, proxy_bypass

import aiohttp
from aiohttp.abc import ResolveResult
from multidict import CIMultiDict
from yarl import URL

from registry.lib import limits, tracing
from registry.outbound import redirects
from registry.outbound.api_keys import ApiKey
from registry.outbound.challenges import challenge_in, missing_scopes
from registry.outbound.cookies import SessionCookies
from registry.outbound.guard import AddressPolicy, is_numeric
from registry.protocol import IDENTITY
from registry.protocol.failures import (
    InvalidReply,
    NotAuthorized,
    OutcomeUnknown,
    ReplyTooLarge,
    Unreachable,
    UpstreamFailure,
    as_clause,
)

Response = aiohttp.ClientResponse

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
MAX_REDIRECTS = 5
# For one request. A server may name the scopes that it misses one at a time.
MAX_STEP_UPS = 2
# A host that drops packets should fail as unreachable, well before the call times out.
CONNECT_SECONDS = 10
# Node and uvicorn drop an idle socket after 5 s. A POST that races that close cannot be resent.
KEEP_ALIVE_SECONDS = 4
# Of a 401 or 403 that ends in advice to connect, so much is read, for at most so long.
REFUSAL_BYTES = 128 * 1024
REFUSAL_SECONDS = 2

_HEADERS_FOR_ANY_ORIGIN = ("accept", "content-type")
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


@cache
def _tls_context(cert_file: str | None) -> ssl.SSLContext:
    """Load the trusted certificates, which is slow, once for each value of SSL_CERT_FILE.

    The argument is only the cache's key: OpenSSL reads the variable itself.
    """
    return ssl.create_default_context()


def basic_credentials(url: URL) -> str:
    """Encode the URL's user and password for Basic authentication."""
    return b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()


class _GuardedResolver(aiohttp.ThreadedResolver):
    """Checks the addresses that aiohttp then connects to, so DNS cannot change in between."""

    def __init__(self, policy: AddressPolicy) -> None:
        super().__init__()
        self._policy = policy

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        allowed = []
        refusals = []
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
    """Supplies the credentials of one account at an upstream."""

    @property
    def api_key(self) -> str:
        """The key in the headers that it gave last, or "" if they hold none."""

    async def headers(self) -> Mapping[str, str]: ...

    async def renewed(self, sent: Mapping[str, str], challenge: str) -> Mapping[str, str]:
        """Get new headers after a 401. Raises an UpstreamFailure if there are none to try."""

    async def stepped_up(self, sent: Mapping[str, str], scopes: list[str]) -> Mapping[str, str]:
        """Get headers that have the missing scopes, or else raise MissingScope."""

    async def note_accepted(self) -> None:
        """Learn that the upstream has answered a call that was made with this account."""


class _Request:
    """The context of one request. It turns aiohttp's errors into UpstreamFailures."""

    def __init__(self, send: Callable[[], Awaitable[Response]]) -> None:
        self._send = send

    async def __aenter__(self) -> Response:
        try:
            self._response = await self._send()
        except aiohttp.ClientError as error:
            raise _as_failure(error) from error
        return self._response

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        await self._response.__aexit__(kind, error, trace)
        if isinstance(error, aiohttp.ClientError):
            raise _as_failure(error) from error


class Http:
    """A pool of connections, which `async with` or `close()` closes.

    It belongs to the event loop that first uses it. The caller sets the time limit of a request.
    """

    def __init__(self, policy: AddressPolicy) -> None:
        self._policy = policy
        # A refusal is an exception, so only allowed addresses are cached.
        self._check = lru_cache(maxsize=1024)(policy.check)
        self._proxies = getproxies_environment()
        self._cookies: SessionCookies | None = None
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._authorizer: Authorizer | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    def authorized_by(self, authorizer: Authorizer) -> Self:
        """Make a client that adds an account's credentials, and shares this one's connections."""
        authorized = copy.copy(self)
        authorized._authorizer = authorizer
        return authorized

    def without_account(self) -> Self:
        """Make a client that adds no credentials, and shares this one's connections."""
        plain = copy.copy(self)
        plain._authorizer = None
        return plain

    def request(
        self,
        method: str,
        url: str | URL,
        headers: Mapping[str, str],
        body: bytes | None = None,
        key: ApiKey | None = None,
    ) -> AbstractAsyncContextManager[Response]:
        """Send a request. Any network error, also in the body, raises an UpstreamFailure.

        A string's percent-encoding is normalized. `URL(text, encoded=True)` is sent as it is.
        If the account has a key of its own, that goes in the place of `key`.
        """
        if trace := tracing.passed_on.get():
            headers = {**headers, **trace}
        if authorizer := self._authorizer:
            return _Request(
                partial(self._send_authorized, authorizer, method, URL(url), headers, body, key)
            )
        return _Request(partial(self._send, method, URL(url), CIMultiDict(headers), body, key))

    def with_cookies_of(self, url: str) -> Self:
        """Make a client that returns the cookies which this URL's origin sets, starting with none.

        It is for one session, and shares this one's connections and account.
        """
        client = copy.copy(self)
        client._cookies = SessionCookies(url)
        return client

    async def close(self) -> None:
        while self._sessions:
            _, session = self._sessions.popitem()
            await session.close()

    async def _send_authorized(
        self,
        authorizer: Authorizer,
        method: str,
        url: URL,
        headers: Mapping[str, str],
        body: bytes | None,
        key: ApiKey | None,
    ) -> Response:
        """Send with the account's credentials, and again if it can replace those it was refused."""
        sent = await authorizer.headers()
        is_renewed = False
        step_ups = 0
        while True:
            if key and authorizer.api_key:
                key = key._replace(value=authorizer.api_key)
                response = await self._send(method, url, CIMultiDict(headers), body, key)
                if key.place is None:
                    # A refusal says nothing about a key that was not sent.
                    return response
            else:
                all_headers = CIMultiDict({**headers, **sent})
                response = await self._send(method, url, all_headers, body, key)
            # After a redirect that changed the method, the request itself may have run.
            if response.status not in (401, 403) or response.method != method:
                return response
            # Another origin was not sent the token, so it has no say in it.
            if not redirects.is_same_origin(response.url, url):
                return response
            scopes = missing_scopes(response)
            if scopes is not None and step_ups < MAX_STEP_UPS:
                replacing = authorizer.stepped_up(sent, scopes)
                step_ups += 1
            elif response.status == 401 and not is_renewed:
                replacing = authorizer.renewed(sent, challenge_in(response))
                is_renewed = True
            else:
                return response
            try:
                sent = await replacing
            except NotAuthorized as failure:
                with suppress(TimeoutError):
                    async with asyncio.timeout(REFUSAL_SECONDS):
                        failure.refusal = (response, await read_start(response, REFUSAL_BYTES))
                raise
            finally:
                response.release()

    async def _send(
        self,
        method: str,
        url: URL,
        headers: CIMultiDict[str],
        body: bytes | None,
        key: ApiKey | None,
        redirects_left: int = MAX_REDIRECTS,
    ) -> Response:
        """Send the request, and follow its redirects."""
        if url.user or url.password:
            headers.setdefault("Authorization", f"Basic {basic_credentials(url)}")
            url = url.with_user(None)
        if key:
            url, headers = key.added_to(url, headers)
        response = await self._send_once(method, url, headers, body)
        if response.status not in redirects.STATUSES or "Location" not in response.headers:
            return response
        try:
            redirected = _redirected(_Outgoing(method, url, headers, body, key), response)
        except InvalidReply:
            if method in redirects.READ_METHODS:
                response.release()
                raise
            # The write may have run, so its own response says more.
            redirected = None
        if redirected is None:
            return response
        response.release()
        if not redirects_left:
            raise Unreachable(f"it redirected more than {MAX_REDIRECTS} times")
        following = self._send(*redirected, redirects_left - 1)
        if method == "POST" and redirected.method == "GET":
            return await _result_of_post(following)
        return await following

    async def _send_once(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes | None
    ) -> Response:
        host = url.raw_host or ""
        port = url.port or 0
        proxy = self._proxies.get(url.scheme)
        if proxy and (host in _LOOPBACK_NAMES or proxy_bypass(f"{host}:{port}")):
            proxy = None
        if is_numeric(host):
            self._check(host, host, port)
        elif proxy:
            await self._check_before_proxy(host, port)
        if self._cookies:
            headers = self._cookies.added_to(headers, url)
        response = await self._session(proxied=bool(proxy)).request(
            method,
            url,
            headers=headers,
            data=body,
            # aiohttp would call a missing body binary, and strict servers answer that with 415.
            skip_auto_headers=("Content-Type",) if body is None else None,
            proxy=proxy,
            allow_redirects=False,
            middlewares=(_never_resend,) if method in ("PUT", "DELETE") else None,
        )
        if self._cookies:
            self._cookies.take_from(response)
        return response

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
                # One caller's cookie must not be sent with another's request.
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
                headers={"User-Agent": f"{IDENTITY['name']}/{IDENTITY['version']}"},
            )
        return self._sessions[proxied]


# For the command line and the edge, whose user chooses the servers.
UNRESTRICTED = AddressPolicy.parse("0.0.0.0/0,::/0")


def unrestricted_http() -> Http:
    return Http(UNRESTRICTED)


class _Outgoing(NamedTuple):
    method: str
    url: URL
    headers: CIMultiDict[str]
    body: bytes | None
    key: ApiKey | None


def _redirected(sent: _Outgoing, response: Response) -> _Outgoing | None:
    """Make the request that follows a redirect. Returns None if it may not be followed."""
    _, url, headers, body, key = sent
    target = redirects.target_of(url, response.headers["Location"])
    # With the key in both URLs, it makes no difference whether the Location repeats it.
    compared = key.added_to(target, headers)[0] if key else target
    content_type = headers.get("content-type", "") if body else ""
    method = redirects.next_method(sent.method, response.status, url, compared, content_type)
    if method is None:
        return None
    if not redirects.is_same_origin(url, target):
        headers = CIMultiDict(
            (name, headers[name]) for name in _HEADERS_FOR_ANY_ORIGIN if name in headers
        )
        if key:
            target, key = key.removed_from(target), None
    if response.status == 303:
        body = None
        headers.popall("content-type", None)
    return _Outgoing(method, target, headers, body, key)


async def _never_resend(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> Response:
    """Hide a dropped connection from aiohttp, which would send a PUT or a DELETE again."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise _as_failure(error) from error


async def _result_of_post(reading: Awaitable[Response]) -> Response:
    """Await the GET that a 303 asked for. Its failure must not say that the POST was not sent."""
    try:
        return await reading
    except (aiohttp.ClientError, UpstreamFailure) as error:
        failure = error if isinstance(error, UpstreamFailure) else _as_failure(error)
        raise OutcomeUnknown(
            "it answered HTTP 303, so the request has probably run, "
            f"but its result could not be read ({as_clause(failure)})"
        ) from error


def _as_failure(error: aiohttp.ClientError) -> UpstreamFailure:
    match error:
        case aiohttp.ClientConnectorError():
            return _as_unreachable(error)
        case aiohttp.ConnectionTimeoutError():
            return Unreachable(f"it accepted no connection within {CONNECT_SECONDS} s", "connect")
        case aiohttp.ClientHttpProxyError():
            return Unreachable(f"the proxy answered HTTP {error.status}", "connect")
        case aiohttp.InvalidURL():
            return Unreachable("its URL is not valid", "address")
        case aiohttp.ClientResponseError():
            return InvalidReply("its reply is not valid HTTP")
    return OutcomeUnknown("the connection dropped before its answer was complete")


def _as_unreachable(error: aiohttp.ClientConnectorError) -> Unreachable:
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


class BodyReader(Protocol):
    """The part of aiohttp's StreamReader with which a body is read."""

    def at_eof(self) -> bool: ...

    async def readany(self) -> bytes: ...

    def iter_any(self) -> AsyncIterable[bytes]: ...


async def read_body(response: Response) -> bytes:
    """Read a whole body. Raises ReplyTooLarge, without reading if Content-Length shows it."""
    # These state the length of a body that they do not have.
    has_body = response.method != "HEAD" and response.status != 304
    if has_body and (response.content_length or 0) > limits.UPSTREAM_BYTES:
        raise ReplyTooLarge
    return await read_to_end(response.content)


async def read_start(response: Response, size: int) -> bytes:
    """Read up to so much of an error's body. If it breaks off, the status still stands."""
    body = bytearray()
    with suppress(aiohttp.ClientError):
        while len(body) < size and not response.content.at_eof():
            body += await response.content.readany()
    return bytes(body[:size])


async def read_to_end(content: BodyReader) -> bytes:
    """Read what is left of a body. Raises ReplyTooLarge when it passes the size limit."""
    # It grows in place, and gives its bytes without a copy.
    body = io.BytesIO()
    while not content.at_eof():
        body.write(await content.readany())
        if body.tell() > limits.UPSTREAM_BYTES:
            raise ReplyTooLarge
    return body.getvalue()
