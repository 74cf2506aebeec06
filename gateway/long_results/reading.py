"""The tool read_result: a part of a kept result, the lines that have a text, or a JSONPath."""

import asyncio
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gateway.callpath.named_tools import InvalidCall, whole_number
from gateway.callpath.path import CallPath
from gateway.long_results.cutting import RESULT_ID_MEMBER, json_in_text, part_of
from gateway.long_results.kept import KEEP_SECONDS, Kept, StoreDown
from gateway.long_results.shapes import shape_of
from registry.catalog.catalogs import Catalog
from registry.lib import json_paths, jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.lib.large_json.reading import parse
from registry.lib.shares import Shares
from registry.protocol.results import text_blocks

READ_RESULT = "read_result"
DEFINITION = {
    "name": READ_RESULT,
    "description": "Read more of a result that was cut. It is kept for an hour.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "offset": {"type": "integer", "minimum": 0, "description": "In characters."},
            "search": {"type": "string", "description": "Only the lines with this exact text."},
            "path": {"type": "string", "description": "A JSONPath, such as $.rows[0:5].name."},
        },
        "required": ["id"],
    },
    "annotations": {"readOnlyHint": True},
}

# In a longer line, as JSON often has, a search gives only the text around each match.
MAX_LINE_CHARACTERS = 1000
AROUND_MATCH_CHARACTERS = 100
MAX_MATCHES = 100_000
PATH_SECONDS = 5
SHAPE_CHARACTERS = 150
# What a path selects may be the same large value many times over.
MAX_SELECTED_CHARACTERS = 8_000_000

_of_callers = Shares(1)


async def read_result(path: CallPath, catalog: Catalog, arguments: JsonObject) -> JsonObject:
    """Raises InvalidCall. `offset` counts in what `path` and then `search` have selected."""
    result_id, search, json_path = (_text(arguments, name) for name in ("id", "search", "path"))
    offset = whole_number(arguments, "offset", default=0, minimum=0)
    limit = path.result_limit(catalog)
    if limit is None:
        raise InvalidCall("Results are not cut here, so there is none to read.")
    # A result may have megabytes, so a caller reads one at a time.
    async with _of_callers.of(catalog.caller.id):
        kept = await _find(path, catalog, result_id)
        if kept is None:
            raise InvalidCall(
                f"There is no such result. A result is kept for {KEEP_SECONDS // 60} minutes, and "
                "only its own caller can read it. Call the tool again only if it changes nothing."
            )
        text = kept.text
        if json_path:
            text = await _at_path(kept, json_path)
        if search:
            text = await asyncio.to_thread(_lines_with, text, search)
    if offset > len(text):
        raise InvalidCall(f"offset is past the end, which is at {len(text)}.")
    texts = [text[offset:]]
    if len(text) - offset > limit:
        advice = " Add the same search or path." if search or json_path else ""
        texts = part_of(text, offset, limit, result_id, advice)
    return {"content": text_blocks(texts), "_meta": {RESULT_ID_MEMBER: result_id}}


def _text(arguments: JsonObject, name: str) -> str:
    value = arguments.get(name)
    if not isinstance(value, str | None) or (name == "id" and not value):
        raise InvalidCall(f"{name} must be a string.")
    return value or ""


async def _find(path: CallPath, catalog: Catalog, result_id: str) -> Kept | None:
    """Find a kept result, if the caller may still use the tool that gave it."""
    if path.result_store is None:
        return None
    try:
        kept = await path.result_store.find(catalog.caller.id, storable(result_id[:100]))
    except StoreDown:
        raise InvalidCall("The portal cannot reach its database. Try again later.") from None
    if kept is None or not kept.bundle_id:
        return kept
    return kept if path.rights.usable_tool(catalog, kept.bundle_id, kept.tool_name) else None


async def _at_path(kept: Kept, json_path: str) -> str:
    value = await parse(kept.value_json.encode())
    text = await asyncio.to_thread(_selected, value, json_path)
    if text is None and (in_text := await json_in_text(kept)) is not None:
        value = in_text
        text = await asyncio.to_thread(_selected, value, json_path)
    if text is None and isinstance(value, str):
        raise InvalidCall("This result is not JSON, so path does not work. Use search or offset.")
    return text or f"[The path selects nothing in: {shape_of(value, SHAPE_CHARACTERS)}]"


def _selected(value: Any, json_path: str) -> str | None:
    try:
        selection = json_paths.select(json_path, value, PATH_SECONDS)
    except json_paths.InvalidPath as error:
        raise InvalidCall(str(error)) from None
    if not selection.values:
        return None
    if selection.is_singular:
        return jsontext.to_text(selection.values[0])
    texts = []
    size = 0
    for each in selection.values:
        texts.append(jsontext.to_text(each))
        size += len(texts[-1])
        if size > MAX_SELECTED_CHARACTERS or len(texts) >= json_paths.MAX_MATCHES:
            raise InvalidCall("The path selects too much. Narrow it, as with [0:1000].")
    return f"[{','.join(texts)}]"


def _lines_with(text: str, search: str) -> str:
    found = list(islice(_matches(text, search), MAX_MATCHES + 1))
    if len(found) > MAX_MATCHES:
        raise InvalidCall(f"Over {MAX_MATCHES:,} lines have this text. Search for a longer one.")
    return "\n".join(found) or "[No line has this text. Case matters.]"


def _matches(text: str, search: str) -> Iterator[str]:
    position = text.find(search)
    while position >= 0:
        after = position + len(search)
        earliest = max(0, position - MAX_LINE_CHARACTERS)
        start = text.rfind("\n", earliest, position) + 1
        end = text.find("\n", after, after + MAX_LINE_CHARACTERS)
        end = len(text) if end < 0 else end
        if end - start <= MAX_LINE_CHARACTERS:
            yield text[start:end]
        else:
            start = max(start, position - AROUND_MATCH_CHARACTERS)
            end = min(end, after + AROUND_MATCH_CHARACTERS)
            yield f"[at {start}] {text[start:end]}"
        position = text.find(search, end)
