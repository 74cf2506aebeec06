"""Where an agent's tools come from: what every toolbox does, and the one on the call path."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath
from registry import protocol
from registry.catalog.catalogs import Catalog, Names
from registry.catalog.exposure import Exposed
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.masking.mask import Mask
from registry.policies.published import masks_of
from registry.protocol import RpcError, as_object
from registry.protocol.hints import is_read_only
from registry.search.requests import SearchRequest
from registry.sources.base import Peer
from testbench.calls.calling import CALL_TOOL, make_call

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
        # The masks of the calls so far. They apply to everything that is stored of the turn.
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
        result = as_tool_error(reply.error) if isinstance(reply, RpcError) else reply
        record_id = str(call.record.id) if call.record else ""
        return ToolOutput(result, call.duration_ms, record_id)


def as_tool_error(rpc_error: object) -> JsonObject:
    error = as_object(rpc_error)
    return protocol.tool_error(f"Error {error.get('code')}: {error.get('message')}")
