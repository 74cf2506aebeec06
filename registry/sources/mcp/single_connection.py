"""The test bench's source: an MCP server on one connection, which a person opens and closes."""

import asyncio

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import RpcError, as_object, tasks
from registry.sources.base import Discovery, Item, Peer, Source, SourceObserver
from registry.sources.mcp import watching
from registry.sources.mcp.bridging import across_eras
from registry.sources.mcp.connection import Connection
from registry.sources.mcp.discovery import Discoverer
from registry.sources.mcp.task_calls import TaskCall
from registry.sources.spec import BundleSpec


class _NotifyingDiscoverer(Discoverer):
    """Sets an event when the server announces a changed list."""

    def __init__(self, spec: BundleSpec, outbound: Outbound, changed: asyncio.Event) -> None:
        super().__init__(spec, outbound)
        self._changed = changed

    def lists_changed(self) -> None:
        self._changed.set()


class SingleConnectionSource(Source):
    """Holds one connection. It never reconnects: whoever tests a server wants to see a loss."""

    connection: Connection

    def __init__(self, spec: BundleSpec, outbound: Outbound) -> None:
        super().__init__(spec, outbound, SourceObserver())
        self.lists_changed = asyncio.Event()
        self.transport = ""
        self._discoverer = _NotifyingDiscoverer(spec, outbound, self.lists_changed)

    async def open(self) -> None:
        """Connect in the newest era that the server has."""
        self.transport, connections = await self._discoverer.connect()
        self.connection = connections[-1]
        await self._discoverer.close(keep=self.connection)
        capabilities = map(as_object, self.connection.capabilities.values())
        if self.connection.era == "legacy":
            await self.connection.adapter.listen()
        elif any(capability.get("listChanged") for capability in capabilities):
            await watching.follow_lists(self.connection, self._discoverer)

    @property
    def revision(self) -> str:
        if self.connection.era == "modern":
            return protocol.MODERN
        return str(self.connection.greeting["protocolVersion"])

    @property
    def identity(self) -> JsonObject:
        """The server's name and version, as it states them."""
        return as_object(self.spec.redactor.reply(self.connection.server_info))

    @property
    def stderr(self) -> str:
        """The end of the process's stderr, even if it failed to connect."""
        connections = self._discoverer.connections
        return connections[0].adapter.stderr if connections else ""

    async def discover(self, etag: str = "") -> Discovery:
        self.lists_changed.clear()
        contents, problems, unread = await self._discoverer.read_lists(self.connection)
        problems = list(dict.fromkeys(self._discoverer.problems + problems))
        return Discovery(contents, problems, unread=unread)

    async def check(self, etag: str = "") -> None:
        await self.discover()

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        # The connection was opened for a discovery, and so redacts nothing itself.
        redact = self.spec.redactor.reply
        redacting_peer = peer._replace(
            notify=lambda method, params: peer.notify(method, redact(params)),
            ask=lambda method, params: peer.ask(method, redact(params)),
            on_task=lambda state: peer.on_task(state._replace(message=redact(state.message))),
        )

        async def send_as(params: JsonObject, peer: Peer) -> JsonObject:
            return await self.connection.request(method, params, peer, item)

        async def send(params: JsonObject) -> JsonObject:
            if method == "tools/call" and item and self._may_be_task(item):
                call = TaskCall(self.connection, params, redacting_peer, self.spec.timeout)
                return await call.make(send_as)
            return await send_as(params, redacting_peer)

        try:
            result = await across_eras(send, method, params, redacting_peer, self.connection.era)
        except RpcError as error:
            raise RpcError.relayed(redact(error.error)) from None
        return as_object(redact(result))

    async def close(self) -> None:
        await self._discoverer.close()

    def _may_be_task(self, tool: Item) -> bool:
        era = self.connection.era
        is_declared = tasks.is_declared(self.connection.capabilities, era)
        return is_declared and (era == "modern" or tool.task_support is not None)
