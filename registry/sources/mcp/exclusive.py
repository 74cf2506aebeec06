"""Running one call at a time on a connection.

On stdio and HTTP+SSE nothing ties a server's question to its call, so calls that may be asked
something must not overlap.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from registry.lib.jsontext import JsonObject
from registry.sources.base import Peer

# A call that has waited this long for its user lets the next one run, as it may wait for minutes.
YIELD_SECONDS = 2


class _LockHolder:
    """One call's hold on the lock, which it lets go of while its user is slow to answer."""

    def __init__(self, lock: asyncio.Lock, peer: Peer) -> None:
        self._lock = lock
        self._peer = peer
        # Two questions of one call may both want the lock back.
        self._acquiring = asyncio.Lock()
        self._is_held = False
        self.has_ended = False

    async def acquire(self) -> None:
        async with self._acquiring:
            if not self._is_held and not self.has_ended:
                await self._lock.acquire()
                self._is_held = True
                if self.has_ended:
                    self.release()

    def release(self) -> None:
        if self._is_held:
            self._is_held = False
            self._lock.release()

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        timer = asyncio.get_running_loop().call_later(YIELD_SECONDS, self.release)
        try:
            answer = await self._peer.ask(method, params)
        finally:
            timer.cancel()
        await self.acquire()
        return answer


@asynccontextmanager
async def exclusively(lock: asyncio.Lock, peer: Peer) -> AsyncIterator[Peer]:
    """Hold the lock for one call. Yields the peer with which to make that call."""
    holder = _LockHolder(lock, peer)
    try:
        await holder.acquire()
        yield peer._replace(ask=holder.ask)
    finally:
        holder.has_ended = True
        holder.release()
