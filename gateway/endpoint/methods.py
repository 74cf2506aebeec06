"""The methods that mean the same in both eras."""

import asyncio

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from gateway.callpath import meta_tools
from gateway.callpath.path import CallPath
from gateway.endpoint.tool_lists import tools_for
from gateway.long_results.cutting import result_for_agent
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.protocol import APPS_EXTENSION, MODERN, RpcError, tasks
from registry.sources.base import Peer

MAX_TOOLS_LISTED_ON_LOOP = 1000


def describe_server(path: CallPath, catalog: Catalog, revision: str) -> JsonObject:
    """The members that the results of initialize and server/discover have in common."""
    description: JsonObject = {
        "capabilities": _with_tasks(_capabilities(path, catalog), catalog, revision)
    }
    if instructions := _instructions(catalog):
        description["instructions"] = instructions
    return description


def _capabilities(path: CallPath, catalog: Catalog) -> JsonObject:
    def any_offers(capability: str, flag: str | None = None) -> bool:
        return any(bundle.offers(capability, flag) for bundle in catalog.bundles.values())

    capabilities: JsonObject = {"tools": {"listChanged": True}}
    if any_offers("prompts"):
        capabilities["prompts"] = {"listChanged": True}
    if any_offers("resources") or _system_resources(path, catalog):
        capabilities["resources"] = {
            "listChanged": True,
            "subscribe": any_offers("resources", "subscribe"),
        }
    if any_offers("completions"):
        capabilities["completions"] = {}
    if any(bundle.offers("logging") for bundle in catalog.reachable.values()):
        capabilities["logging"] = {}
    for bundle in catalog.bundles.values():
        extensions = bundle.contents.capabilities.get("extensions", {})
        if APPS_EXTENSION in extensions:
            capabilities["extensions"] = {APPS_EXTENSION: extensions[APPS_EXTENSION]}
    return capabilities


def _with_tasks(capabilities: JsonObject, catalog: Catalog, revision: str) -> JsonObject:
    if catalog.tools.has_tasks and revision == MODERN:
        return tasks.with_extension(capabilities)
    if catalog.tools.has_tasks and revision == tasks.LEGACY_REVISION:
        # There is no tasks/list, since no replica knows all of a caller's tasks.
        return capabilities | {"tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}
    return capabilities


def _instructions(catalog: Catalog) -> str:
    bundles = [bundle for bundle in catalog.bundles.values() if bundle.contents.instructions]
    if catalog.has_original_names and len(catalog.bundles) == len(bundles) == 1:
        return bundles[0].contents.instructions
    return "\n\n".join(f"# {bundle.id}\n\n{bundle.contents.instructions}" for bundle in bundles)


def _system_resources(path: CallPath, catalog: Catalog) -> list[JsonObject]:
    """Listed at /mcp only, so that a route shows just what was put in it."""
    if catalog.caller.is_admin and catalog.target.kind == "all":
        return [resource.definition for resource in path.system_resources]
    return []


async def answer(
    path: CallPath, catalog: Catalog, method: str, params: JsonObject, peer: Peer
) -> JsonObject:
    match method:
        case "tools/call" if meta_tools.is_meta_tool_call(catalog, params.get("name")):
            ended = await meta_tools.call(path, catalog, params, peer)
            return (
                ended if isinstance(ended, dict) else await result_for_agent(path, catalog, ended)
            )
        case "tools/call":
            call = await path.call_tool(catalog, params, peer)
            return await result_for_agent(path, catalog, call)
        case "prompts/get":
            return (await path.get_prompt(catalog, params, peer)).result()
        case "resources/read":
            if resource := path.system_resource(catalog, params.get("uri")):
                return await resource.contents(catalog)
            return (await path.read_resource(catalog, params, peer)).result()
        case "completion/complete":
            return await path.complete(catalog, params, peer)
    if catalog.tool_counts.total() > MAX_TOOLS_LISTED_ON_LOOP and catalog.mode == "full":
        listing = await asyncio.to_thread(_listing, path, catalog, method, peer)
    else:
        listing = _listing(path, catalog, method, peer)
    if params.get("cursor"):
        raise RpcError(
            INVALID_PARAMS, "Invalid cursor: every list has only one page, so send no cursor"
        )
    return listing


def _listing(path: CallPath, catalog: Catalog, method: str, peer: Peer) -> JsonObject:
    match method:
        case "tools/list":
            return {"tools": tools_for(path, catalog, peer)}
        case "prompts/list":
            return {"prompts": catalog.prompts.listed}
        case "resources/list":
            return {"resources": catalog.resources.listed + _system_resources(path, catalog)}
        case "resources/templates/list":
            return {"resourceTemplates": catalog.resources.templates}
    raise RpcError(METHOD_NOT_FOUND, f"Method not found: {method[:200]}")
