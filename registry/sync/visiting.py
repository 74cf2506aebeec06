"""Reaching an upstream from a worker thread."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from django.conf import settings

from registry import limits
from registry.failures import TimedOut
from registry.lifecycle import release_connection, stopping
from registry.outbound import Outbound
from registry.outbound.http import Http
from registry.sources import open_source
from registry.sources.base import Source
from registry.sources.spec import BundleSpec

T = TypeVar("T")

STEP_SECONDS = 0.1
HEARTBEAT_SECONDS = 1


class Interrupted(Exception):
    """The process is stopping, or the visit is no longer wanted."""


def visit(
    spec: BundleSpec,
    work: Callable[[Source], Awaitable[T]],
    is_wanted: Callable[[], bool] = lambda: True,
) -> T:
    """The loop runs in steps, so that is_wanted() can use the database between them."""
    release_connection()
    with asyncio.Runner() as runner:
        task = runner.get_loop().create_task(_visit(spec, work))
        next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        while runner.run(asyncio.wait([task], timeout=STEP_SECONDS))[1]:
            if stopping.is_set():
                raise Interrupted
            if time.monotonic() >= next_heartbeat:
                if not is_wanted():
                    raise Interrupted
                release_connection()
                next_heartbeat = time.monotonic() + HEARTBEAT_SECONDS
        return task.result()


async def _visit(spec: BundleSpec, work: Callable[[Source], Awaitable[T]]) -> T:
    http = Http(settings.ADDRESS_POLICY)
    source = open_source(spec, Outbound(http, settings.STDIO_POLICY))
    try:
        async with asyncio.timeout(limits.LONGEST_CALL_SECONDS):
            return await work(source)
    except TimeoutError:
        raise TimedOut(limits.LONGEST_CALL_SECONDS) from None
    finally:
        await source.close()
        await http.close()
