"""The portal's one HTTP client.

Every request and every redirect passes the address guard, and credentials never follow a redirect
to another origin. A network error is raised as the UpstreamFailure that says whether the request
may have run. `redirects.py` decides which redirects are followed; any other is the response.
"""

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

from registry.lib import tracing
from registry.lib.addresses import LOOPBACK_HOSTS
from registry.outbound import redirects
from registry.outbound.api_keys import ApiKey
from registry.outbound.bodies import read_start
from registry.outbound.challenges import challenge_in, missing_scopes
from registry.outbound.cookies import SessionCookies
from registry.outbound.guard import AddressPolicy, is_numeric
from registry.outbound.network_errors import CONNECT_SECONDS, as_failure
from registry.protocol import IDENTITY
from registry.protocol.failures import (
    InvalidReply,
    NotAuthorized,
    OutcomeUnknown,
    Unreachable,
    UpstreamFailure,
    as_clause,
)

Response = aiohttp.ClientResponse

HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
MAX_REDIRECTS = 5
# How often one request may ask for more OAuth scopes. A server may name them one at a time.
MAX_STEP_UPS = 2
# Node and uvicorn drop an idle socket after 5 s. A POST that races that close cannot be resent.
KEEP_ALIVE_SECONDS = 4
# When a 401 or 403 means that the user must connect an account, the start of its body is kept.
# These bound how much is read, and for how long.
REFUSAL_BYTES = 128 * 1024
REFUSAL_SECONDS = 2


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
            raise as_failure(error) from error
        return self._response

    async def __aexit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        await self._response.__aexit__(kind, error, trace)
        if isinstance(error, aiohttp.ClientError):
            raise as_failure(error) from error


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
        """Send with the account's credentials. If they are refused, try again with new ones."""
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
        outgoing = redirects.Outgoing(method, url, headers, body, key)
        try:
            redirected = redirects.next_request(outgoing, response)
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
        if proxy and (host in LOOPBACK_HOSTS or proxy_bypass(f"{host}:{port}")):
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


async def _never_resend(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> Response:
    """Hide a dropped connection from aiohttp, which would send a PUT or a DELETE again."""
    try:
        return await send(request)
    except aiohttp.ClientError as error:
        raise as_failure(error) from error


async def _result_of_post(reading: Awaitable[Response]) -> Response:
    """Await the GET that a 303 asked for. Its failure must not say that the POST was not sent."""
    try:
        return await reading
    except (aiohttp.ClientError, UpstreamFailure) as error:
        failure = error if isinstance(error, UpstreamFailure) else as_failure(error)
        raise OutcomeUnknown(
            "it answered HTTP 303, so the request has probably run, "
            f"but its result could not be read ({as_clause(failure)})"
        ) from error
