"""Where an agent's tools come from: the gateway's call path, or a route's outside server."""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object
from registry.protocol.routing_headers import mirrored_parameters
from registry.search.requests import SearchRequest
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.calls.calling import CALL, perform
from testbench.raw_client.client import Client
from testbench.raw_client.faults import Fault
from testbench.raw_client.pages import later_pages
from testbench.raw_client.servers import Dialler, Server
from testbench.refusals import Refused


@dataclass(frozen=True)
class ResolvedCall:
    """The tool that a call would run."""

    exposed_name: str
    name: str
    arguments: JsonObject
    is_read_only: bool


@dataclass(frozen=True)
class Outcome:
    result: JsonObject
    duration_ms: float | None = None
    record_id: str = ""


def _is_read_only(definition: JsonObject) -> bool:
    return as_object(definition.get("annotations")).get("readOnlyHint") is True


class Toolbox(ABC):
    def __init__(self, path: CallPath, catalog: Catalog, switched_off: Collection[str]) -> None:
        self._path = path
        self.catalog = catalog.without_tools(switched_off)
        # What a model is offered, by name.
        self.offered: dict[str, JsonObject] = {}

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    def find(self, name: str) -> JsonObject | None:
        """The definition of a tool that can be called, offered or not."""

    @abstractmethod
    async def call(self, name: str, arguments: JsonObject, peer: Peer) -> Outcome:
        """Every failure is an error result."""

    async def close(self) -> None:  # noqa: B027
        pass

    def meant(self, name: str, arguments: JsonObject) -> ResolvedCall | None:
        """None for an unknown tool. Approval is for what execute_tool would run, not for it."""
        if (definition := self.find(name)) is None:
            return None
        if (
            definition["name"] != meta_tools.EXECUTE
            or meta_tools.EXECUTE in self.catalog.tools.exposed
        ):
            return self._meant(definition, arguments)
        inner = arguments.get("arguments")
        with suppress(jsontext.InvalidJson):
            inner = jsontext.parse(inner) if isinstance(inner, str) else inner
        return self._meant_within(str(arguments.get("name")), as_object(inner))

    async def suggestions(self, query: str, limit: int) -> list[Exposed]:
        found = await self._path.tool_search.find(self.catalog, SearchRequest(query, limit), None)
        return [match.tool for match in found.matches]

    def _meant_within(self, name: str, arguments: JsonObject) -> ResolvedCall | None:
        match self.catalog.tools.matches(name):
            case [entry]:
                return self._meant(entry.definition, arguments)
        return None

    def _meant(self, definition: JsonObject, arguments: JsonObject) -> ResolvedCall:
        entry = self.catalog.tools.exposed.get(name := definition["name"])
        return ResolvedCall(
            name, entry.item.name if entry else name, arguments, _is_read_only(definition)
        )


class GatewayToolbox(Toolbox):
    async def open(self) -> None:
        catalog = self.catalog
        listed = (
            meta_tools.definitions(catalog, self._path.tool_search)
            if catalog.is_meta
            else catalog.tools.listed
        )
        self.offered = {tool["name"]: tool for tool in listed}

    def find(self, name: str) -> JsonObject | None:
        entries = self.catalog.tools.matches(name)
        return self.offered.get(name) or (entries[0].definition if len(entries) == 1 else None)

    async def call(self, name: str, arguments: JsonObject, peer: Peer) -> Outcome:
        params = {"name": name, "arguments": arguments}
        try:
            answer = await perform(self._path, self.catalog, CALL, params, peer)
        except RpcError as error:
            return Outcome(protocol.tool_error(str(error)))
        reply, record_id = answer.reply, str(answer.call.id) if answer.call else ""
        result = _as_error(reply.error) if isinstance(reply, RpcError) else reply
        return Outcome(result, answer.duration_ms, record_id)


class OutsideToolbox(Toolbox):
    def __init__(
        self,
        path: CallPath,
        catalog: Catalog,
        switched_off: Collection[str],
        server: Server,
        redactor: Redactor,
    ) -> None:
        super().__init__(path, catalog, switched_off)
        self._dialler = Dialler(server, {})
        self._redactor = redactor
        self._idle: list[Client] = []
        entries = (
            catalog.tools.exposed[name] for name in switched_off if name in catalog.tools.exposed
        )
        self._switched_off = {name for entry in entries for name in _names_of(entry)}

    async def open(self) -> None:
        try:
            first = await (client := await self._dialler.either()).ask("tools/list")
            if first.is_error:
                raise Fault("capability", f"It answered tools/list with {first.summary}.")
            pages = [first.result, *[p async for p in later_pages(client, "tools/list", {}, first)]]
        except Fault as fault:
            raise Refused(f"The route's outside server failed. {fault}") from None
        self._idle.append(client)
        for page in pages:
            for tool in map(
                as_object, listed if isinstance(listed := page.get("tools"), list) else []
            ):
                if isinstance(tool.get("name"), str) and tool["name"] not in self._switched_off:
                    self.offered[tool["name"]] = tool

    def find(self, name: str) -> JsonObject | None:
        """The server may know a tool under any of its names."""
        names = [
            name,
            *(n for entry in self.catalog.tools.matches(name)[:1] for n in _names_of(entry)),
        ]
        return next((self.offered[each] for each in names if each in self.offered), None)

    async def call(self, name: str, arguments: JsonObject, peer: Peer) -> Outcome:
        started = time.perf_counter()
        try:
            # A client makes one request at a time, so calls that overlap each need their own.
            client = self._idle.pop() if self._idle else await self._dialler.either()
            schema = as_object(as_object(self.find(name)).get("inputSchema"))
            mirrored = mirrored_parameters(schema) if client.is_modern else None
            reply = await client.ask(
                CALL, {"name": name, "arguments": arguments}, mirrored=mirrored
            )
            self._idle.append(client)
            result = (
                _as_error(as_object(reply.message)["error"]) if reply.is_error else reply.result
            )
        except Fault as fault:
            result = protocol.tool_error(f"The route's outside server failed. {fault}")
        result, ms = self._redactor.reply(result), (time.perf_counter() - started) * 1000
        return Outcome(result, ms, self._record(name, arguments, result, ms))

    def _record(self, name: str, arguments: JsonObject, result: JsonObject, ms: float) -> str:
        """If it is one of the route's tools, so that it can be opened and saved as a test."""
        catalog = self.catalog
        entry = next((e for e in catalog.tools.exposed.values() if name in _names_of(e)), None)
        if entry is None:
            return ""
        named = CALL, entry.item.name, entry.name, arguments
        call = CallRecord(catalog.caller, catalog.target.route_key, entry.bundle, *named)
        call.reply, call.duration_ms = result, ms
        self._path.record(call)
        return str(call.id)

    async def close(self) -> None:
        await self._dialler.close()

    def _meant_within(self, name: str, arguments: JsonObject) -> ResolvedCall | None:
        if name in self._switched_off:
            return None
        return super()._meant_within(name, arguments) or ResolvedCall(name, name, arguments, False)


def _names_of(entry: Exposed) -> tuple[str, ...]:
    return entry.name, entry.item.exposed_name, entry.item.name


def _as_error(error: object) -> JsonObject:
    said = as_object(error)
    return protocol.tool_error(f"Error {said.get('code')}: {said.get('message')}")
