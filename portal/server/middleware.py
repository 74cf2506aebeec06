"""The ASGI wrappers that every request passes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.endpoint.app import is_mcp_path
from gateway.endpoint.http import BODY, ClientGone, HttpExchange, HttpProblem

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})
# These are asked at a replica's own address.
PROBES = frozenset(f"/{name}{end}" for name in ("health", "ready", "metrics") for end in ("", "/"))

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9._-]+)(?::(\d{1,5}))?")


@lru_cache(maxsize=256)
def _host_and_port(authority: str, scheme: str) -> tuple[str, int] | None:
    if (match := _AUTHORITY.fullmatch(authority.lower())) is None:
        return None
    return match[1].strip("[]"), int(match[2] or (443 if scheme == "https" else 80))


class PublicAddress:
    """Serves under the public URL's path, and refuses any other Host or Origin."""

    def __init__(
        self,
        app: ASGIApp,
        public_url: str,
        *,
        is_local: bool,
        proxies: Sequence[IPv4Network | IPv6Network] = (),
    ) -> None:
        self._app = app
        self._proxies = proxies
        self._url = urlsplit(public_url)
        self._is_local = is_local
        host, self._port = _host_and_port(self._url.netloc, self._url.scheme) or ("", 0)
        self._hosts = {host} | (LOOPBACK_NAMES if is_local or host in LOOPBACK_NAMES else set())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        prefix, path = self._url.path, scope["path"]
        if prefix:
            # A proxy may strip the prefix or leave it on.
            path = path[len(prefix) :] or "/" if f"{path}/".startswith(f"{prefix}/") else path
            scope = {**scope, "root_path": prefix, "path": prefix + path}
        if self._url.scheme == "https":
            scope = {**scope, "scheme": "https" if scope["type"] == "http" else "wss"}
        if not is_mcp_path(path) and scope.get("client"):
            scope = {**scope, "client": self._client_of(scope)}
        refusal = None if path in PROBES else self._refusal(scope)
        if refusal is None:
            if self._hosts.isdisjoint(LOOPBACK_NAMES):
                # Links follow from it, and a proxy may have dropped or changed its port.
                others = [pair for pair in scope["headers"] if pair[0] != b"host"]
                scope = {**scope, "headers": [(b"host", self._url.netloc.encode()), *others]}
            await self._app(scope, receive, send)
        elif scope["type"] == "http":
            await HttpExchange(scope, receive, send).refuse(refusal)
        else:
            await send({"type": "websocket.close"})

    def _client_of(self, scope: Scope) -> tuple[str, int]:
        """The nearest hop that is no trusted proxy. It may have made up those before it."""
        stated = b",".join(value for name, value in scope["headers"] if name == b"x-forwarded-for")
        client, hops = scope["client"][0], stated.decode("latin-1").split(",")
        with suppress(ValueError):
            while hops and any(ip_address(client) in network for network in self._proxies):
                client = str(ip_address(hops.pop().strip()))
        return client, scope["client"][1]

    def _refusal(self, scope: Scope) -> HttpProblem | None:
        hosts = [value.decode("latin-1") for name, value in scope["headers"] if name == b"host"]
        host = _host_and_port(hosts[0], self._url.scheme) if len(hosts) == 1 else None
        if host is None or host[0] not in self._hosts:
            return HttpProblem(400, "This Host is not the portal's. PORTAL_PUBLIC_URL sets it.")
        # A local portal may be reached through a forwarded port.
        ports = {self._port, host[1]} if self._is_local else {self._port}
        for name, value in scope["headers"]:
            if name == b"origin" and not self._is_own(value.decode("latin-1"), ports):
                return HttpProblem(
                    403, "This Origin is not the portal's. PORTAL_PUBLIC_URL sets it."
                )
        return None

    def _is_own(self, origin: str, ports: set[int]) -> bool:
        scheme, _, authority = origin.partition("://")
        host, port = _host_and_port(authority, scheme) or ("", 0)
        return scheme == self._url.scheme and host in self._hosts and port in ports


class WholeBody:
    """Caps the body, and states its length: without that, DRF reads a chunked POST as empty."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = HttpExchange(scope, receive, send)
        try:
            body = await http.read_body()
        except HttpProblem as refusal:
            await http.refuse(refusal)
            return
        except ClientGone:
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        headers = [pair for pair in scope["headers"] if pair[0] != b"content-length"]
        headers.append((b"content-length", b"%d" % len(body)))
        await self._app({**scope, "headers": headers, BODY: body}, replay, send)
