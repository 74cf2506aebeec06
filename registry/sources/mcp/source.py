"""Calling an MCP server: which era to speak, and on whose connection."""

from contextlib import AbstractAsyncContextManager
from dataclasses import replace

from registry import jsontext
from registry.failures import ConnectionLost, Unreachable
from registry.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import Era, RpcError
from registry.sources.base import Discovery, Item, Observer, Peer, Source
from registry.sources.mcp.connection import Connection, describe
from registry.sources.mcp.discovery import Explorer
from registry.sources.mcp.pool import Key, Pool, Slot
from registry.sources.spec import BundleSpec

MOST_PROCESSES = 32
MOST_SESSIONS = 512
EVERYONE = "*"


class McpSource(Source):
    def __init__(self, spec: BundleSpec, outbound: Outbound, observer: Observer) -> None:
        super().__init__(spec, outbound, observer)
        self._transport = _transport_of(spec)
        self._pool = Pool(MOST_PROCESSES if spec.command else MOST_SESSIONS, self._open)

    async def discover(self, etag: str = "") -> Discovery:
        return await Explorer(self.spec, self.outbound).discover()

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        if self.spec.isolation == "shared":
            peer = replace(peer, capabilities={})
        try:
            return await self._request(method, params, peer, item)
        except ConnectionLost:
            # The one case in which the upstream provably did not run it.
            return await self._request(method, params, peer, item)

    def release(self, owner: str) -> None:
        for slot in self._pool.owned_by(owner):
            self._pool.retire(slot)

    async def close(self) -> None:
        await self._pool.close()

    async def _request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None
    ) -> JsonObject:
        async with self._use(peer) as slot:
            return await slot.connection.request(method, params, peer, item)

    def _era_for(self, peer: Peer) -> Era:
        if self.spec.era != "auto":
            return "modern" if self.spec.era == "modern" else "legacy"
        eras = self.spec.detected_eras
        if eras and self.spec.isolation == "shared" and self._transport != "streamable-http":
            # A process or stream speaks one era, and "shared" promises a single one.
            return eras[-1]
        return peer.era if not eras or peer.era in eras else eras[0]

    def _use(self, peer: Peer) -> AbstractAsyncContextManager[Slot]:
        era = self._era_for(peer)
        is_stateless = era == "modern" and self._transport == "streamable-http"
        if is_stateless or self.spec.isolation == "shared":
            key = Key(EVERYONE, era)
        else:
            # A legacy connection declares capabilities once; a modern request brings its own.
            declared = jsontext.canonical(peer.capabilities) if era == "legacy" else ""
            key = Key(peer.owner, era, declared)
        return self._pool.use(
            key,
            lambda: Connection(
                self.spec,
                self.outbound,
                self.observer,
                transport=self._transport,
                era=era,
                peer=Peer(capabilities=peer.capabilities, session=peer.session),
                redactor=self.spec.redactor,
                is_shared=key.owner == EVERYONE,
            ),
        )

    async def _open(self, connection: Connection) -> None:
        try:
            # The greeting tells a process that never starts from a call that fails.
            await connection.open(self.spec.timeout, greet=self._transport != "streamable-http")
        except RpcError as error:
            raise Unreachable(f"it refused the handshake with {describe(error)}") from None
        if connection.era == "legacy" and connection.transport.is_stateful:
            await connection.transport.listen()


def _transport_of(spec: BundleSpec) -> str:
    if spec.command:
        return "stdio"
    if spec.transport != "auto":
        return spec.transport
    return "sse" if spec.detected_transport == "sse" else "streamable-http"
