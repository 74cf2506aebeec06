"""A tool's result as one text, and as the one value that a script or a JSONPath gets."""

from contextlib import suppress
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import reading, writing
from registry.protocol import as_list, text_in


def texts_of(result: JsonObject) -> list[str]:
    texts = map(text_in, as_list(result.get("content")))
    return [text for text in texts if text is not None]


def text_of(result: JsonObject) -> str:
    return "\n".join(texts_of(result))


def text_blocks(texts: list[str]) -> list[JsonObject]:
    return [{"type": "text", "text": text} for text in texts]


async def value_of(result: JsonObject) -> Any:
    """Return the result's structuredContent, or else the JSON in its only text, or its text."""
    value = result.get("structuredContent")
    if value is None:
        value = text_of(result)
        if len(texts_of(result)) == 1:
            with suppress(jsontext.InvalidJson):
                value = await reading.parse(value.encode(errors="surrogatepass"))
    return value


async def value_as_json(result: JsonObject) -> str:
    return (await writing.encode(await value_of(result))).decode()
