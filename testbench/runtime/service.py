"""The bench of a portal process: what lives on its event loop, and the way there from a view."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

from django.http import HttpRequest

from gateway.callpath.factory import build_call_path
from gateway.service import Gateway
from registry.access.callers import Caller
from registry.access.decisions import Access, has_scope
from registry.catalog.catalogs import Catalogs
from registry.directory.live import live
from registry.lib.background import BackgroundTasks, every, run_on_loop
from registry.lib.lifecycle import release_connection
from testbench.runtime.connections import Connections
from testbench.runtime.runs import Runs

T = TypeVar("T")

# The member of the ASGI scope that holds the bench.
BENCH = "toolwharf.bench"
SWEEP_SECONDS = 5
REVIEW_SECONDS = 0.5


class Bench:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.catalogs = Catalogs()
        self.runs = Runs()
        self.connections = Connections(
            gateway.outbound,
            lambda upstreams: build_call_path(
                upstreams, gateway.path.tool_search, gateway.path.record
            ),
        )
        self._background = BackgroundTasks()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._directory = live.current
        self._background.start(every(SWEEP_SECONDS, self.connections.close_abandoned))
        self._background.start(every(REVIEW_SECONDS, self._follow_rights))

    async def close(self) -> None:
        await self._background.cancel()
        await self.runs.close()
        await self.connections.close_all()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """For a request thread: runs the work on the loop."""
        release_connection()
        return run_on_loop(self._loop, work)

    async def _follow_rights(self) -> None:
        """Whoever loses a right loses their runs and connections, which may depend on it."""
        before, self._directory = self._directory, live.current
        if self._directory is before:
            return
        for owner in self.runs.busy_owners:
            if (was := before.caller_named(owner)) and not _keeps_rights(was):
                self.runs.cancel_those_of(owner)
        await self.connections.close_unless(_keeps_roles)


def _keeps_roles(was: Caller) -> bool:
    if (now := live.current.caller_named(was.id)) is None:
        return False
    access = Access(now, live.current)
    teams = Access(was, live.current).team_ids("tester")
    return now.is_admin or (
        not was.is_admin and all(access.has_role(t, "tester") for t in teams) and bool(teams)
    )


def _keeps_rights(was: Caller) -> bool:
    now = live.current.caller_named(was.id)
    return bool(now and _keeps_roles(was) and all(has_scope(now, scope) for scope in was.scopes))


def bench_of(request: HttpRequest) -> Bench:
    bench: Bench = request.scope[BENCH]  # type: ignore[attr-defined]
    return bench
