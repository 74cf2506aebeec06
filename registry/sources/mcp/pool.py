"""The open connections of one bundle: one for each owner, capped, and closed when idle."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from registry.lib.background import BackgroundTasks
from registry.protocol import Era
from registry.protocol.failures import Overloaded, Unreachable, UpstreamFailure
from registry.sources.mcp.connection import Connection

IDLE_SECONDS = 300


class Key(NamedTuple):
    owner: str | None
    era: Era
    capabilities: str = ""


@dataclass(eq=False)
class Slot:
    connection: Connection
    # Holds the failure as a value: an exception that nobody fetches would be logged.
    opened: asyncio.Future[UpstreamFailure | None] = field(default_factory=asyncio.Future)
    users: int = 0
    last_used: float = field(default_factory=time.monotonic)
    is_retired: bool = False
    # Held by calls whose questions could otherwise be confused.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    log_level: str | None = None

    @property
    def is_usable(self) -> bool:
        return not self.is_retired and not self.connection.lost.is_set()


class Pool:
    def __init__(self, size: int, open_connection: Callable[[Connection], Awaitable[None]]) -> None:
        self.size = size
        self._open_connection = open_connection
        self._slots: dict[Slot, Key] = {}
        self._by_key: dict[Key, Slot] = {}
        self._background = BackgroundTasks()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def busy(self) -> int:
        return sum(1 for slot in self._slots if slot.users)

    def owned_by(self, owner: str) -> list[Slot]:
        return [slot for slot, key in self._slots.items() if key.owner == owner]

    async def take(self, key: Key, create: Callable[[], Connection]) -> Slot:
        """To be given back. A key with no owner gets a connection that serves this use alone."""
        slot = self._by_key.get(key)
        if slot is None or not slot.is_usable:
            slot = self._add(key, create)
        slot.users += 1
        try:
            # Shielded, since other callers may be waiting for the same connection.
            opened = slot.opened
            if failure := opened.result() if opened.done() else await asyncio.shield(opened):
                raise failure
        except BaseException:
            self.give_back(slot)
            raise
        return slot

    def give_back(self, slot: Slot) -> None:
        slot.users -= 1
        slot.last_used = time.monotonic()
        if slot.is_retired:
            self.retire(slot)

    def retire(self, slot: Slot) -> None:
        """Close the connection as soon as nobody uses it."""
        slot.is_retired = True
        if not slot.users:
            self._remove(slot)

    async def close(self) -> None:
        self._is_closed = True
        for slot in list(self._slots):
            self._remove(slot)
        await self._background.finish()

    def _add(self, key: Key, create: Callable[[], Connection]) -> Slot:
        if self._is_closed:
            raise Unreachable("its connections were closed")
        if len(self._slots) >= self.size:
            idle = [slot for slot in self._slots if not slot.users]
            if not idle:
                raise Overloaded(f"all of its {self.size} connections, the limit, are in use")
            self._remove(min(idle, key=lambda slot: slot.last_used))
        slot = Slot(create(), is_retired=key.owner is None)
        self._slots[slot] = key
        if key.owner is not None:
            self._by_key[key] = slot
        self._background.start(self._live(slot))
        return slot

    def _remove(self, slot: Slot) -> None:
        key = self._slots.pop(slot, None)
        if key is not None and self._by_key.get(key) is slot:
            del self._by_key[key]
        slot.connection.lost.set()

    async def _live(self, slot: Slot) -> None:
        """Owns the connection from its start to its end."""
        opening = asyncio.create_task(self._open(slot))
        try:
            while not slot.connection.lost.is_set():
                idle_for = 0 if slot.users else time.monotonic() - slot.last_used
                if idle_for >= IDLE_SECONDS:
                    break
                with suppress(TimeoutError):
                    await asyncio.wait_for(slot.connection.lost.wait(), IDLE_SECONDS - idle_for)
            self._remove(slot)
            # A handshake that failed by itself has a better story to tell than "closed".
            await asyncio.wait([opening], timeout=0.1)
        finally:
            opening.cancel()
            await asyncio.wait([opening])
            await slot.connection.close()

    async def _open(self, slot: Slot) -> None:
        failure: UpstreamFailure | None = Unreachable("the connection closed while it was opening")
        try:
            await self._open_connection(slot.connection)
            failure = None
        except UpstreamFailure as error:
            failure = error
        finally:
            slot.opened.set_result(failure)
            if failure:
                self._remove(slot)
