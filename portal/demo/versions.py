"""A sample server with several versions, so that a user can try change control."""

from collections.abc import Mapping

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

PATH = "/version/"


class Versions:
    """Serves the first version, until `PUT /version/NAME` chooses another.

    That needs no key. The server is on loopback, and no foreign web page may send it a PUT.
    """

    def __init__(self, apps: Mapping[str, ASGIApp]) -> None:
        self._apps = apps
        self._current = next(iter(apps.values()))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "PUT" or not scope["path"].startswith(PATH):
            await self._current(scope, receive, send)
            return
        name = scope["path"].removeprefix(PATH)
        if name in self._apps:
            self._current = self._apps[name]
            response = PlainTextResponse(f"The sample server now runs version {name}.\n")
        else:
            response = PlainTextResponse(f"The versions are {' and '.join(self._apps)}.\n", 404)
        await response(scope, receive, send)
