"""The bench of a portal process: what lives on its event loop, and the way there from a view."""

import asyncio
import contextvars
from collections.abc import Coroutine
from typing import Any, TypeVar

from django.http import HttpRequest

from gateway.callpath.path import CallPath
from gateway.service import Gateway
from registry.background import Background
from registry.catalog import Catalogs
from registry.lifecycle import release_connection
from testbench.connections import Connections
from testbench.runs import Runs

T = TypeVar("T")

# The member of the ASGI scope that holds the bench.
BENCH = "toolwharf.bench"
SWEEP_SECONDS = 5


class Bench:
    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.catalogs = Catalogs()
        self.runs = Runs()
        self.connections = Connections(
            gateway.outbound,
            lambda upstreams: CallPath(upstreams, gateway.recorder.add, gateway.path.finder),
        )
        self._background = Background()

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._background.start(self._sweep())

    async def close(self) -> None:
        await self._background.cancel()
        await self.runs.close()
        await self.connections.close_all()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """For a request thread: runs the work on the loop."""
        release_connection()
        # In the request's context, sync_to_async would queue up behind this very thread.
        empty = contextvars.Context()
        return empty.run(asyncio.run_coroutine_threadsafe, work, self._loop).result()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            await self.connections.close_abandoned()


def bench_of(request: HttpRequest) -> Bench:
    bench: Bench = request.scope[BENCH]  # type: ignore[attr-defined]
    return bench
