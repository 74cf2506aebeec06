"""Calling an MCP server: which era to speak, and on whose connection."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import Era, RpcError
from registry.protocol.failures import ConnectionLost, Unreachable, UpstreamFailure
from registry.sources.base import Discovery, Item, Observer, Peer, Source, Watch
from registry.sources.mcp import watching
from registry.sources.mcp.bridging import across_eras
from registry.sources.mcp.connection import Connection, describe
from registry.sources.mcp.discovery import Explorer
from registry.sources.mcp.exclusive import exclusively
from registry.sources.mcp.pool import Key, Pool, Slot
from registry.sources.spec import BundleSpec

MAX_PROCESSES = 32
MAX_SESSIONS = 512
EVERYONE = "*"
# How long a server may take to show a sign of life, once a call to it was given up.
MIN_PATIENCE_SECONDS = 2


class McpSource(Source):
    def __init__(self, spec: BundleSpec, outbound: Outbound, observer: Observer) -> None:
        super().__init__(spec, outbound, observer)
        self._transport = _transport_of(spec)
        self._pool = Pool(MAX_PROCESSES if spec.command else MAX_SESSIONS, self._open)

    async def discover(self, etag: str = "") -> Discovery:
        return await Explorer(self.spec, self.outbound).discover()

    async def check(self, etag: str = "") -> None:
        if not self.spec.detected_eras:
            await self.discover()
            return
        connection = self._connection(self.spec.detected_eras[-1], Peer(), is_shared=True)
        try:
            await self._greet(connection, greet=True)
        finally:
            await connection.close()

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        peer = self._as_seen_upstream(peer)

        async def send(params: JsonObject) -> JsonObject:
            try:
                return await self._request(method, params, peer, item)
            except ConnectionLost:
                # The one case in which the upstream provably did not run it.
                return await self._request(method, params, peer, item)

        return await across_eras(send, method, params, peer, _era_for(self.spec, peer.era))

    async def watch(self, watch: Watch, peer: Peer) -> None:
        async with self._use(self._as_seen_upstream(peer)) as slot:
            await watching.watch_resource(slot.connection, watch)

    async def follow_announcements(self) -> None:
        if self.spec.command:
            # A process is not started for this. Those that run announce their own changes.
            await super().follow_announcements()
        async with self._use(Peer(owner="portal", revision=protocol.MODERN)) as slot:
            await slot.connection.lost.wait()

    def tell(self, owner: str, method: str, params: JsonObject) -> None:
        for slot in self._pool.owned_by(owner):
            if slot.connection.era == "legacy" and slot.opened.done():
                slot.connection.post(protocol.notification(method, params))

    def release(self, owner: str) -> None:
        for slot in self._pool.owned_by(owner):
            self._pool.retire(slot)

    def connections(self) -> JsonObject:
        return {"open": len(self._pool), "busy": self._pool.busy, "limit": self._pool.size}

    async def close(self) -> None:
        await self._pool.close()

    async def _request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None
    ) -> JsonObject:
        slot = await self._take(peer)
        connection = slot.connection
        try:
            if connection.era == "legacy":
                await self._set_log_level(slot, peer)
                if _could_be_confused(connection, method, peer):
                    async with exclusively(slot.turn, peer) as waiting_peer:
                        return await connection.request(method, params, waiting_peer, item)
            return await connection.request(method, params, peer, item)
        except asyncio.CancelledError:
            if not connection.transport.has_reply_streams and not connection.lost.is_set():
                connection.background.start(self._retire_if_stuck(slot))
            raise
        finally:
            self._pool.give_back(slot)

    async def _set_log_level(self, slot: Slot, peer: Peer) -> None:
        connection = slot.connection
        if (
            "logging" in connection.capabilities
            and peer.log_level not in (None, slot.log_level)
            and not connection.is_shared
        ):
            slot.log_level = peer.log_level
            with suppress(RpcError):
                await connection.request("logging/setLevel", {"level": peer.log_level}, Peer())

    async def _retire_if_stuck(self, slot: Slot) -> None:
        """A process that hangs would otherwise fail every later call of its caller."""
        probe = "ping" if slot.connection.era == "legacy" else "server/discover"
        try:
            async with asyncio.timeout(max(self.spec.timeout, MIN_PATIENCE_SECONDS)):
                with suppress(RpcError, UpstreamFailure):
                    await slot.connection.request(probe, {}, Peer())
        except TimeoutError:
            self._pool.retire(slot)

    def _as_seen_upstream(self, peer: Peer) -> Peer:
        if self.spec.isolation == "shared":
            peer = peer._replace(capabilities={})
        if (
            peer.era == "legacy"
            and peer.log_level is None
            and _era_for(self.spec, peer.era) == "modern"
        ):
            # A legacy client gets log messages unless it says otherwise. A modern one opts in.
            peer = peer._replace(log_level=protocol.LOG_LEVELS[0])
        return peer

    @asynccontextmanager
    async def _use(self, peer: Peer) -> AsyncIterator[Slot]:
        slot = await self._take(peer)
        try:
            yield slot
        finally:
            self._pool.give_back(slot)

    def _take(self, peer: Peer) -> Awaitable[Slot]:
        era = _era_for(self.spec, peer.era)
        if not keeps_state_for_caller(self.spec, peer.era):
            key = Key(EVERYONE, era)
        else:
            # A legacy connection declares capabilities once; a modern request brings its own.
            declared = jsontext.canonical(peer.capabilities) if era == "legacy" else ""
            key = Key(peer.owner, era, declared)
        return self._pool.take(
            key, lambda: self._connection(era, peer, is_shared=key.owner == EVERYONE)
        )

    def _connection(self, era: Era, peer: Peer, *, is_shared: bool) -> Connection:
        return Connection(
            self.spec,
            self.outbound,
            self.observer,
            transport=self._transport,
            era=era,
            peer=Peer(capabilities=peer.capabilities, session=None if is_shared else peer.session),
            redactor=self.spec.redactor,
            is_shared=is_shared,
        )

    async def _open(self, connection: Connection) -> None:
        # The greeting tells a process that never starts from a call that fails.
        await self._greet(connection, greet=self._transport != "streamable-http")
        if connection.era == "legacy":
            await connection.transport.listen()
        elif self.observer.expects_announcements():
            await watching.follow_lists(connection, self.observer)

    async def _greet(self, connection: Connection, *, greet: bool) -> None:
        try:
            await connection.open(self.spec.timeout, greet=greet)
        except RpcError as error:
            raise Unreachable(f"it refused the handshake with {describe(error)}") from None


def _could_be_confused(connection: Connection, method: str, peer: Peer) -> bool:
    """Within one client session, it does not matter which call a question comes with."""
    return (
        not connection.transport.has_reply_streams
        and method in protocol.CALLS
        and peer.session is None
        and not peer.capabilities.keys().isdisjoint(protocol.QUESTIONS.values())
    )


def keeps_state_for_caller(spec: BundleSpec, callers_era: Era) -> bool:
    """Whether each caller gets a session or a process of its own."""
    if spec.kind != "mcp" or spec.isolation == "shared":
        return False
    return _era_for(spec, callers_era) == "legacy" or _transport_of(spec) != "streamable-http"


def _era_for(spec: BundleSpec, callers_era: Era) -> Era:
    if spec.era != "auto":
        return "modern" if spec.era == "modern" else "legacy"
    eras = spec.detected_eras
    if eras and spec.isolation == "shared" and _transport_of(spec) != "streamable-http":
        # A process or stream speaks one era, and "shared" promises a single one.
        return eras[-1]
    return callers_era if not eras or callers_era in eras else eras[0]


def _transport_of(spec: BundleSpec) -> str:
    if spec.command:
        return "stdio"
    if spec.transport != "auto":
        return spec.transport
    return "sse" if spec.detected_transport == "sse" else "streamable-http"
