"""The MCP server `notes-rag`: a few engineering notes, searched by keyword."""

import re
from typing import Annotated, Any

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations
from pydantic import Field

from portal.demo.tool_server import NOTICE

_NOTES = {
    "Gateway architecture": "Agents reach every tool through one gateway, which checks the key, "
    "finds the tool in its catalog, calls the upstream and records the call.",
    "Registry architecture": "A sync job reads a bundle's tools into a snapshot. Agents see the "
    "published snapshot, so a server that is down cannot empty their list.",
    "Database backups": "The orders database is backed up nightly, and a restore is rehearsed on "
    "the first Monday of each month.",
    "Deployment checklist": "Deploy to one replica first, watch its error rate for ten minutes, "
    "then roll out to the rest.",
}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold()))


def _search(query: str) -> list[dict[str, Any]]:
    scores = {
        title: len(_words(query) & _words(f"{title} {note}")) for title, note in _NOTES.items()
    }
    matching = [title for title, score in scores.items() if score > 0]
    best_first = sorted(matching, key=lambda title: -scores[title])
    return [{"title": title, "text": _NOTES[title], "score": scores[title]} for title in best_first]


def server() -> MCPServer[Any]:
    mcp: MCPServer[Any] = MCPServer("notes-rag", version="1.0.0", instructions=NOTICE)

    @mcp.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def search_notes(
        query: Annotated[
            str, Field(description="Words to look for, such as: gateway architecture")
        ],
        limit: Annotated[int, Field(ge=1, le=20, description="The most notes to return.")] = 3,
    ) -> dict[str, Any]:
        """Search the team's engineering notes."""
        return {"notes": _search(query)[:limit], "notice": NOTICE}

    @mcp.prompt()
    async def summarize_architecture(
        topic: Annotated[str, Field(description="What to summarise, such as: gateway")],
        max_length: Annotated[str, Field(description="The most words in the summary.")] = "150",
    ) -> str:
        """Ask for a summary of what the notes say about a part of the architecture."""
        notes = "\n".join(f"- {note['title']}: {note['text']}" for note in _search(topic))
        return (
            f"Summarise the architecture of {topic} in at most {max_length} words, "
            f"from these notes:\n{notes or '(no note matches)'}\n\n{NOTICE}"
        )

    return mcp
