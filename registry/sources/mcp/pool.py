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

# Long enough for an agent's pauses, in which a process or a session should keep its state.
IDLE_SECONDS = 300
# A lost connection's handshake gets this long to fail, since it then names a better cause.
HANDSHAKE_FAILURE_SECONDS = 0.1


class PoolKey(NamedTuple):
    """Requests with the same key share a connection."""

    owner: str | None
    era: Era
    capabilities: str = ""


@dataclass(eq=False)
class PooledConnection:
    """A connection, and the state of its use."""

    connection: Connection
    # Holds the failure as a value: an exception that nobody fetches would be logged.
    opened: asyncio.Future[UpstreamFailure | None] = field(default_factory=asyncio.Future)
    users: int = 0
    last_used: float = field(default_factory=time.monotonic)
    is_retired: bool = False
    # Held by calls whose questions could otherwise be confused.
    call_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    log_level: str | None = None

    @property
    def is_usable(self) -> bool:
        return not self.is_retired and not self.connection.lost.is_set()


class Pool:
    """Shares connections by key. When it is full, the one that has been idle longest is closed."""

    def __init__(
        self,
        size: int,
        open_connection: Callable[[Connection], Awaitable[None]],
        on_eviction: Callable[[], None],
        when_full: str,
    ) -> None:
        """`when_full` is the cause that a request is given if every connection is busy."""
        self.size = size
        self._open_connection = open_connection
        self._on_eviction = on_eviction
        self._when_full = when_full
        self._keys: dict[PooledConnection, PoolKey] = {}
        self._by_key: dict[PoolKey, PooledConnection] = {}
        # Every pool is asked whenever a client leaves, so that must not take a search.
        self._by_owner: dict[str | None, list[PooledConnection]] = {}
        self._background = BackgroundTasks()
        self._is_closed = False

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def busy(self) -> int:
        return sum(1 for pooled in self._keys if pooled.users)

    def owned_by(self, owner: str) -> list[PooledConnection]:
        return list(self._by_owner.get(owner, ()))

    async def acquire(self, key: PoolKey, create: Callable[[], Connection]) -> PooledConnection:
        """Get an open connection, which must be passed to release() afterwards.

        A key with no owner gets a new connection that serves this use alone.
        """
        pooled = self._by_key.get(key)
        if pooled is None or not pooled.is_usable:
            pooled = self._add(key, create)
        pooled.users += 1
        try:
            if not pooled.opened.done():
                # Shielded, since other callers may be waiting for the same connection.
                await asyncio.shield(pooled.opened)
            if failure := pooled.opened.result():
                raise failure
        except BaseException:
            self.release(pooled)
            raise
        return pooled

    def release(self, pooled: PooledConnection) -> None:
        pooled.users -= 1
        pooled.last_used = time.monotonic()
        if pooled.is_retired:
            self.retire(pooled)

    def retire(self, pooled: PooledConnection) -> None:
        """Close the connection as soon as nobody uses it."""
        pooled.is_retired = True
        if not pooled.users:
            self._remove(pooled)

    async def close(self) -> None:
        self._is_closed = True
        for pooled in list(self._keys):
            self._remove(pooled)
        await self._background.finish()

    def _add(self, key: PoolKey, create: Callable[[], Connection]) -> PooledConnection:
        if self._is_closed:
            raise Unreachable("its connections were closed")
        if len(self._keys) >= self.size:
            self._make_room()
        pooled = PooledConnection(create(), is_retired=key.owner is None)
        self._keys[pooled] = key
        self._by_owner.setdefault(key.owner, []).append(pooled)
        if key.owner is not None:
            self._by_key[key] = pooled
        self._background.start(self._run(pooled))
        return pooled

    def _make_room(self) -> None:
        idle = [pooled for pooled in self._keys if not pooled.users]
        if not idle:
            raise Overloaded(self._when_full)
        # One that has just been lost goes first, since nobody will miss it.
        evicted = min(idle, key=lambda pooled: (pooled.is_usable, pooled.last_used))
        if evicted.is_usable:
            self._on_eviction()
        self._remove(evicted)

    def _remove(self, pooled: PooledConnection) -> None:
        pooled.connection.lost.set()
        key = self._keys.pop(pooled, None)
        if key is None:
            return
        if self._by_key.get(key) is pooled:
            del self._by_key[key]
        self._by_owner[key.owner].remove(pooled)
        if not self._by_owner[key.owner]:
            del self._by_owner[key.owner]

    async def _run(self, pooled: PooledConnection) -> None:
        """Open the connection, wait until it is lost or idle for too long, and close it."""
        opening = asyncio.create_task(self._open(pooled))
        try:
            while not pooled.connection.lost.is_set():
                idle_for = 0 if pooled.users else time.monotonic() - pooled.last_used
                if idle_for >= IDLE_SECONDS:
                    break
                with suppress(TimeoutError):
                    await asyncio.wait_for(pooled.connection.lost.wait(), IDLE_SECONDS - idle_for)
            self._remove(pooled)
            await asyncio.wait([opening], timeout=HANDSHAKE_FAILURE_SECONDS)
        finally:
            opening.cancel()
            await asyncio.wait([opening])
            await pooled.connection.close()

    async def _open(self, pooled: PooledConnection) -> None:
        failure: UpstreamFailure | None = Unreachable("the connection closed while it was opening")
        try:
            await self._open_connection(pooled.connection)
            failure = None
        except UpstreamFailure as error:
            failure = error
        finally:
            pooled.opened.set_result(failure)
            if failure:
                self._remove(pooled)
