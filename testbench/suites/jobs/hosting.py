"""A gateway of a worker's own, so that a stored suite meets just what an agent would."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from gateway.callpath.factory import build_call_path
from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.records import CallRecord
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.app import McpEndpoint
from gateway.tool_search import DatabaseToolSearch
from registry.access.callers import Caller
from registry.catalog.catalogs import Target
from registry.credentials import portal_outbound
from registry.directory.published import Directory
from registry.lib import limits
from registry.protocol import RpcError
from registry.protocol.failures import UpstreamFailure
from registry.secrets.encryption import cipher
from testbench.raw_client.inside import InsideWire
from testbench.raw_client.servers import Server


@dataclass
class HeldDirectory:
    """The worker's thread replaces it, since the loop may not use the database."""

    current: Directory

    async def fresh(self) -> Directory:
        return self.current


class _WarmUp:
    """Starts a server's process before its first call, so that max_ms can leave the start out."""

    def __init__(self, upstreams: Upstreams) -> None:
        self.seconds = 0.0
        self._upstreams = upstreams
        self._warm: set[tuple[str, str | None]] = set()

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        bundle, peer = request.record.bundle, request.peer
        if bundle.spec.command and (bundle.id, peer.owner) not in self._warm:
            self._warm.add((bundle.id, peer.owner))
            started = time.monotonic()
            with suppress(RpcError, UpstreamFailure), self._upstreams.use(bundle) as upstream:
                await upstream.request("tools/list", {}, peer, None)
            self.seconds += time.monotonic() - started
        return await proceed(request)


@asynccontextmanager
async def hosted(
    directories: HeldDirectory, caller: Caller, target: Target, record: Callable[[CallRecord], None]
) -> AsyncIterator[Server]:
    outbound = portal_outbound()
    upstreams = Upstreams.through(outbound)
    tool_search = DatabaseToolSearch(learns=False)
    warm_up = _WarmUp(upstreams)
    path = build_call_path(upstreams, tool_search, record, observers=[warm_up])
    endpoint = McpEndpoint(directories, path, cipher("suites"))
    # Starting the run was the request that counted.
    wire = InsideWire(endpoint, target.path, "", replace(caller, rate_limit=None))
    try:
        # The bundle's own time-out comes first.
        yield Server(
            wire, seconds=limits.MAX_CALL_SECONDS + 5, time_starting=lambda: warm_up.seconds
        )
    finally:
        await endpoint.close()
        await upstreams.close()
        await tool_search.close()
        await outbound.http.close()
