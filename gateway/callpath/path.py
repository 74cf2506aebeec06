"""Finding the tool, prompt or resource that a request names, and calling it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from mcp_types import INVALID_PARAMS

from gateway.callpath import call_log
from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.interceptors.bundle_masks import masked_completion
from gateway.callpath.records import CallRecord, RecordedTaskClient, Template
from gateway.callpath.refused_calls import unknown_call
from gateway.callpath.rights import Rights
from gateway.callpath.sending import failure_error
from gateway.callpath.upstreams import Upstreams
from gateway.long_results.kept import ResultStore
from gateway.scripts.sandbox import Sandbox
from registry import protocol
from registry.catalog.catalogs import Catalog, Names
from registry.catalog.exposure import Exposed
from registry.catalog.resources import Located
from registry.directory.published import PublishedBundle
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, apps, as_object
from registry.protocol.failures import UpstreamFailure
from registry.search.requests import SearchRequest, SearchResult
from registry.sources.base import Item, Peer


class UnknownName(RpcError):
    """A name that is missing or hidden. The caller must not be able to tell which."""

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


def _find_tool(tools: Names, name: object, peer: Peer) -> Exposed:
    """Find a tool. From a host of MCP Apps, an ambiguous name most likely means an app's tool."""
    try:
        return find(tools, "tool", name)
    except UnknownName:
        if apps.is_host(peer.capabilities) and (tool := tools.by_app_name.get(str(name))):
            return tool
        raise


def locate(catalog: Catalog, uri: object, peer: Peer) -> Located:
    if not isinstance(uri, str):
        raise RpcError(INVALID_PARAMS, "params.uri must be a string")
    if located := catalog.resources.locate(uri):
        return located
    raise protocol.resource_not_found(uri, peer.era)


def as_caller_of(peer: Peer, catalog: Catalog, bundle: PublishedBundle) -> Peer:
    """Add who is calling to the peer, if the bundle sends identities or signs in upstream."""
    if bundle.sends_identity:
        token = partial(catalog.directory.issuer.token, catalog.caller, bundle.id)
        peer = peer._replace(identity=token)
    return peer._replace(user_id=catalog.caller.user_id) if bundle.spec.auth else peer


@dataclass(frozen=True, eq=False)
class CallPath:
    """Made by build_call_path().

    Each method raises RpcError if there is nothing to call. Any other outcome is in the record.
    """

    handle: Handler
    upstreams: Upstreams
    tool_search: ToolSearch
    record: Callable[[CallRecord], None]
    rights: Rights
    system_resources: Sequence[SystemResource]
    sandbox: Sandbox
    # None where results always come whole.
    result_store: ResultStore | None

    def result_limit(self, catalog: Catalog) -> int | None:
        return catalog.replies.max_result_characters if self.result_store else None

    async def call_tool(
        self, catalog: Catalog, params: JsonObject, peer: Peer, template: Template | None = None
    ) -> CallRecord:
        catalog = await self.rights.renew(catalog)
        try:
            tool = _find_tool(catalog.tools, params.get("name"), peer)
        except UnknownName:
            await self.record_refused(unknown_call(catalog, "tools/call", params["name"], peer))
            raise
        call = await self._call_named(catalog, "tools/call", tool, params, peer, template)
        if call.outcome == "ok":
            self.tool_search.note_success(catalog, tool, peer.owner)
        return call

    async def resume_task(
        self, catalog: Catalog, call: CallRecord, tool: Exposed, peer: Peer
    ) -> CallRecord:
        """Go on with a call that another process has started, and that has its `resumption`."""
        await self._run(catalog, call, {}, peer, tool.published_item)
        return call

    async def record_refused(self, call: CallRecord) -> None:
        """Record a call that has not passed the interceptors. Only the event loop may record."""
        self.record(call)
        call_log.log_end(call)

    async def get_prompt(
        self, catalog: Catalog, params: JsonObject, peer: Peer, template: Template | None = None
    ) -> CallRecord:
        catalog = await self.rights.renew(catalog)
        try:
            prompt = find(catalog.prompts, "prompt", params.get("name"))
        except UnknownName:
            await self.record_refused(unknown_call(catalog, "prompts/get", params["name"], peer))
            raise
        return await self._call_named(catalog, "prompts/get", prompt, params, peer, template)

    async def read_resource(
        self, catalog: Catalog, params: JsonObject, peer: Peer, template: Template | None = None
    ) -> CallRecord:
        catalog = await self.rights.renew(catalog)
        try:
            located = locate(catalog, params.get("uri"), peer)
        except RpcError:
            if isinstance(uri := params.get("uri"), str):
                await self.record_refused(unknown_call(catalog, "resources/read", uri, peer))
            raise
        bundle = located.bundle
        route_key = catalog.target.route_key
        call = CallRecord(
            catalog.caller, route_key, bundle, "resources/read", located.uri, params["uri"], {}
        )
        call.template = template
        item = bundle.resources.get(located.uri)
        await self._run(catalog, call, params | {"uri": located.uri}, peer, item)
        return call

    def system_resource(self, catalog: Catalog, uri: object) -> SystemResource | None:
        """Find a system resource. An upstream's resource with the same URI takes precedence."""
        if not catalog.caller.is_admin:
            return None
        for resource in self.system_resources:
            if resource.uri == uri and not catalog.resources.find_listed(resource.uri):
                return resource
        return None

    async def complete(self, catalog: Catalog, params: JsonObject, peer: Peer) -> JsonObject:
        """Complete an argument. It is not recorded, since a client asks at each keystroke."""
        catalog = await self.rights.renew(catalog)
        reference = as_object(params.get("ref"))
        if reference.get("type") == "ref/prompt":
            prompt = find(catalog.prompts, "prompt", reference.get("name"))
            bundle = prompt.bundle
            original = {"name": prompt.item.name}
        elif reference.get("type") == "ref/resource":
            located = locate(catalog, reference.get("uri"), peer)
            bundle = located.bundle
            original = {"uri": located.uri}
        else:
            raise RpcError(INVALID_PARAMS, "params.ref.type must be ref/prompt or ref/resource")
        self.rights.check(catalog, bundle.id)
        peer = as_caller_of(peer, catalog, bundle)
        if not bundle.offers("completions"):
            return {"completion": {"values": []}}
        completion: Reply
        try:
            with self.upstreams.use(bundle) as upstream:
                params = params | {"ref": reference | original}
                completion = await upstream.request("completion/complete", params, peer, None)
        except UpstreamFailure as failure:
            completion = failure_error(bundle, failure)
        except RpcError as error:
            completion = error
        return masked_completion(catalog, bundle, completion)

    async def _call_named(
        self,
        catalog: Catalog,
        method: str,
        entry: Exposed,
        params: JsonObject,
        peer: Peer,
        template: Template | None,
    ) -> CallRecord:
        arguments = params.get("arguments")
        name = entry.item.name
        if not isinstance(arguments, protocol.OBJECT_OR_NULL):
            raise RpcError(INVALID_PARAMS, "params.arguments must be an object")
        route_key = catalog.target.route_key
        call = CallRecord(
            catalog.caller, route_key, entry.bundle, method, name, entry.name, arguments or {}
        )
        call.template = template
        await self._run(catalog, call, params | {"name": name}, peer, entry.published_item)
        return call

    async def _run(
        self, catalog: Catalog, call: CallRecord, params: JsonObject, peer: Peer, item: Item | None
    ) -> None:
        call.client = peer.name or catalog.caller.client_name
        call.parent_id = peer.parent_id
        if isinstance(peer.task, RecordedTaskClient):
            peer.task.record = call
        peer = as_caller_of(peer, catalog, call.bundle)
        await self.handle(CallRequest(catalog, call, params, peer, item))
