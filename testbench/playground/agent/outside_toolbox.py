"""The tools of a route's outside server, which an agent calls past the gateway."""

import time
from collections.abc import Awaitable, Callable, Collection

from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.callpath.rights import CallForbidden
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, apps, as_object
from registry.protocol.failures import UpstreamFailure
from registry.protocol.routing_headers import mirrored_parameters
from registry.sources.base import Peer
from registry.sources.spec import BundleSpec
from testbench.calls.calling import CALL_TOOL
from testbench.playground.agent.toolboxes import ResolvedCall, Toolbox, ToolOutput, as_tool_error
from testbench.raw_client.client import RawClient
from testbench.raw_client.pagination import list_tools
from testbench.raw_client.servers import Connector, ServerSpec
from testbench.raw_client.task_calls import call_tool
from testbench.raw_client.violations import Violation, as_violation
from testbench.refusals import Refused


class OutsideToolbox(Toolbox):
    """The server may list a tool under any of its names: see `_names_of`."""

    def __init__(
        self,
        path: CallPath,
        catalog: Catalog,
        switched_off: Collection[str],
        outside: BundleSpec,
        server_at: Callable[[BundleSpec], ServerSpec],
        find_outside: Callable[[Catalog], Awaitable[BundleSpec | None]],
    ) -> None:
        super().__init__(path, catalog, switched_off)
        self.secrets = frozenset(outside.redactor.secrets)
        self._outside = outside
        self._server_at = server_at
        self._find_outside = find_outside
        self._connector = Connector(server_at(outside), {})
        self._earlier_connectors: list[Connector] = []
        # A client makes one request at a time, so calls that overlap each need their own.
        self._idle_clients: list[RawClient] = []
        self._switched_off: set[str] = set()
        for name in catalog.tools.exposed.keys() - self.tools.exposed.keys():
            self._switched_off.update(_names_of(catalog.tools.exposed[name]))

    async def open(self) -> None:
        try:
            client = await self._open_client()
            tools = await list_tools(client)
        except Violation as violation:
            raise Refused(f"The route's outside server failed. {violation}") from None
        self._idle_clients.append(client)
        for tool in tools:
            name = tool["name"]
            if not apps.is_visible_to("model", tool):
                self._switched_off.add(name)
            elif name not in self._switched_off:
                self.offered[name] = tool

    async def close(self) -> None:
        for connector in (*self._earlier_connectors, self._connector):
            await connector.close()

    async def renew(self) -> None:
        await super().renew()
        outside = await self._find_outside(self.catalog)
        if outside is None:
            raise CallForbidden("The route has no outside server for this caller now.")
        if outside != self._outside:
            # Calls in flight may still use the earlier one's clients.
            self._earlier_connectors.append(self._connector)
            self._outside = outside
            self._connector = Connector(self._server_at(outside), {})
            self._idle_clients = []

    def find(self, name: str) -> JsonObject | None:
        candidates = [name]
        if entries := self.tools.matches(name):
            candidates += _names_of(entries[0])
        return next((self.offered[each] for each in candidates if each in self.offered), None)

    async def call(self, name: str, arguments: JsonObject, peer: Peer) -> ToolOutput:
        try:
            await self.renew()
        except RpcError as error:
            return ToolOutput(protocol.tool_error(str(error)))
        redactor = self._outside.redactor
        started = time.perf_counter()
        try:
            result = await self._send_call(name, arguments)
        except Violation as violation:
            result = protocol.tool_error(f"The route's outside server failed. {violation}")
        result = redactor.reply(result)
        duration_ms = (time.perf_counter() - started) * 1000
        return ToolOutput(result, duration_ms, self._record(name, arguments, result, duration_ms))

    async def _open_client(self) -> RawClient:
        try:
            self._outside.require_secrets()
        except UpstreamFailure as failure:
            raise as_violation(failure) from None
        return await self._connector.open_any()

    async def _send_call(self, name: str, arguments: JsonObject) -> JsonObject:
        idle_clients = self._idle_clients
        client = idle_clients.pop() if idle_clients else await self._open_client()
        tool = as_object(self.find(name))
        schema = as_object(tool.get("inputSchema"))
        mirrored = mirrored_parameters(schema) if client.is_modern else None
        params = {"name": name, "arguments": arguments}
        reply = await call_tool(self._connector, client, params, tool, mirrored)
        idle_clients.append(client)
        if reply.is_error:
            return as_tool_error(as_object(reply.message)["error"])
        return reply.result

    def _record(
        self, name: str, arguments: JsonObject, result: JsonObject, duration_ms: float
    ) -> str:
        """Record a call to one of the route's tools, so that it can be opened and saved as a test.

        Returns the record's ID, or an empty string if the route has no such tool.
        """
        entries = self.tools.exposed.values()
        entry = next((entry for entry in entries if name in _names_of(entry)), None)
        if entry is None:
            return ""
        record = CallRecord(
            caller=self.catalog.caller,
            route_key=self.catalog.target.route_key,
            bundle=entry.bundle,
            method=CALL_TOOL,
            name=entry.item.name,
            exposed_name=entry.name,
            arguments=arguments,
            duration_ms=duration_ms,
            reply=result,
        )
        self._path.record(record)
        return str(record.id)

    def _resolve_executed(self, name: str, arguments: JsonObject) -> ResolvedCall | None:
        if name in self._switched_off:
            return None
        # The server may have a tool that the portal does not know, which then needs approval.
        unknown = ResolvedCall(name, name, arguments, is_read_only=False)
        return super()._resolve_executed(name, arguments) or unknown


def _names_of(entry: Exposed) -> tuple[str, ...]:
    """Return a tool's name on the route, its name at /mcp, and its original name."""
    return entry.name, entry.item.exposed_name, entry.item.name
