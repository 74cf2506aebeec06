"""The Test Bench of one portal process: its runs and connections, and how a view reaches them."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from django.http import HttpRequest
from starlette.types import Scope

from gateway.callpath.factory import build_call_path
from gateway.callpath.path import CallPath
from gateway.callpath.upstreams import Upstreams
from gateway.service import Gateway
from registry.access.callers import Caller
from registry.access.decisions import Access, has_scope
from registry.directory.live import live
from registry.lib.background import BackgroundTasks, every, run_on_loop
from registry.lib.lifecycle import release_connection
from testbench.runtime.connections import Connections
from testbench.runtime.runs import Runs

T = TypeVar("T")

# The member of the ASGI scope that holds the bench.
BENCH = "toolwharf.bench"
# How often abandoned connections are looked for. A few seconds more or less do not matter.
SWEEP_SECONDS = 5
# How often users' rights are checked again, which is as often as the directory can change.
REVIEW_SECONDS = 0.5


class Bench:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.catalogs = gateway.endpoint.catalogs
        self.runs = Runs()
        self.connections = Connections(gateway.outbound, self._build_connection_path)
        self._background = BackgroundTasks()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._directory = live.current
        self._background.start(every(SWEEP_SECONDS, self.connections.close_abandoned))
        self._background.start(every(REVIEW_SECONDS, self._enforce_lost_rights))

    async def close(self) -> None:
        await self._background.cancel()
        await self.runs.close()
        await self.connections.close_all()

    def run_on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Run the work on the event loop, while this request thread waits without the database."""
        release_connection()
        return run_on_loop(self._loop, work)

    def _build_connection_path(self, upstreams: Upstreams) -> CallPath:
        shared = self.gateway.path
        return build_call_path(upstreams, shared.tool_search, shared.record, sandbox=shared.sandbox)

    async def _enforce_lost_rights(self) -> None:
        """End the runs and connections of whoever has lost a right, which they may depend on."""
        previous = self._directory
        self._directory = live.current
        if self._directory is previous:
            return
        for owner in self.runs.busy_owners:
            earlier = previous.caller_named(owner)
            if earlier and not _keeps_roles_and_scopes(earlier):
                self.runs.cancel_all_of(owner)
        await self.connections.close_unless(_keeps_roles)


def _keeps_roles(earlier: Caller) -> bool:
    """Whether the caller is an admin now, or still a tester in each team where it was one."""
    current = live.current.caller_named(earlier.id)
    if current is None:
        return False
    if current.is_admin:
        return True
    if earlier.is_admin:
        return False
    access = Access(current, live.current)
    team_ids = Access(earlier, live.current).team_ids("tester")
    return bool(team_ids) and all(access.has_role(team_id, "tester") for team_id in team_ids)


def _keeps_roles_and_scopes(earlier: Caller) -> bool:
    current = live.current.caller_named(earlier.id)
    if current is None or not _keeps_roles(earlier):
        return False
    return all(has_scope(current, scope) for scope in earlier.scopes)


def asgi_scope_of(request: HttpRequest) -> Scope:
    """Return the scope of Django's ASGIRequest. The API's Request passes the look-up on to it."""
    scope: Scope = request.scope  # type: ignore[attr-defined]
    return scope


def bench_of(request: HttpRequest) -> Bench:
    bench: Bench = asgi_scope_of(request)[BENCH]
    return bench
