"""ASGI middleware: the checks of Host and Origin, the sub-path, and the limit on a body's size."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address
from urllib.parse import urlsplit

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.endpoint.app import is_mcp_path
from gateway.endpoint.http import BODY, ClientGone, HttpExchange, HttpProblem
from portal.server import cors
from registry.events.refusals import log_refusal
from registry.lib.addresses import LOOPBACK_HOSTS

# These are asked at a replica's own address, so any Host may ask for them.
PROBES = frozenset({"/health", "/health/", "/ready", "/ready/", "/metrics", "/metrics/"})

_AUTHORITY = re.compile(r"(?P<host>\[[0-9a-f:.]+\]|[a-z0-9._-]+)(?::(?P<port>\d{1,5}))?")


@lru_cache(maxsize=256)
def _host_and_port(authority: str, scheme: str) -> tuple[str, int]:
    """Split HOST or HOST:PORT. The host is empty if the text is neither."""
    match = _AUTHORITY.fullmatch(authority.lower())
    if match is None:
        return "", 0
    default_port = 443 if scheme == "https" else 80
    return match["host"].strip("[]"), int(match["port"] or default_port)


def _header_values(scope: Scope, wanted: bytes) -> list[str]:
    return [value.decode("latin-1") for name, value in scope["headers"] if name == wanted]


def _headers_without(scope: Scope, unwanted: bytes) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in scope["headers"] if name != unwanted]


class PublicAddress:
    """Serves under the public URL's path, and refuses any other Host or Origin.

    Any web page may read the discovery documents, and those on `allowed_origins` may be clients.
    """

    def __init__(
        self,
        app: ASGIApp,
        public_url: str,
        *,
        is_local: bool,
        proxies: Sequence[IPv4Network | IPv6Network] = (),
        allowed_origins: Collection[str] = (),
        origins_setting: str = "PORTAL_ALLOWED_ORIGINS",
    ) -> None:
        self._app = app
        self._allowed_origins = allowed_origins
        self._origins_setting = origins_setting
        self._for_any_page = cors.open_to(["*"], app)
        self._for_allowed_pages = cors.open_to(allowed_origins, app)
        self._proxies = proxies
        self._url = urlsplit(public_url)
        self._is_local = is_local
        host, self._port = _host_and_port(self._url.netloc, self._url.scheme)
        self._hosts = {host}
        if is_local or host in LOOPBACK_HOSTS:
            self._hosts |= set(LOOPBACK_HOSTS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if prefix := self._url.path:
            # A proxy may strip the prefix or leave it on.
            if path == prefix or path.startswith(f"{prefix}/"):
                path = path.removeprefix(prefix) or "/"
            scope = {**scope, "root_path": prefix, "path": prefix + path}
        if self._url.scheme == "https":
            scope = {**scope, "scheme": "https" if scope["type"] == "http" else "wss"}
        if not is_mcp_path(path) and scope.get("client"):
            scope = {**scope, "client": self._client_of(scope)}
        try:
            app = self._app if path in PROBES else self._app_for(scope, path)
        except HttpProblem as refusal:
            if scope["type"] == "http":
                await HttpExchange(scope, receive, send).refuse(refusal)
            else:
                await send({"type": "websocket.close"})
        else:
            await app(self._with_public_host(scope), receive, send)

    def _with_public_host(self, scope: Scope) -> Scope:
        """Set Host to the public URL's. Links follow from it, and a proxy may change its port."""
        if not self._hosts.isdisjoint(LOOPBACK_HOSTS):
            return scope
        headers = [(b"host", self._url.netloc.encode()), *_headers_without(scope, b"host")]
        return {**scope, "headers": headers}

    def _client_of(self, scope: Scope) -> tuple[str, int]:
        """Find the nearest hop that is no trusted proxy. It may have made up those before it."""
        client = scope["client"][0]
        hops = ",".join(_header_values(scope, b"x-forwarded-for")).split(",")
        with suppress(ValueError):
            while hops and any(ip_address(client) in network for network in self._proxies):
                client = str(ip_address(hops.pop().strip()))
        return client, scope["client"][1]

    def _app_for(self, scope: Scope, path: str) -> ASGIApp:
        """Check Host and Origin, and choose who answers. Raises HttpProblem for a refusal."""
        host_headers = _header_values(scope, b"host")
        authority = host_headers[0] if len(host_headers) == 1 else ""
        host, port = _host_and_port(authority, self._url.scheme)
        if not host or host not in self._hosts:
            raise HttpProblem(400, "This Host is not the portal's. PORTAL_PUBLIC_URL sets it.")
        # A local portal may be reached through a forwarded port.
        ports = {self._port, port} if self._is_local else {self._port}
        for origin in _header_values(scope, b"origin"):
            if not self._is_own_origin(origin, ports):
                return self._app_for_foreign_page(scope, path, origin)
        return self._app

    def _app_for_foreign_page(self, scope: Scope, path: str, origin: str) -> ASGIApp:
        if cors.is_discovery_path(path):
            return self._for_any_page
        detail = "This Origin is not the portal's. PORTAL_PUBLIC_URL sets it."
        if not cors.is_client_path(path):
            raise HttpProblem(403, detail)
        if origin in self._allowed_origins:
            return self._for_allowed_pages
        # The browser hides the answer from the page, so only the log can tell the cause.
        cause = f"its origin {origin[:200]!r} is not in {self._origins_setting}"
        address = self._client_of(scope)[0] if scope.get("client") else ""
        log_refusal("the check of origins", f"A web page was refused: {cause}.", address)
        raise HttpProblem(403, f"{detail} {self._origins_setting} lets other web pages in.")

    def _is_own_origin(self, origin: str, ports: set[int]) -> bool:
        scheme, _, authority = origin.partition("://")
        host, port = _host_and_port(authority, scheme)
        return scheme == self._url.scheme and host in self._hosts and port in ports


class WholeBody:
    """Reads the body, up to the limit, and sets Content-Length.

    Without that header, DRF reads a chunked POST as empty.
    """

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

        headers = _headers_without(scope, b"content-length")
        headers.append((b"content-length", b"%d" % len(body)))
        await self._app({**scope, "headers": headers, BODY: body}, replay, send)
