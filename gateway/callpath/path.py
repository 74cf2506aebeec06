"""Finding what a request names, calling it, and recording the call."""

import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from gateway.callpath import call_log
from gateway.callpath.links import Links
from gateway.callpath.records import CallRecord
from gateway.callpath.rights import ActiveCall, Rights
from gateway.callpath.upstreams import Upstreams
from registry import protocol
from registry.catalog.catalogs import Catalog, Names
from registry.catalog.exposure import Exposed
from registry.catalog.resources import Located
from registry.directory.published import PublishedBundle
from registry.lib import jsontext, tracing
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object
from registry.protocol.failures import InvalidReply, UpstreamFailure
from registry.search.requests import SearchRequest, SearchResult
from registry.sources.base import Item, Peer

# The list without which a result is of no use to any client.
_ESSENTIALS = {"prompts/get": "messages", "resources/read": "contents"}

# Returns the params with the new span as their parent, and what ends the span.
SpanStarter = Callable[[CallRecord, JsonObject], tuple[JsonObject, Callable[[], None]]]


class UnknownName(RpcError):
    """Missing or hidden, which must look the same."""

    def __init__(self, message: str) -> None:
        super().__init__(INVALID_PARAMS, message)


@dataclass(frozen=True)
class SystemResource:
    """A resource of the portal's own, for admins."""

    uri: str
    name: str
    description: str
    read: Callable[[Catalog], Awaitable[object]]

    @property
    def definition(self) -> JsonObject:
        described = {"uri": self.uri, "name": self.name, "description": self.description}
        return described | {"mimeType": "application/json"}

    async def contents(self, catalog: Catalog) -> JsonObject:
        text = jsontext.to_indented_text(await self.read(catalog))
        return {"contents": [{"uri": self.uri, "mimeType": "application/json", "text": text}]}


class ToolSearch(Protocol):
    @property
    def uses_meaning(self) -> bool: ...

    async def find(
        self, catalog: Catalog, ask: SearchRequest, owner: str | None
    ) -> SearchResult: ...

    def note_success(self, catalog: Catalog, tool: Exposed, owner: str | None) -> None: ...


def find(names: Names, kind: str, name: object) -> Exposed:
    if not isinstance(name, str):
        raise RpcError(INVALID_PARAMS, f"params.name must be the name of a {kind}")
    match names.matches(name):
        case [entry]:
            return entry
        case []:
            raise UnknownName(f"Unknown {kind}: {name[:200]}")
        case several:
            choices = ", ".join(entry.name for entry in several)
            raise UnknownName(f"The {kind} name {name[:200]} is ambiguous. Use one of: {choices}")


def locate(catalog: Catalog, uri: object, peer: Peer) -> Located:
    if not isinstance(uri, str):
        raise RpcError(INVALID_PARAMS, "params.uri must be a string")
    if located := catalog.resources.locate(uri):
        return located
    raise protocol.resource_not_found(uri, peer.era)


def with_callers_account(peer: Peer, catalog: Catalog, bundle: PublishedBundle) -> Peer:
    return peer._replace(user_id=catalog.caller.user_id) if bundle.spec.auth else peer


def failure_message(bundle: PublishedBundle, failure: UpstreamFailure) -> str:
    return f"{bundle.label} failed: {bundle.spec.redactor.text(str(failure))}."


class CallPath:
    """Each method raises RpcError if there is nothing to call. Other endings are in the record."""

    def __init__(
        self, upstreams: Upstreams, record: Callable[[CallRecord], None], tool_search: ToolSearch
    ) -> None:
        self.tool_search = tool_search
        self.upstreams = upstreams
        self.system_resources: Sequence[SystemResource] = ()
        self.record = record
        self.rights = Rights()
        self.start_span: SpanStarter | None = None

    async def call_tool(self, catalog: Catalog, params: JsonObject, peer: Peer) -> CallRecord:
        tool = find(catalog.tools, "tool", params.get("name"))
        call = await self._call_named(catalog, "tools/call", tool, params, peer)
        if call.outcome == "ok":
            self.tool_search.note_success(catalog, tool, peer.owner)
        return call

    async def get_prompt(self, catalog: Catalog, params: JsonObject, peer: Peer) -> CallRecord:
        prompt = find(catalog.prompts, "prompt", params.get("name"))
        return await self._call_named(catalog, "prompts/get", prompt, params, peer)

    async def read_resource(self, catalog: Catalog, params: JsonObject, peer: Peer) -> CallRecord:
        located = locate(catalog, params.get("uri"), peer)
        bundle, route_key = located.bundle, catalog.target.route_key
        call = CallRecord(
            catalog.caller, route_key, bundle, "resources/read", located.uri, params["uri"], {}
        )
        item = bundle.resources.get(located.uri)
        await self._run(catalog, call, params | {"uri": located.uri}, peer, item)
        return call

    def system_resource(self, catalog: Catalog, uri: object) -> SystemResource | None:
        """An upstream's own resource of that name wins."""
        for resource in self.system_resources if catalog.caller.is_admin else ():
            if resource.uri == uri and not catalog.resources.find_listed(resource.uri):
                return resource
        return None

    async def complete(self, catalog: Catalog, params: JsonObject, peer: Peer) -> JsonObject:
        """Not recorded, since a client sends one for each keystroke."""
        reference = as_object(params.get("ref"))
        if reference.get("type") == "ref/prompt":
            prompt = find(catalog.prompts, "prompt", reference.get("name"))
            bundle, original = prompt.bundle, {"name": prompt.item.name}
        elif reference.get("type") == "ref/resource":
            located = locate(catalog, reference.get("uri"), peer)
            bundle, original = located.bundle, {"uri": located.uri}
        else:
            raise RpcError(INVALID_PARAMS, "params.ref.type must be ref/prompt or ref/resource")
        self.rights.check(catalog, bundle.id)
        peer = with_callers_account(peer, catalog, bundle)
        if not bundle.offers("completions"):
            return {"completion": {"values": []}}
        try:
            with self.upstreams.use(bundle) as upstream:
                params = params | {"ref": reference | original}
                return await upstream.request("completion/complete", params, peer, None)
        except UpstreamFailure as failure:
            raise RpcError(INTERNAL_ERROR, failure_message(bundle, failure)) from None

    async def _call_named(
        self, catalog: Catalog, method: str, entry: Exposed, params: JsonObject, peer: Peer
    ) -> CallRecord:
        arguments, name = params.get("arguments"), entry.item.name
        if not isinstance(arguments, protocol.OBJECT_OR_NULL):
            raise RpcError(INVALID_PARAMS, "params.arguments must be an object")
        route_key = catalog.target.route_key
        call = CallRecord(
            catalog.caller, route_key, entry.bundle, method, name, entry.name, arguments or {}
        )
        await self._run(catalog, call, params | {"name": name}, peer, entry.item)
        return call

    async def _run(
        self, catalog: Catalog, call: CallRecord, params: JsonObject, peer: Peer, item: Item | None
    ) -> None:
        tool = call.name if call.method == "tools/call" else None
        use = ActiveCall(self.rights, catalog, call.bundle.id, tool)
        peer = with_callers_account(peer, catalog, call.bundle)
        call_log.log_start(call)
        started = time.perf_counter()
        params, end_span = self.start_span(call, params) if self.start_span else (params, None)
        traced = "_meta" in params and tracing.passed_on.set(tracing.context_in(params["_meta"]))
        try:
            with use, self.upstreams.use(call.bundle) as upstream:
                result = await upstream.request(call.method, params, peer, item)
            _check_shape(call.method, result)
            call.reply = Links(catalog.resources.naming, call.bundle.id).in_result(result)
        except RpcError as error:
            call.reply = _as_the_caller_named_it(error, call)
        except UpstreamFailure as failure:
            call.failure, message = failure, failure_message(call.bundle, failure)
            is_tool = call.method == "tools/call"
            call.reply = (
                protocol.tool_error(message) if is_tool else RpcError(INTERNAL_ERROR, message)
            )
        finally:
            call.duration_ms = (time.perf_counter() - started) * 1000
            if traced:
                tracing.passed_on.reset(traced)
            if end_span:
                end_span()
            self.record(call)
            call_log.log_end(call)


def _check_shape(method: str, result: JsonObject) -> None:
    if result.get("resultType") == "input_required":
        return
    member = _ESSENTIALS.get(method, "content")
    # A tool's result may lack content, as some that are only structured do.
    if not isinstance(result.get(member, None if method in _ESSENTIALS else []), list):
        raise InvalidReply(f"its result has no list named {member!r}")


def _as_the_caller_named_it(error: RpcError, call: CallRecord) -> RpcError:
    data = as_object(error.error.get("data"))
    if call.method == "resources/read" and data.get("uri") == call.name:
        return RpcError.relayed(error.error | {"data": data | {"uri": call.exposed_name}})
    return error
