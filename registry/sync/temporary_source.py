"""Opening a bundle's source for one sync or one health check."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from registry.credentials import portal_outbound
from registry.sources import open_source
from registry.sources.base import Source
from registry.sources.spec import BundleSpec
from registry.sources.time_limits import time_limit


@asynccontextmanager
async def temporary_source(spec: BundleSpec, seconds: float) -> AsyncIterator[Source]:
    """Open a source for one block, which raises TimedOut if it takes longer than `seconds`."""
    outbound = portal_outbound()
    source = open_source(spec, outbound)
    try:
        async with time_limit(seconds):
            yield source
    finally:
        await source.close()
        await outbound.http.close()
