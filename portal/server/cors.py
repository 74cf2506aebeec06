"""CORS, by which a client in a web page reaches the URLs that are meant for clients."""

from collections.abc import Collection

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.endpoint.app import is_mcp_path

# The consent page is not among them. A browser navigates to it, with the user's cookies.
_OAUTH_PREFIXES = ("/oauth/token/", "/oauth/revoke/", "/oauth/register/")
_EXPOSED_HEADERS = ("Mcp-Session-Id", "MCP-Protocol-Version", "WWW-Authenticate", "Retry-After")


def is_discovery_path(path: str) -> bool:
    return path.startswith(("/.well-known/", "/v0.1/"))


def is_client_path(path: str) -> bool:
    return is_mcp_path(path) or f"{path}/".startswith(_OAUTH_PREFIXES)


def open_to(origins: Collection[str], app: ASGIApp) -> ASGIApp:
    """Let pages on these origins call the app. It neither gets nor sets a cookie."""
    return CORSMiddleware(
        _WithoutCookies(app),
        allow_origins=origins,
        allow_methods=("GET", "POST", "PUT", "DELETE"),
        # A tool's schema can name headers of its own.
        allow_headers=("*",),
        allow_private_network=True,
        expose_headers=_EXPOSED_HEADERS,
    )


class _WithoutCookies:
    """Also drops the CORS headers of a view or another replica: browsers refuse a repeated one."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_filtered(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    (name.lower(), value)
                    for name, value in message["headers"]
                    if not name.lower().startswith((b"set-cookie", b"access-control-"))
                ]
            await send(message)

        headers = [(name, value) for name, value in scope["headers"] if name != b"cookie"]
        await self._app({**scope, "headers": headers}, receive, send_filtered)
