"""An MCP server on one connection, which a person opens and closes."""

import asyncio

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.protocol import RpcError, as_object
from registry.sources.base import Discovery, Item, Observer, Peer, Source
from registry.sources.mcp import watching
from registry.sources.mcp.bridging import across_eras
from registry.sources.mcp.connection import Connection
from registry.sources.mcp.discovery import Explorer
from registry.sources.spec import BundleSpec


class _Explorer(Explorer):
    def __init__(self, spec: BundleSpec, outbound: Outbound, changed: asyncio.Event) -> None:
        super().__init__(spec, outbound)
        self._changed = changed

    def lists_changed(self) -> None:
        self._changed.set()


class HeldSource(Source):
    """It never reconnects: whoever tests a server wants to see that it was lost."""

    connection: Connection

    def __init__(self, spec: BundleSpec, outbound: Outbound) -> None:
        super().__init__(spec, outbound, Observer())
        self.lists_changed = asyncio.Event()
        self.transport = ""
        self._explorer = _Explorer(spec, outbound, self.lists_changed)

    async def open(self) -> None:
        """In the newest era that the server has."""
        self.transport, connections = await self._explorer.connect()
        self.connection = connections[-1]
        await self._explorer.close(keep=self.connection)
        stated = map(as_object, self.connection.capabilities.values())
        if self.connection.era == "legacy":
            await self.connection.transport.listen()
        elif any(capability.get("listChanged") for capability in stated):
            await watching.follow_lists(self.connection, self._explorer)

    @property
    def revision(self) -> str:
        is_modern = self.connection.era == "modern"
        return protocol.MODERN if is_modern else self.connection.greeting["protocolVersion"]

    @property
    def identity(self) -> JsonObject:
        greeting = self.connection.greeting
        stamped = as_object(greeting.get("_meta")).get(protocol.SERVER_INFO_KEY)
        return as_object(self.spec.redactor.reply(greeting.get("serverInfo") or stamped))

    @property
    def stderr(self) -> str:
        return next((each.transport.stderr for each in self._explorer.connections), "")

    async def discover(self, etag: str = "") -> Discovery:
        self.lists_changed.clear()
        contents = await self._explorer.read_contents(self.connection)
        return Discovery(contents, list(dict.fromkeys(self._explorer.problems)))

    async def check(self, etag: str = "") -> None:
        await self.discover()

    async def request(
        self, method: str, params: JsonObject, peer: Peer, item: Item | None = None
    ) -> JsonObject:
        hide = self.spec.redactor.reply
        hiding = peer._replace(
            notify=lambda method, params: peer.notify(method, hide(params)),
            ask=lambda method, params: peer.ask(method, hide(params)),
        )

        async def send(params: JsonObject) -> JsonObject:
            return await self.connection.request(method, params, hiding, item)

        try:
            return as_object(
                hide(await across_eras(send, method, params, hiding, self.connection.era))
            )
        except RpcError as error:
            raise RpcError.relayed(hide(error.error)) from None

    async def close(self) -> None:
        await self._explorer.close()
