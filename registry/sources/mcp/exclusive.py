"""On stdio and SSE nothing ties a question to its call, so calls that may ask take turns."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from registry.lib.jsontext import JsonObject
from registry.sources.base import Peer

# A call that has waited this long for its user lets the next one run, as it may wait for minutes.
YIELD_SECONDS = 2


class _Turn:
    def __init__(self, lock: asyncio.Lock, peer: Peer) -> None:
        self._lock = lock
        self._peer = peer
        self._taking = asyncio.Lock()
        self._is_held = False
        self.is_over = False

    async def take(self) -> None:
        async with self._taking:
            if not self._is_held and not self.is_over:
                await self._lock.acquire()
                self._is_held = True
                if self.is_over:
                    self.give()

    def give(self) -> None:
        if self._is_held:
            self._is_held = False
            self._lock.release()

    async def ask(self, method: str, params: JsonObject) -> JsonObject:
        timer = asyncio.get_running_loop().call_later(YIELD_SECONDS, self.give)
        try:
            answer = await self._peer.ask(method, params)
        finally:
            timer.cancel()
        await self.take()
        return answer


@asynccontextmanager
async def exclusively(lock: asyncio.Lock, peer: Peer) -> AsyncIterator[Peer]:
    turn = _Turn(lock, peer)
    try:
        await turn.take()
        yield peer._replace(ask=turn.ask)
    finally:
        turn.is_over = True
        turn.give()
