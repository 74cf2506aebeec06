"""Giving an upstream a limited time to answer."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from registry.protocol.failures import TimedOut


@asynccontextmanager
async def time_limit(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout()`, but it raises TimedOut, which is an UpstreamFailure."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise TimedOut(seconds) from None
