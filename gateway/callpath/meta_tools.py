"""search_tools and execute_tool, the two tools of meta mode.

Their errors are tool results, from which an agent can correct itself.
"""

import asyncio
from collections import Counter
from difflib import get_close_matches
from typing import Any

from gateway.callpath.path import CallPath, ToolSearch
from gateway.callpath.refused_calls import invalid_call, unknown_call
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.catalog.names import META_TOOLS
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import tool_error
from registry.search.requests import MAX_RESULTS, SearchRequest
from registry.sources.base import Peer, TwoSpellings

SEARCH, EXECUTE = META_TOOLS
DEFAULT_LIMIT = 10
MAX_BUNDLES_NAMED = 100
MAX_SUGGESTIONS = 5
MAX_CANDIDATES = 200


class _InvalidCall(Exception):
    pass


def definitions(catalog: Catalog, tool_search: ToolSearch) -> list[JsonObject]:
    how = (
        "Say what you want to do in plain words"
        if tool_search.uses_meaning
        else "It matches keywords only, so use words from the task"
    )
    search = {
        "name": SEARCH,
        "description": (
            f"Find the tools for a task. {how}, one task a search. Returns tool definitions, best "
            f"first; run one with {EXECUTE}. Servers: {_servers(catalog)}."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "query": {"type": "string", "description": "The task, or a tool's name."},
                "limit": {
                    "type": "integer",
                    "minimum": 1,
                    "maximum": MAX_RESULTS,
                    "default": DEFAULT_LIMIT,
                },
                "server": {"type": "string", "description": "Search only this server."},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": True},
    }
    execute = {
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
    return [search, execute]


def _servers(catalog: Catalog) -> str:
    counts = catalog.tool_counts
    named = []
    for bundle_id, count in list(counts.items())[:MAX_BUNDLES_NAMED]:
        title = catalog.reachable[bundle_id].title
        tools = "1 tool" if count == 1 else f"{count} tools"
        named.append(f"{bundle_id} ({title}, {tools})" if title else f"{bundle_id} ({tools})")
    if len(counts) > MAX_BUNDLES_NAMED:
        named.append(f"and {len(counts) - MAX_BUNDLES_NAMED} more")
    return ", ".join(named) or "none"


def is_meta_tool_call(catalog: Catalog, name: object) -> bool:
    """Whether the name means a meta tool. In full mode, an upstream's tool takes precedence."""
    return name in META_TOOLS and (catalog.is_meta or name not in catalog.tools.exposed)


async def call(path: CallPath, catalog: Catalog, params: JsonObject, peer: Peer) -> JsonObject:
    catalog = await path.rights.renew(catalog)
    try:
        arguments = _as_object(params.get("arguments"))
        if params["name"] == SEARCH:
            return await _search(path.tool_search, catalog, arguments, peer)
        tool, inner_arguments = await _resolve(path, catalog, arguments, peer)
    except _InvalidCall as error:
        return tool_error(str(error))
    inner = params | {"name": tool.name, "arguments": inner_arguments}
    return (await path.call_tool(catalog, inner, peer)).result()


def _as_object(value: Any) -> JsonObject:
    """Read the arguments. Models often send an object as a string of JSON."""
    if isinstance(value, str):
        try:
            value = jsontext.parse(value) if value.strip() else None
        except jsontext.InvalidJson as error:
            raise _InvalidCall(
                f"arguments must be an object. The string that was sent is {error}."
            ) from None
    if not isinstance(value, dict | None):
        raise _InvalidCall("arguments must be an object.")
    return value or {}


async def _search(
    tool_search: ToolSearch, catalog: Catalog, arguments: JsonObject, peer: Peer
) -> JsonObject:
    query = arguments.get("query")
    server = arguments.get("server") or None
    if not isinstance(query, str) or not query.strip():
        raise _InvalidCall(
            "query is empty or not a string. Say what you want to do, or give a tool's name."
        )
    if server is not None and not (isinstance(server, str) and server in catalog.tool_counts):
        raise _InvalidCall(
            f"There is no server {str(server)[:100]!r}. Servers: {_servers(catalog)}."
        )
    found = await tool_search.find(
        catalog, SearchRequest(query, _limit(arguments.get("limit")), bundle_id=server), peer.owner
    )
    tools = [catalog.tools.definition_of(match.tool) for match in found.matches]
    structured: JsonObject = {"tools": tools}
    if found.notice:
        structured["notice"] = found.notice
    text = {"type": "text", "text": jsontext.to_text(tools)}
    return {"content": [text], "structuredContent": structured}


def _limit(value: Any) -> int:
    digits = str(DEFAULT_LIMIT if value is None else value).removesuffix(".0")
    if not (digits.isascii() and digits.isdigit() and digits.strip("0")):
        raise _InvalidCall("limit must be a whole number, 1 or more.")
    return int(digits.lstrip("0")[:9])


async def _resolve(
    path: CallPath, catalog: Catalog, arguments: JsonObject, peer: Peer
) -> tuple[Exposed, JsonObject]:
    if not isinstance(name := arguments.get("name"), str) or not name:
        raise _InvalidCall(f"name must be the name of a tool. Find one with {SEARCH}.")
    match catalog.tools.for_models.matches(name):
        case []:
            await path.record_refused(unknown_call(catalog, "tools/call", name, peer))
            suggestion = await asyncio.to_thread(_suggestion, catalog, name[:200])
            raise _InvalidCall(f"Unknown tool: {name[:200]}. {suggestion}")
        case [tool]:
            pass
        case several:
            await path.record_refused(unknown_call(catalog, "tools/call", name, peer))
            raise _InvalidCall(
                f"The name {name} is ambiguous. Use one of: {', '.join(t.name for t in several)}."
            )
    inner: JsonObject = {}
    try:
        inner = _as_object(arguments.get("arguments"))
        if "arguments" not in arguments:
            misplaced = (arguments.keys() - {"name"}) & set(tool.item.text.parameters)
            if misplaced:
                raise _InvalidCall(f"Put {', '.join(sorted(misplaced))} inside arguments.")
        if violations := tool.item.argument_check.violations(tool.item.in_listed_spelling(inner)):
            raise _InvalidCall(f"{'; '.join(violations)}.")
    except (_InvalidCall, TwoSpellings) as error:
        fault = f"Invalid arguments for {tool.name}: {error}"
        await path.record_refused(invalid_call(catalog, tool, inner, peer, fault))
        schema = jsontext.to_text(tool.item.definition["inputSchema"])
        raise _InvalidCall(f"{fault} Its inputSchema is: {schema}") from None
    return tool, inner


def _suggestion(catalog: Catalog, name: str) -> str:
    advice = f"{SEARCH} finds tools by what they do."
    if similar := _similar_names(catalog, name.lower()):
        return f"Did you mean: {', '.join(similar)}? {advice}"
    return advice


def _similar_names(catalog: Catalog, name: str) -> list[str]:
    names_by_spelling: dict[str, list[str]] = {}
    for tool in catalog.tools.for_models.exposed.values():
        for spelling in {tool.name.lower(), tool.item.name.lower()}:
            names_by_spelling.setdefault(spelling, []).append(tool.name)
    # Comparing with each of thousands in full would take seconds.
    trigrams = {name[start : start + 3] for start in range(len(name))}
    shared_trigrams = Counter[str]()
    for spelling in names_by_spelling:
        shared_trigrams[spelling] = sum(trigram in spelling for trigram in trigrams)
    candidates = [spelling for spelling, _ in shared_trigrams.most_common(MAX_CANDIDATES)]
    closest = get_close_matches(name, candidates, MAX_SUGGESTIONS)
    names = (each for spelling in closest for each in names_by_spelling[spelling])
    return list(dict.fromkeys(names))[:MAX_SUGGESTIONS]
