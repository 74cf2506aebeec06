"""The tool search_tools: its definition, and its reply in full or in brief."""

from gateway.callpath.named_tools import EXECUTE, SEARCH, InvalidCall, whole_number
from gateway.callpath.path import ToolSearch
from registry.catalog.catalogs import Catalog
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol.results import text_blocks
from registry.search.requests import MAX_RESULTS, SearchRequest, SearchResult
from registry.search.signatures import brief_line
from registry.sources.base import Peer

DEFAULT_LIMIT = 10
MAX_BUNDLES_NAMED = 100
DETAILS = ("brief", "full")
NOTHING_FITS = "No tool fits this well. Try other words; there may be none for it."


def definition(catalog: Catalog, tool_search: ToolSearch) -> JsonObject:
    how = (
        "Say what you want to do in plain words"
        if tool_search.uses_meaning
        else "It matches keywords only, so use words from the task"
    )
    detail = _default_detail(catalog)
    returned = "a signature for each tool" if detail == "brief" else "tool definitions"
    use = "call them in run_code" if catalog.mode == "code" else f"run one with {EXECUTE}"
    more = " A tool's name as the query gives its whole definition." if detail == "brief" else ""
    return {
        "name": SEARCH,
        "description": (
            f"Find the tools for a task. {how}, one task a search. Returns {returned}, best "
            f"first; {use}.{more} Servers: {_servers(catalog)}."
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
                "detail": {"type": "string", "enum": list(DETAILS), "default": detail},
            },
            "required": ["query"],
        },
        "annotations": {"readOnlyHint": True},
    }


def _default_detail(catalog: Catalog) -> str:
    return "brief" if catalog.mode == "code" else catalog.replies.search_detail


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


async def search(
    tool_search: ToolSearch, catalog: Catalog, arguments: JsonObject, peer: Peer
) -> JsonObject:
    query = arguments.get("query")
    server = arguments.get("server") or None
    if not isinstance(query, str) or not query.strip():
        raise InvalidCall(
            "query is empty or not a string. Say what you want to do, or give a tool's name."
        )
    if server is not None and not (isinstance(server, str) and server in catalog.tool_counts):
        raise InvalidCall(
            f"There is no server {str(server)[:100]!r}. Servers: {_servers(catalog)}."
        )
    detail = arguments.get("detail") or _default_detail(catalog)
    if detail not in DETAILS:
        raise InvalidCall("detail must be brief or full.")
    limit = whole_number(arguments, "limit", default=DEFAULT_LIMIT, minimum=1)
    if detail == "brief" and (named := _definitions_named(catalog, query, server)):
        return _full_reply(named[:limit], "")
    request = SearchRequest(query, limit, bundle_id=server)
    found = await tool_search.find(catalog, request, peer.owner)
    tools = [catalog.tools.definition_of(match.tool) for match in found.matches]
    reply = _brief_reply if detail == "brief" else _full_reply
    return reply(tools, _notice_of(found))


def _definitions_named(catalog: Catalog, query: str, server: str | None) -> list[JsonObject]:
    named = catalog.tools.for_models.matches(query.strip().strip("\"'`"))
    return [catalog.tools.definition_of(tool) for tool in named if server in (None, tool.bundle.id)]


def _notice_of(found: SearchResult) -> str:
    fits_well = found.matches and found.matches[0].band != "low"
    return " ".join(filter(None, [found.notice, None if fits_well else NOTHING_FITS]))


def _full_reply(tools: list[JsonObject], notice: str) -> JsonObject:
    """Programs parse its one text, so only structuredContent has the notice."""
    return _reply([jsontext.to_text(tools)], tools, notice)


def _brief_reply(tools: list[JsonObject], notice: str) -> JsonObject:
    # Some clients join a result's texts with nothing between them.
    texts = ["\n".join(map(brief_line, tools)), notice and f"\n{notice}"]
    return _reply(list(filter(None, texts)), [{"name": tool["name"]} for tool in tools], notice)


def _reply(texts: list[str], tools: list[JsonObject], notice: str) -> JsonObject:
    return {
        "content": text_blocks(texts),
        "structuredContent": {"tools": tools} | ({"notice": notice} if notice else {}),
    }
