"""Where an agent's tools come from: the gateway's call path, or a route's outside server."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.callpath.rights import CallForbidden
from registry import protocol
from registry.catalog.catalogs import Catalog, Names
from registry.catalog.exposure import Exposed
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.masking.mask import Mask
from registry.policies.published import masks_of
from registry.protocol import RpcError, apps, as_object
from registry.protocol.failures import UpstreamFailure
from registry.protocol.hints import is_read_only
from registry.protocol.routing_headers import mirrored_parameters
from registry.search.requests import SearchRequest
from registry.sources.base import Peer
from registry.sources.spec import BundleSpec
from testbench.calls.calling import CALL_TOOL, make_call
from testbench.raw_client.client import RawClient
from testbench.raw_client.pages import list_tools
from testbench.raw_client.servers import Connector, ServerSpec
from testbench.raw_client.task_calls import call_tool
from testbench.raw_client.violations import Violation, as_violation
from testbench.refusals import Refused

# What OpenAI takes in one request.
MAX_TOOLS_OFFERED = 128


@dataclass(frozen=True)
class ResolvedCall:
    """The tool that a call would really run, with its arguments."""

    exposed_name: str
    # As its server knows it.
    name: str
    arguments: JsonObject
    is_read_only: bool


@dataclass(frozen=True)
class ToolOutput:
    result: JsonObject
    # None if the tool did not run.
    duration_ms: float | None = None
    # The call's ID in History, if it was recorded.
    record_id: str = ""


class Toolbox(ABC):
    """The tools of one turn. It is opened before the agents start, and closed after they end."""

    def __init__(self, path: CallPath, catalog: Catalog, switched_off: Collection[str]) -> None:
        self._path = path
        self.catalog = catalog.without_tools(switched_off)
        # The definitions that a model is offered, by name.
        self.offered: dict[str, JsonObject] = {}
        # What must be redacted from its results, beside the caller's own secrets.
        self.secrets: frozenset[str] = frozenset()
        # Those of the calls so far. They hold for all that is stored of the turn.
        self.masks: frozenset[Mask] = frozenset()

    @property
    def tools(self) -> Names:
        return self.catalog.tools.for_models

    @abstractmethod
    async def open(self) -> None:
        """Fill `offered`. Raises Refused if the tools cannot be listed."""

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    def find(self, name: str) -> JsonObject | None:
        """Find the definition of a tool that can be called, whether it is offered or not."""

    @abstractmethod
    async def call(self, name: str, arguments: JsonObject, peer: Peer) -> ToolOutput:
        """Call a tool. Every failure becomes a result with isError."""

    async def renew(self) -> None:
        """Follow the portal's present configuration. Raises RpcError if its tools have gone."""
        self.catalog = await self._path.rights.renew(self.catalog)

    async def search(self, query: str, limit: int) -> list[Exposed]:
        result = await self._path.tool_search.find(self.catalog, SearchRequest(query, limit), None)
        return [match.tool for match in result.matches]

    def resolve(self, name: str, arguments: JsonObject) -> ResolvedCall | None:
        """Find out what a call would run. Returns None for an unknown tool.

        For execute_tool that is the tool which it names, so that approval is for that one.
        """
        definition = self.find(name)
        if definition is None:
            return None
        # A server may have a tool of its own with that name.
        is_meta_tool = meta_tools.EXECUTE not in self.tools.exposed
        if definition["name"] != meta_tools.EXECUTE or not is_meta_tool:
            return self._resolved_call(definition, arguments)
        inner_arguments = arguments.get("arguments")
        if isinstance(inner_arguments, str):
            with suppress(jsontext.InvalidJson):
                inner_arguments = jsontext.parse(inner_arguments)
        return self._resolve_executed(str(arguments.get("name")), as_object(inner_arguments))

    def _resolve_executed(self, name: str, arguments: JsonObject) -> ResolvedCall | None:
        """Resolve the tool that a call to execute_tool names."""
        entries = self.tools.matches(name)
        return self._resolved_call(entries[0].definition, arguments) if len(entries) == 1 else None

    def _resolved_call(self, definition: JsonObject, arguments: JsonObject) -> ResolvedCall:
        exposed_name = definition["name"]
        entry = self.tools.exposed.get(exposed_name)
        original_name = entry.item.name if entry else exposed_name
        hints = as_object(definition.get("annotations"))
        return ResolvedCall(exposed_name, original_name, arguments, is_read_only(hints))


class GatewayToolbox(Toolbox):
    async def open(self) -> None:
        if self.catalog.mode != "full":
            tools = meta_tools.definitions(self.catalog, self._path.tool_search)
        else:
            tools = self.tools.listed
        self.offered = {tool["name"]: tool for tool in tools}

    async def close(self) -> None:
        """The call path's connections are the gateway's, and stay open."""

    def find(self, name: str) -> JsonObject | None:
        if name in self.offered and meta_tools.is_meta_tool_call(self.catalog, name):
            return self.offered[name]
        entries = self.tools.matches(name)
        return entries[0].definition if len(entries) == 1 else None

    async def call(self, name: str, arguments: JsonObject, peer: Peer) -> ToolOutput:
        params = {"name": name, "arguments": arguments}
        for entry in self.tools.matches(name):
            # Before the call, since the turn is stored while it runs.
            policies = self.catalog.directory.policies
            owners = entry.bundle.owners_at(self.catalog.route)
            fitting = policies.for_tool(entry.bundle.id, owners, entry.item.name)
            caller = self.catalog.caller
            self.masks |= set(masks_of(each for each in fitting if each.match.fits_caller(caller)))
        try:
            call = await make_call(self._path, self.catalog, CALL_TOOL, params, peer)
        except RpcError as error:
            return ToolOutput(protocol.tool_error(str(error)))
        if call.is_script and call.record:
            self.masks |= set(call.record.masks)
        reply = call.reply
        result = _as_tool_error(reply.error) if isinstance(reply, RpcError) else reply
        record_id = str(call.record.id) if call.record else ""
        return ToolOutput(result, call.duration_ms, record_id)


class OutsideToolbox(Toolbox):
    """The tools of a route's outside server, which may list a tool under any of its names."""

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
            return _as_tool_error(as_object(reply.message)["error"])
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


def _as_tool_error(rpc_error: object) -> JsonObject:
    error = as_object(rpc_error)
    return protocol.tool_error(f"Error {error.get('code')}: {error.get('message')}")
