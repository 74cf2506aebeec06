"""One request through the call path, with its ending as a value."""

import time
from dataclasses import dataclass

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath, UnknownName, find
from gateway.callpath.records import CallRecord, Outcome
from registry import protocol
from registry.catalog import uris
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError
from registry.sources.base import Peer

CALL, GET, READ = "tools/call", "prompts/get", "resources/read"


@dataclass(frozen=True)
class Answer:
    method: str
    reply: JsonObject | RpcError
    duration_ms: float
    # The portal's own tools and resources leave no record.
    call: CallRecord | None = None

    @property
    def outcome(self) -> Outcome:
        if self.call:
            return self.call.outcome
        if isinstance(self.reply, RpcError):
            return "error"
        return "tool_error" if self.reply.get("isError") else "ok"

    @property
    def response(self) -> JsonObject:
        return protocol.response(1, self.reply)


async def perform(
    path: CallPath, catalog: Catalog, method: str, params: JsonObject, peer: Peer
) -> Answer:
    """Raises RpcError if there is nothing to call."""
    started = time.perf_counter()
    if method == READ and (resource := path.system_resource(catalog, params.get("uri"))):
        result = await resource.contents(catalog)
    elif method == CALL and _is_meta_tool(catalog, params["name"]):
        result = await meta_tools.call(path, catalog, params, peer)
    else:
        run = {CALL: path.call_tool, GET: path.get_prompt, READ: path.read_resource}[method]
        call = await run(catalog, params, peer)
        return Answer(method, call.reply or {}, call.duration_ms, call)
    return Answer(method, result, (time.perf_counter() - started) * 1000)


def params_for(
    catalog: Catalog, method: str, name: str, arguments: JsonObject, server_id: str = ""
) -> JsonObject:
    """Names the thing as the catalog does. With a server, its original name or URI will do."""
    if server_id and server_id not in catalog.reachable:
        raise UnknownName(f"Unknown server: {server_id[:200]}")
    if method == READ:
        is_exposed = (named := uris.split(name)) is not None and named[0] == server_id
        is_kept = is_exposed or not server_id or catalog.has_original_names
        return {"uri": name if is_kept else uris.prefixed(server_id, name)}
    names, kind = (catalog.tools, "tool") if method == CALL else (catalog.prompts, "prompt")
    if not server_id:
        is_meta = method == CALL and _is_meta_tool(catalog, name)
        return {"name": name if is_meta else find(names, kind, name).name, "arguments": arguments}
    if (entry := names.in_bundle(server_id, name)) is None:
        raise UnknownName(f"Unknown {kind}: {name[:200]}")
    return {"name": entry.name, "arguments": arguments}


def _is_meta_tool(catalog: Catalog, name: str) -> bool:
    return name not in catalog.tools.exposed and meta_tools.is_meta_tool_call(catalog, name)
