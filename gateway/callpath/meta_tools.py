"""The gateway's own tools: which of them each mode has, and calling them.

Their errors are tool results, from which an agent can correct itself.
"""

from gateway.callpath import search_tool
from gateway.callpath.named_tools import EXECUTE, SEARCH, InvalidCall, as_arguments, resolve
from gateway.callpath.path import CallPath, ToolSearch
from gateway.callpath.records import CallRecord
from gateway.long_results import reading
from gateway.scripts import tools as script_tools
from registry.catalog.catalogs import Catalog
from registry.catalog.names import META_TOOLS
from registry.lib.jsontext import JsonObject
from registry.protocol import tool_error
from registry.sources.base import Peer

__all__ = ["EXECUTE", "SEARCH", "call", "definitions", "is_meta_tool_call"]

_EXECUTE_DEFINITION = {
    "name": EXECUTE,
    "description": f"Run a tool that {SEARCH} found, and return its result.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": f"The name that {SEARCH} gave."},
            "arguments": {
                "type": "object",
                "description": "Arguments that fit the tool's inputSchema.",
                "additionalProperties": True,
            },
        },
        "required": ["name"],
    },
}


def definitions(catalog: Catalog, tool_search: ToolSearch) -> list[JsonObject]:
    """The two tools of meta mode, or of code mode."""
    runner = script_tools.DEFINITION if catalog.mode == "code" else _EXECUTE_DEFINITION
    return [search_tool.definition(catalog, tool_search), runner]


def is_meta_tool_call(catalog: Catalog, name: object) -> bool:
    """Whether the name means one of the gateway's own tools.

    Where such a tool is not listed, an upstream's tool of the same name takes precedence.
    """
    if name == script_tools.RUN_CODE:
        return catalog.mode == "code"
    if name == reading.READ_RESULT:
        return catalog.replies.max_result_characters is not None
    return name in META_TOOLS and (catalog.mode != "full" or name not in catalog.tools.exposed)


async def call(
    path: CallPath, catalog: Catalog, params: JsonObject, peer: Peer
) -> CallRecord | JsonObject:
    """Returns the record of a tool or a script that has run, or else the result itself."""
    catalog = await path.rights.renew(catalog)
    try:
        if params["name"] == script_tools.RUN_CODE:
            return await script_tools.run_code(path, catalog, params, peer)
        arguments = as_arguments(params.get("arguments"))
        if params["name"] == SEARCH:
            return await search_tool.search(path.tool_search, catalog, arguments, peer)
        if params["name"] == reading.READ_RESULT:
            return await reading.read_result(path, catalog, arguments)
        tool, inner_arguments = await resolve(path, catalog, arguments, peer)
    except InvalidCall as error:
        return tool_error(str(error))
    inner = params | {"name": tool.name, "arguments": inner_arguments}
    return await path.call_tool(catalog, inner, peer)
