"""A gateway of a worker's own, so that a stored suite meets just what an agent would."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.app import McpEndpoint
from gateway.tool_search import DatabaseToolSearch
from registry.access.callers import Caller
from registry.catalog.catalogs import Catalog, Target
from registry.credentials import portal_outbound
from registry.directory.published import Directory
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError
from registry.protocol.failures import UpstreamFailure
from registry.secrets.encryption import cipher
from registry.sources import open_source
from registry.sources.base import Item, Peer
from testbench.raw_client.inside import InsideWire
from testbench.raw_client.servers import Server


@dataclass
class HeldDirectory:
    """The worker's thread replaces it, since the loop may not use the database."""

    current: Directory

    async def fresh(self) -> Directory:
        return self.current


class _WarmingPath(CallPath):
    """Starts a server's process before its first call, so that max_ms can leave the start out."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.seconds = 0.0
        self._warm: set[tuple[str, str | None]] = set()

    async def _run(
        self, catalog: Catalog, call: CallRecord, params: JsonObject, peer: Peer, item: Item | None
    ) -> None:
        if call.bundle.spec.command and (call.bundle.id, peer.owner) not in self._warm:
            self._warm.add((call.bundle.id, peer.owner))
            started = time.monotonic()
            with suppress(RpcError, UpstreamFailure), self.upstreams.use(call.bundle) as upstream:
                await upstream.request("tools/list", {}, peer, None)
            self.seconds += time.monotonic() - started
        await super()._run(catalog, call, params, peer, item)


@asynccontextmanager
async def hosted(
    directories: HeldDirectory, caller: Caller, target: Target, record: Callable[[CallRecord], None]
) -> AsyncIterator[Server]:
    outbound = portal_outbound()
    upstreams = Upstreams(lambda spec, observer: open_source(spec, outbound, observer))
    tool_search = DatabaseToolSearch(learns=False)
    path = _WarmingPath(upstreams, record, tool_search)
    endpoint = McpEndpoint(directories, path, cipher("suites"))
    # Starting the run was the request that counted.
    wire = InsideWire(endpoint, target.path, "", replace(caller, rate_limit=None))
    try:
        # The bundle's own time-out comes first.
        yield Server(wire, seconds=limits.MAX_CALL_SECONDS + 5, time_starting=lambda: path.seconds)
    finally:
        await endpoint.close()
        await upstreams.close()
        await tool_search.close()
        await outbound.http.close()
