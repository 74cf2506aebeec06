"""The methods that mean the same in both eras."""

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from gateway.callpath.path import CallPath
from registry.catalog import Catalog
from registry.jsontext import JsonObject
from registry.protocol import RpcError
from registry.sources.base import Peer


def greeting(catalog: Catalog) -> JsonObject:
    """What initialize and server/discover both say."""
    return {"capabilities": {"tools": {}}}


async def answer(
    path: CallPath, catalog: Catalog, method: str, params: JsonObject, peer: Peer
) -> JsonObject:
    match method:
        case "tools/list":
            _refuse_cursor(params)
            return {"tools": [tool.definition for tool in catalog.tools.exposed.values()]}
        case "tools/call":
            return (await path.call_tool(catalog, params, peer)).result()
    raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method[:200]}")


def _refuse_cursor(params: JsonObject) -> None:
    if params.get("cursor"):
        raise RpcError(INVALID_PARAMS, "Invalid cursor: lists come whole, in one page")
