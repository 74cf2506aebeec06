"""Opening a bundle's source for one sync or one health check."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from registry.credentials import portal_outbound
from registry.protocol.failures import TimedOut
from registry.sources import open_source
from registry.sources.base import Source
from registry.sources.spec import BundleSpec


@asynccontextmanager
async def temporary_source(spec: BundleSpec, seconds: float) -> AsyncIterator[Source]:
    """Open a source for one block, which raises TimedOut if it takes longer than `seconds`."""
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
