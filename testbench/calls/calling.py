"""Calling a tool, getting a prompt or reading a resource through the gateway's call path."""

import time
from dataclasses import dataclass

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath, UnknownName, find
from gateway.callpath.records import CallRecord, Outcome, Template
from gateway.scripts.tools import RUN_CODE
from registry import protocol
from registry.catalog import uris
from registry.catalog.catalogs import Catalog, Names
from registry.lib.jsontext import JsonObject
from registry.lib.large_json.reading import unpack
from registry.protocol import RpcError, apps
from registry.sources.base import Peer, TaskClient

CALL_TOOL = "tools/call"
GET_PROMPT = "prompts/get"
READ_RESOURCE = "resources/read"


@dataclass(frozen=True)
class CompletedCall:
    """A call that has ended, with a result or with an error."""

    method: str
    reply: JsonObject | RpcError
    duration_ms: float
    # None for the meta tools and the system resources, which leave no record.
    record: CallRecord | None = None

    @property
    def outcome(self) -> Outcome:
        if self.record:
            return self.record.outcome
        if isinstance(self.reply, RpcError):
            return "error"
        return "tool_error" if self.reply.get("isError") else "ok"

    @property
    def has_app(self) -> bool:
        """Whether it is a tool's result, and the tool has an app to show it."""
        if not self.record or self.method != CALL_TOOL or isinstance(self.reply, RpcError):
            return False
        tool = self.record.bundle.tools_by_name.get(self.record.name)
        return tool is not None and apps.page_uri(tool.definition) is not None

    @property
    def is_script(self) -> bool:
        return self.record is not None and not self.record.bundle.id

    @property
    def response(self) -> JsonObject:
        """The reply as a whole JSON-RPC response."""
        return protocol.response(1, self.reply)


async def make_call(
    path: CallPath,
    catalog: Catalog,
    method: str,
    params: JsonObject,
    peer: Peer,
    template: Template | None = None,
) -> CompletedCall:
    """Make one call. An upstream's error is returned. Raises RpcError if nothing can be called."""
    started = time.perf_counter()
    resource = path.system_resource(catalog, params.get("uri")) if method == READ_RESOURCE else None
    if resource:
        result = await resource.contents(catalog)
    elif method == CALL_TOOL and _is_meta_tool(catalog, params["name"]):
        ended = await meta_tools.call(path, catalog, params, with_tasks(peer))
        if isinstance(ended, CallRecord) and params["name"] == RUN_CODE:
            return CompletedCall(method, ended.result(), ended.duration_ms, ended)
        result = await unpack(ended.result() if isinstance(ended, CallRecord) else ended)
    else:
        return await call_upstream(path, catalog, method, params, peer, template)
    return CompletedCall(method, result, (time.perf_counter() - started) * 1000)


async def call_upstream(
    path: CallPath,
    catalog: Catalog,
    method: str,
    params: JsonObject,
    peer: Peer,
    template: Template | None = None,
) -> CompletedCall:
    """As make_call(), but never to a meta tool or a system resource."""
    handlers = {
        CALL_TOOL: path.call_tool,
        GET_PROMPT: path.get_prompt,
        READ_RESOURCE: path.read_resource,
    }
    record = await handlers[method](catalog, params, with_tasks(peer), template)
    # The bench looks into what the gateway only relays.
    record.reply = await unpack(record.reply)
    return CompletedCall(method, record.reply or {}, record.duration_ms, record)


def with_tasks(peer: Peer) -> Peer:
    """The bench takes a task wherever one is offered, and waits for its result."""
    return peer._replace(task=peer.task or TaskClient())


def params_for(
    catalog: Catalog, method: str, name: str, arguments: JsonObject, server_id: str = ""
) -> JsonObject:
    """Build a call's params, with the name or URI that the catalog exposes.

    With a `server_id`, `name` may also be the server's original name or URI.
    """
    if server_id and server_id not in catalog.reachable:
        raise UnknownName(f"Unknown server: {server_id[:200]}")
    if method == READ_RESOURCE:
        return {"uri": _exposed_uri(catalog, name, server_id)}
    return {"name": _exposed_name(catalog, method, name, server_id), "arguments": arguments}


def names_for(catalog: Catalog, method: str) -> Names:
    """Return the catalog's tools for tools/call, and its prompts for prompts/get."""
    return catalog.tools if method == CALL_TOOL else catalog.prompts


def noun_for(method: str) -> str:
    return "tool" if method == CALL_TOOL else "prompt"


def _exposed_uri(catalog: Catalog, uri: str, server_id: str) -> str:
    if not server_id or catalog.has_original_names:
        return uri
    prefix_and_rest = uris.split(uri)
    if prefix_and_rest is not None and prefix_and_rest[0] == server_id:
        return uri
    return uris.prefixed(server_id, uri)


def _exposed_name(catalog: Catalog, method: str, name: str, server_id: str) -> str:
    names = names_for(catalog, method)
    if server_id:
        entry = names.in_bundle(server_id, name)
        if entry is None:
            raise UnknownName(f"Unknown {noun_for(method)}: {name[:200]}")
        return entry.name
    if method == CALL_TOOL and _is_meta_tool(catalog, name):
        return name
    return find(names, noun_for(method), name).name


def _is_meta_tool(catalog: Catalog, name: str) -> bool:
    is_upstreams = name in catalog.tools.exposed and name != RUN_CODE
    return not is_upstreams and meta_tools.is_meta_tool_call(catalog, name)
