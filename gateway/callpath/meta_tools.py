"""The two tools of meta mode. Their errors are results, from which an agent can correct itself."""

from collections import Counter
from difflib import get_close_matches
from typing import Any

from gateway.callpath.path import CallPath, ToolSearch
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.catalog.names import META_TOOLS
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import tool_error
from registry.search.requests import MAX_RESULTS, SearchRequest
from registry.sources.base import Peer

SEARCH, EXECUTE = META_TOOLS
DEFAULT_LIMIT = 10
MAX_BUNDLES_NAMED = 100
MAX_SUGGESTIONS = 5


class _Mistake(Exception):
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
        about = [catalog.reachable[bundle_id].title, f"{count} tool{'s' * (count != 1)}"]
        named.append(f"{bundle_id} ({', '.join(filter(None, about))})")
    more = [f"and {len(counts) - len(named)} more"] if len(counts) > len(named) else []
    return ", ".join(named + more) or "none"


def is_meta_tool_call(catalog: Catalog, name: object) -> bool:
    """In full mode, an upstream's own tool of that name wins."""
    return name in META_TOOLS and (catalog.is_meta or name not in catalog.tools.exposed)


async def call(path: CallPath, catalog: Catalog, params: JsonObject, peer: Peer) -> JsonObject:
    try:
        arguments = _as_object(params.get("arguments"))
        if params["name"] == SEARCH:
            return await _search(path.tool_search, catalog, arguments, peer)
        tool, inner_arguments = _resolve(catalog, arguments)
    except _Mistake as mistake:
        return tool_error(str(mistake))
    inner = params | {"name": tool.name, "arguments": inner_arguments}
    return (await path.call_tool(catalog, inner, peer)).result()


def _as_object(value: Any) -> JsonObject:
    """Models often send an object as a string of JSON."""
    if isinstance(value, str):
        try:
            value = jsontext.parse(value) if value.strip() else None
        except jsontext.InvalidJson as error:
            raise _Mistake(
                f"arguments must be an object. The string that was sent is {error}."
            ) from None
    if not isinstance(value, dict | None):
        raise _Mistake("arguments must be an object.")
    return value or {}


async def _search(
    tool_search: ToolSearch, catalog: Catalog, arguments: JsonObject, peer: Peer
) -> JsonObject:
    query, server = arguments.get("query"), arguments.get("server") or None
    if not isinstance(query, str) or not query.strip():
        raise _Mistake(
            "query is empty or not a string. Say what you want to do, or give a tool's name."
        )
    if server is not None and not (isinstance(server, str) and server in catalog.tool_counts):
        raise _Mistake(f"There is no server {str(server)[:100]!r}. Servers: {_servers(catalog)}.")
    found = await tool_search.find(
        catalog, SearchRequest(query, _limit(arguments.get("limit")), bundle_id=server), peer.owner
    )
    tools = [catalog.tools.definition_of(match.tool) for match in found.matches]
    return {
        "content": [{"type": "text", "text": jsontext.to_text(tools)}],
        "structuredContent": {"tools": tools} | ({"notice": found.notice} if found.notice else {}),
    }


def _limit(value: Any) -> int:
    digits = str(DEFAULT_LIMIT if value is None else value).removesuffix(".0")
    if not (digits.isascii() and digits.isdigit() and digits.strip("0")):
        raise _Mistake("limit must be a whole number, 1 or more.")
    return int(digits.lstrip("0")[:9])


def _resolve(catalog: Catalog, arguments: JsonObject) -> tuple[Exposed, JsonObject]:
    if not isinstance(name := arguments.get("name"), str) or not name:
        raise _Mistake(f"name must be the name of a tool. Find one with {SEARCH}.")
    match catalog.tools.matches(name):
        case []:
            raise _Mistake(f"Unknown tool: {name[:200]}. {_suggestion(catalog, name[:200])}")
        case [tool]:
            pass
        case several:
            raise _Mistake(
                f"The name {name} is ambiguous. Use one of: {', '.join(t.name for t in several)}."
            )
    try:
        inner = _as_object(arguments.get("arguments"))
        if "arguments" not in arguments and (
            stray := (arguments.keys() - {"name"}) & set(tool.item.text.parameters)
        ):
            raise _Mistake(f"Put {', '.join(sorted(stray))} inside arguments.")
        if violations := tool.item.argument_check.violations(inner):
            raise _Mistake(f"{'; '.join(violations)}.")
    except _Mistake as mistake:
        schema = jsontext.to_text(tool.item.definition["inputSchema"])
        raise _Mistake(
            f"Invalid arguments for {tool.name}: {mistake} Its inputSchema is: {schema}"
        ) from None
    return tool, inner


def _suggestion(catalog: Catalog, name: str) -> str:
    spellings: dict[str, list[str]] = {}
    for tool in catalog.tools.exposed.values():
        for spelling in {tool.name.lower(), tool.item.name.lower()}:
            spellings.setdefault(spelling, []).append(tool.name)
    # Comparing with each of thousands in full would hold up other calls.
    triples = {name.lower()[start : start + 3] for start in range(len(name))}
    likely = Counter(
        {spelling: sum(triple in spelling for triple in triples) for spelling in spellings}
    )
    near = get_close_matches(
        name.lower(), [spelling for spelling, _ in likely.most_common(200)], MAX_SUGGESTIONS
    )
    names = list(dict.fromkeys(each for spelling in near for each in spellings[spelling]))[
        :MAX_SUGGESTIONS
    ]
    return (
        f"Did you mean: {', '.join(names)}? " * bool(names)
        + f"{SEARCH} finds tools by what they do."
    )
