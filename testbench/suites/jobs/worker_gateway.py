"""A gateway inside the worker, so that a stored suite meets just what an agent would."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace

from gateway.callpath.factory import build_call_path
from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.callpath.upstreams import Upstreams
from gateway.endpoint.app import McpEndpoint
from gateway.policies.steps import policy_steps
from gateway.tool_search import DatabaseToolSearch
from registry.access.callers import Caller
from registry.catalog.catalogs import Target
from registry.credentials import portal_outbound
from registry.directory.published import Directory
from registry.lib import limits
from registry.outbound.http import Http
from registry.protocol import RpcError
from registry.protocol.failures import UpstreamFailure
from registry.secrets.encryption import cipher
from testbench.calls.calling import with_tasks
from testbench.raw_client.in_process import InProcessEndpoint
from testbench.raw_client.servers import ServerSpec

# Longer than any call may take, so that the bundle's own time-out comes first.
REPLY_SECONDS = limits.MAX_CALL_SECONDS + 5


@dataclass
class WorkerDirectory:
    """Holds the directory. The worker's thread replaces it, since the loop may not query."""

    current: Directory

    async def fresh(self) -> Directory:
        return self.current


@dataclass(frozen=True)
class WorkerGateway:
    server: ServerSpec
    # The call path behind that server.
    path: CallPath
    http: Http


class _WarmUp:
    """Starts a server's process before its first call, so that max_ms can leave the start out."""

    def __init__(self, upstreams: Upstreams) -> None:
        self.seconds = 0.0
        self._upstreams = upstreams
        self._warm: set[tuple[str, str | None]] = set()

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        bundle = request.record.bundle
        peer = request.peer
        if bundle.spec.command and (bundle.id, peer.owner) not in self._warm:
            self._warm.add((bundle.id, peer.owner))
            started = time.monotonic()
            with suppress(RpcError, UpstreamFailure), self._upstreams.use(bundle) as upstream:
                await upstream.request("tools/list", {}, peer, None)
            self.seconds += time.monotonic() - started
        return await proceed(request)


async def _accept_tasks(request: CallRequest, proceed: Handler) -> Reply:
    """Let a call become a task, as in the bench. Only a task outlasts its bundle's time-out."""
    request.peer = with_tasks(request.peer)
    return await proceed(request)


@asynccontextmanager
async def worker_gateway(
    directories: WorkerDirectory,
    caller: Caller,
    target: Target,
    record: Callable[[CallRecord], None],
) -> AsyncIterator[WorkerGateway]:
    outbound = portal_outbound()
    upstreams = Upstreams.through(outbound)
    tool_search = DatabaseToolSearch(learns=False)
    warm_up = _WarmUp(upstreams)
    path = build_call_path(
        upstreams,
        tool_search,
        record,
        policy_steps=policy_steps(outbound),
        outer_interceptors=[warm_up, _accept_tasks],
    )
    endpoint = McpEndpoint(directories, path, cipher("suites"))
    # Only the request that started the run counts against the caller's rate limit.
    in_process = InProcessEndpoint(endpoint, target.path, "", replace(caller, rate_limit=None))
    try:
        server = ServerSpec(
            in_process, seconds=REPLY_SECONDS, time_starting=lambda: warm_up.seconds
        )
        yield WorkerGateway(server, path, outbound.http)
    finally:
        await endpoint.close()
        await path.sandbox.close()
        await upstreams.close()
        await tool_search.close()
        await outbound.http.close()
