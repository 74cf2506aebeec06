"""What an app may ask of its server: its own bundle's tools and resources, as its user."""

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from gateway.callpath.path import CallPath
from registry import protocol
from registry.catalog import uris
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, apps
from registry.sources.base import Peer
from testbench.calls.calling import CALL_TOOL, READ_RESOURCE, CompletedCall, call_upstream


async def answer(
    path: CallPath, catalog: Catalog, bundle_id: str, method: str, params: JsonObject, peer: Peer
) -> CompletedCall:
    """Raises RpcError for whatever is not the app's to ask. Names are the server's own."""
    if method == CALL_TOOL:
        tool = _own_tool(catalog, bundle_id, params.get("name"))
        params = {"name": tool.name, "arguments": params.get("arguments") or {}}
    elif method == READ_RESOURCE:
        params = {"uri": _own_uri(catalog, bundle_id, params.get("uri"))}
    else:
        return CompletedCall(method, _own_list(catalog, bundle_id, method), 0)
    return await call_upstream(path, catalog, method, params, peer)


def _own_tool(catalog: Catalog, bundle_id: str, name: object) -> Exposed:
    tool = catalog.tools.in_bundle(bundle_id, name) if isinstance(name, str) else None
    if tool is None or not apps.is_visible_to("app", tool.item.definition):
        message = f"The app's server has no tool {str(name)[:200]!r} that an app may call"
        raise RpcError(INVALID_PARAMS, message)
    return tool


def _own_uri(catalog: Catalog, bundle_id: str, uri: object) -> str:
    """An app knows the original URIs, and those that the gateway has put into its results."""
    if not isinstance(uri, str):
        raise RpcError(INVALID_PARAMS, "params.uri must be a string")
    resources = catalog.resources
    for candidate in (uri, resources.naming.expose(bundle_id, uri), uris.prefixed(bundle_id, uri)):
        located = resources.locate(candidate)
        if located and located.bundle.id == bundle_id:
            return candidate
    raise protocol.resource_not_found(uri, "legacy")


def _own_list(catalog: Catalog, bundle_id: str, method: str) -> JsonObject:
    if method == "tools/list":
        own = (tool for tool in catalog.tools.exposed.values() if tool.bundle.id == bundle_id)
        tools = (tool.definition | {"name": tool.item.name} for tool in own)
        return {"tools": [tool for tool in tools if apps.is_visible_to("app", tool)]}
    bundle = catalog.bundles.get(bundle_id)
    if method == "resources/list":
        return {"resources": bundle.contents.resources if bundle else []}
    if method == "resources/templates/list":
        return {"resourceTemplates": bundle.contents.templates if bundle else []}
    raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method[:200]}")
