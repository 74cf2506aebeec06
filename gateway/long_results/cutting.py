"""Giving an agent the start of a long result, and keeping the whole for it."""

import secrets
from contextlib import suppress
from typing import Any

from gateway.callpath.path import CallPath
from gateway.callpath.records import CallRecord
from gateway.long_results.kept import Kept, StoreDown
from gateway.long_results.shapes import shape_of
from registry.catalog.catalogs import Catalog
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import reading, writing
from registry.protocol import apps, as_list, as_object, text_in
from registry.protocol.results import text_blocks, text_of, texts_of, value_of

RESULT_ID_MEMBER = "toolwharf/resultId"
# On an anonymous route, whoever has the ID has the result.
ID_BYTES = 12
MAX_SHAPE_CHARACTERS = 1000
# Roughly the length of a note without its shape.
NOTE_CHARACTERS = 150


async def result_for_agent(path: CallPath, catalog: Catalog, call: CallRecord) -> JsonObject:
    """Return the call's masked result, cut to the URL's limit. Raises the call's RpcError."""
    limit = path.result_limit(catalog)
    if limit is None or path.result_store is None or _is_for_an_app(call):
        return call.result()
    result: JsonObject = await reading.unpack(call.result(), keep={"structuredContent"})
    structured = result.get("structuredContent")
    size = sum(map(len, texts_of(result)))
    if structured is not None:
        size += len(writing.start_of(structured, limit + 1))
    if size <= limit:
        return result
    kept, advice = await _prepare_to_keep(call, result, limit)
    result_id = secrets.token_hex(ID_BYTES)
    meta = as_object(result.get("_meta"))
    try:
        await path.result_store.keep(catalog.caller.id, result_id, kept)
    except StoreDown:
        note = "\n[Cut. The call has run, but the rest could not be kept: the database is down.]"
        texts = [kept.text[: limit - len(note)], note]
    else:
        meta = meta | {RESULT_ID_MEMBER: result_id}
        texts = part_of(kept.text, 0, limit, result_id, advice)
    not_text = [block for block in as_list(result.get("content")) if text_in(block) is None]
    cut = {name: value for name, value in result.items() if name != "structuredContent"}
    return cut | {"content": [*text_blocks(texts), *not_text], "_meta": meta}


def part_of(text: str, offset: int, limit: int, result_id: str, advice: str = "") -> list[str]:
    """A part of the text and a note on how to read on, which together keep to the limit."""
    call = f'read_result {{"id":"{result_id}"'

    def note(end: int) -> str:
        if end >= len(text):
            return f"\n[The text is whole. Its structuredContent is in {call}}}.{advice}]"
        place = f"{end} of {len(text)} characters"
        return f'\n[Cut at {place}. {call},"offset":{end}}} reads on.{advice}]'

    room = limit - max(len(note(len(text))), len(note(len(text) - 1)))
    return [text[offset : offset + room], note(offset + room)]


async def json_in_text(kept: Kept) -> Any:
    """Parse the result's text. Returns None if it is not JSON.

    A tool that reads a JSON file often gives it as one string inside structuredContent.
    """
    with suppress(jsontext.InvalidJson):
        return await reading.parse(kept.text.encode(errors="surrogatepass"))
    return None


async def _prepare_to_keep(call: CallRecord, result: JsonObject, limit: int) -> tuple[Kept, str]:
    """Return what is to be kept of a result, and the advice on how to read it."""
    value = await value_of(result)
    encoded = await writing.encode(value)
    value_json = encoded.decode()
    kept = Kept(call.bundle.id, call.name, text_of(result) or value_json, value_json)
    if result.get("structuredContent") is not None:
        # It may still be packed, and only plain values have a shape.
        value = await reading.parse(encoded)
        if kept.text in as_object(value).values():
            value = await json_in_text(kept)
    return kept, _advice_for(value, limit)


def _advice_for(value: Any, limit: int) -> str:
    if not isinstance(value, dict | list):
        return ' "search" finds lines by their text.'
    # Even at the lowest limit, the note must leave room for the start of the result.
    room = min((limit - NOTE_CHARACTERS) // 3, MAX_SHAPE_CHARACTERS)
    return f' "path" takes a JSONPath into: {shape_of(value, room)}'


def _is_for_an_app(call: CallRecord) -> bool:
    """Such a result never enters a model's context, and an app could not read on."""
    tool = call.bundle.tools_by_name.get(call.name)
    return tool is not None and not apps.is_visible_to("model", tool.definition)
