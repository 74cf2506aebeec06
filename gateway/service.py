"""The gateway of a portal process: the endpoint, wired to the database."""

import asyncio

from gateway.alerts import database_alerts
from gateway.callpath.path import CallPath
from gateway.callpath.rights import Rights
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.app import McpEndpoint
from gateway.finder import ToolFinder
from gateway.recorder import Recorder
from gateway.system_resources import system_resources
from registry.background import Background
from registry.callers import Caller
from registry.credentials import portal_outbound
from registry.encryption import cipher
from registry.live import LiveDirectory
from registry.sources import open_source

FLUSH_AT_EXIT_SECONDS = 10


class Gateway:
    """Belongs to the event loop that starts it."""

    def __init__(self, live: LiveDirectory) -> None:
        self._live = live
        self.recorder = Recorder()
        self._background = Background()
        self.outbound = portal_outbound()
        self.upstreams = Upstreams(
            lambda spec, observer: open_source(spec, self.outbound, observer),
            database_alerts(self._background),
        )
        self._finder = ToolFinder()
        self.path = CallPath(self.upstreams, self.recorder.add, self._finder)
        self.path.system_resources = system_resources(self)
        self.path.rights = Rights(self._caller_now)
        self.endpoint = McpEndpoint(live, self.path, cipher("request state"), offers_oauth=True)

    def start(self) -> None:
        loop = asyncio.get_running_loop()
        self._live.listen(lambda: loop.is_closed() or loop.call_soon_threadsafe(self._follow))
        self.recorder.start()
        self.endpoint.start()

    async def close(self) -> None:
        await self.endpoint.close()
        await self.upstreams.close()
        await self._background.cancel()
        await self._finder.close()
        await self.outbound.http.close()
        await asyncio.to_thread(self.recorder.stop, FLUSH_AT_EXIT_SECONDS)

    def _follow(self) -> None:
        self.upstreams.follow(self._live.current)
        self.endpoint.review()

    def _caller_now(self, caller: Caller) -> Caller | None:
        return caller if caller.is_anonymous else self._live.current.caller_named(caller.id)
