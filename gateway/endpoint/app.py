"""Which URL, which caller, which era."""

import asyncio
import re

from starlette.types import Receive, Scope, Send

from gateway.callpath.path import CallPath
from gateway.endpoint.http import EVENT_STREAM, JSON, ClientGone, HttpExchange, Refusal
from gateway.endpoint.legacy import LegacyEra
from gateway.endpoint.messages import Rejection, parse_body, read_message
from gateway.endpoint.modern import ModernEra, is_modern
from gateway.endpoint.visitors import Directories, Door
from registry import jsontext
from registry.background import Background
from registry.catalog import Target

_URL = re.compile(r"/mcp(?:/bundles/(?P<bundle>[^/]+)|/(?P<route>[^/]+))?/?")
SWEEP_SECONDS = 60


def target_of(path: str) -> Target | None:
    if (match := _URL.fullmatch(path)) is None:
        return None
    if match["bundle"]:
        return Target("bundle", match["bundle"])
    return Target("route", match["route"]) if match["route"] else Target()


class McpEndpoint:
    def __init__(self, directories: Directories, path: CallPath) -> None:
        self._door = Door(directories)
        self._legacy = LegacyEra(path)
        self._modern = ModernEra(path)
        self._background = Background()

    def start(self) -> None:
        self._background.start(self._sweep())

    async def close(self) -> None:
        await self._background.cancel()
        await self._legacy.work.cancel()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = HttpExchange(scope, receive, send)
        try:
            await self._serve(http)
        except Refusal as refusal:
            await http.refuse(refusal)
        except Rejection as rejection:
            await http.respond(rejection.status, jsontext.encode(rejection.reply))
        except ClientGone:
            pass

    async def _serve(self, http: HttpExchange) -> None:
        if (target := target_of(http.path)) is None:
            raise Refusal(404, "There is no MCP endpoint at this URL.")
        visitor, catalog = await self._door.admit(http, target)
        if http.query.get("meta", "false").lower() not in ("true", "false"):
            raise Refusal(400, "The query parameter meta must be true or false.")
        if http.method == "DELETE":
            await self._legacy.delete(http, catalog)
            return
        if http.method != "POST":
            raise Refusal(405, "Send MCP messages by POST.", {"allow": "POST, DELETE"})
        _check_media_types(http)
        message = read_message(parse_body(await http.read_body()))
        if is_modern(http, message):
            await self._modern.serve(http, catalog, message)
        else:
            await self._legacy.serve(http, visitor, catalog, message)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self._legacy.sessions.end_idle()


def _check_media_types(http: HttpExchange) -> None:
    if not http.accepts(JSON) and not http.accepts(EVENT_STREAM):
        raise Refusal(406, f"Accept must allow {JSON} or {EVENT_STREAM}.")
    if http.headers.get("content-type", JSON).partition(";")[0].strip().lower() != JSON:
        raise Refusal(415, f"Send the message with Content-Type: {JSON}.")
