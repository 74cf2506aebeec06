"""Noticing that a Streamable HTTP server has gone. It has no process or stream whose end tells."""

import asyncio
from contextlib import suppress

from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import RpcError
from registry.protocol.failures import HttpRefusal, Unreachable, UpstreamFailure
from registry.sources.base import Item, Peer
from registry.sources.mcp.single_connection import SingleConnectionSource
from registry.sources.spec import BundleSpec

# A tab says "Connected" for at most this long after its server has gone.
PROBE_EVERY_SECONDS = 10
# A server that is slower may only be busy with a call, so that does not count against it.
PROBE_SECONDS = 5
# What a proxy answers for a server that is not there.
_GONE_STATUSES = (502, 503, 504)


class ProbedSource(SingleConnectionSource):
    """Asks whether its server is still there, now and then and after each failed request."""

    def __init__(self, spec: BundleSpec, outbound: Outbound) -> None:
        super().__init__(spec, outbound)
        self.is_in_doubt = asyncio.Event()
        # Why the server counts as gone.
        self.absence: UpstreamFailure | None = None

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        try:
            return await super().request(method, params, peer, item)
        except UpstreamFailure:
            self.is_in_doubt.set()
            raise

    async def keep_probing(self) -> None:
        """Once the server has gone, mark the connection as lost and return."""
        while self.absence is None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.is_in_doubt.wait(), PROBE_EVERY_SECONDS)
            self.is_in_doubt.clear()
            # A probe would show among the frames of the console's request.
            if not self.connection.traffic_observers:
                self.absence = await self._probe()
        self.connection.lost.set()

    async def _probe(self) -> UpstreamFailure | None:
        method = "ping" if self.connection.era == "legacy" else "server/discover"
        try:
            async with asyncio.timeout(PROBE_SECONDS):
                await self.connection.request(method, {}, Peer())
        except HttpRefusal as refusal:
            return refusal if refusal.status in _GONE_STATUSES else None
        except Unreachable as failure:
            return failure
        except (UpstreamFailure, RpcError, TimeoutError):
            return None
        return None
