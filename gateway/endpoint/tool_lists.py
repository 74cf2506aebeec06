"""The answer to tools/list, which depends on the mode, and on what the client can do."""

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath
from gateway.endpoint.tasks.store import may_be_task
from gateway.long_results import reading
from registry.catalog.catalogs import Catalog, Names
from registry.lib.jsontext import JsonObject
from registry.protocol import apps, as_object, tasks
from registry.sources.base import Peer


def tools_for(path: CallPath, catalog: Catalog, peer: Peer) -> list[JsonObject]:
    if catalog.mode != "full":
        tools = meta_tools.definitions(catalog, path.tool_search)
    elif apps.is_host(peer.capabilities):
        tools = catalog.tools.listed + _under_their_app_names(catalog.tools)
    else:
        # Tools that are only for apps are left out, or this client would offer them to its model.
        tools = catalog.tools.for_models.listed
    if path.result_limit(catalog):
        others = (tool for tool in tools if tool["name"] != reading.READ_RESULT)
        tools = [*map(_without_output_schema, others), reading.DEFINITION]
    if catalog.tools.has_tasks:
        return [_with_task_support(catalog, tool, peer) for tool in tools]
    return tools


def _without_output_schema(tool: JsonObject) -> JsonObject:
    """A result that was cut has no structuredContent, which a client would take for a fault."""
    return {name: value for name, value in tool.items() if name != "outputSchema"}


def _under_their_app_names(tools: Names) -> list[JsonObject]:
    """A host may let an app call only what is listed, and an app knows only the original names."""
    return [
        apps.only_for_apps(tools.definition_of(entry)) | {"name": name}
        for name, entry in tools.by_app_name.items()
    ]


def _with_task_support(catalog: Catalog, tool: JsonObject, peer: Peer) -> JsonObject:
    """No tool requires a task here, since the gateway can wait on a client's behalf."""
    needs_member = peer.revision == tasks.LEGACY_REVISION or "execution" in tool
    if not (needs_member and may_be_task(catalog, tool["name"])):
        return tool
    return tool | {"execution": as_object(tool.get("execution")) | {"taskSupport": "optional"}}
