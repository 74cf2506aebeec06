"""Reaching upstreams from a worker thread."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from registry.credentials import portal_outbound
from registry.lib.lifecycle import release_connection, stopping
from registry.protocol.failures import TimedOut
from registry.sources import open_source
from registry.sources.base import Source
from registry.sources.spec import BundleSpec

T = TypeVar("T")

STEP_SECONDS = 0.1
HEARTBEAT_SECONDS = 1


class Interrupted(Exception):
    """The process is stopping, or the work is no longer wanted."""


def run_async(work: Coroutine[Any, Any, T], is_wanted: Callable[[], bool] = lambda: True) -> T:
    """The loop pauses between steps, so that is_wanted() can use the database."""
    release_connection()
    with asyncio.Runner() as runner:
        task = runner.get_loop().create_task(work)
        next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        try:
            while runner.run(asyncio.wait([task], timeout=STEP_SECONDS))[1]:
                if stopping.is_set():
                    raise Interrupted
                if time.monotonic() >= next_heartbeat:
                    if not is_wanted():
                        raise Interrupted
                    release_connection()
                    next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        finally:
            if task.cancel():
                runner.run(asyncio.wait([task]))
        return task.result()


@asynccontextmanager
async def temporary_source(spec: BundleSpec, seconds: float) -> AsyncIterator[Source]:
    outbound = portal_outbound()
    source = open_source(spec, outbound)
    try:
        async with asyncio.timeout(seconds):
            yield source
    except TimeoutError:
        raise TimedOut(seconds) from None
    finally:
        await source.close()
        await outbound.http.close()
