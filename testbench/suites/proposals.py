"""Assertions that a result suggests, for a person to adjust."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gateway.records.bodies import has_gap
from registry.lib.jsontext import JsonObject, JsonPath, storable
from registry.protocol import as_object
from testbench.suites.cases import JSON_TYPES
from testbench.suites.paths import json_in_text
from testbench.variables import escaped

MAX_ASSERTIONS = 12
MAX_EQUAL_TEXT_LENGTH = 200

# Dates, times, UUIDs and hashes differ from run to run. The gateway's URIs are not the server's.
_PASSING_TEXT = re.compile(
    r"\d{4}-\d\d-\d\d|\d:\d\d:\d\d|[0-9a-f]{8}-[0-9a-f]{4}-|\b[0-9a-f]{16,}\b|\b1\d{9,12}\b"
    r"|\b(?:mcp|ui)://",
    re.IGNORECASE,
)
_PASSING_NAME = re.compile(
    r"(?i:(?:^|[_ .-])(?:id|uuid|at|time|timestamp|date|duration|elapsed|ms|nonce|cursor))$"
    r"|[a-z](?:Id|ID|Uuid|UUID|At|Time|Date|Ms|Cursor)$"
)


def propose(
    result: JsonObject, arguments: JsonObject, *, is_error: bool = False
) -> list[JsonObject]:
    """`result` is the error object, of a JSON-RPC error."""
    given = set(map(json.dumps, arguments.values()))
    if is_error:
        found = _of_value(("code",), result.get("code"), given)
    elif "structuredContent" in result:
        found = _of_value(("structuredContent",), result["structuredContent"], given)
    elif isinstance(inner := json_in_text(result), dict | list):
        found = _of_value(("json",), inner, given)
    else:
        found = _of_blocks(result, given)
    return list(islice(found, MAX_ASSERTIONS))


def _of_blocks(result: JsonObject, given: set[str]) -> Iterator[JsonObject]:
    for member in ("content", "contents", "messages"):
        listed = result.get(member)
        for index, block in enumerate(map(as_object, listed if isinstance(listed, list) else [])):
            path: JsonPath = (member, index)
            if member == "messages":
                yield from _of_value((*path, "role"), block.get("role"), given)
                path, block = (*path, "content"), as_object(block.get("content"))
            for key in ("text",) if "text" in block else ("type", "mimeType"):
                yield from _of_value((*path, key), block[key], given) if key in block else ()


def _of_value(path: JsonPath, value: Any, given: set[str]) -> Iterator[JsonObject]:
    if isinstance(value, dict) and value:
        for key in (key for key in value if storable(key) == key and not has_gap(key)):
            yield from _of_value((*path, key), value[key], given)
    elif isinstance(value, list) and value:
        yield from _of_value((*path, 0), value[0], given)
    else:
        yield {"path": _written(path), **_expectation(str(path[-1]), value, given)}


def _expectation(name: str, value: Any, given: set[str]) -> JsonObject:
    text = value if isinstance(value, str) else json.dumps(value)
    # What the caller gave comes back the same, whatever it is called.
    is_passing = (_PASSING_NAME.search(name) or _PASSING_TEXT.search(text)) and json.dumps(
        value
    ) not in given
    if not (is_passing or has_gap(text) or len(text) > MAX_EQUAL_TEXT_LENGTH):
        return {"equals": escaped(value)}
    if isinstance(value, str) and len(start := _lasting_start(value)) >= 12:
        return {"contains": escaped(start)}
    kind = next(kind for kind, types in JSON_TYPES.items() if type(value) in types)
    return {"schema": {"type": kind}}


def _lasting_start(text: str) -> str:
    """Whole words, up to the first that may not be there the next time."""
    words = re.match(r"(?:[^\W\d]+[ ,.:'-]+(?<!mcp:))*", text.lstrip()[:80])
    return words[0].strip() if words else ""


def _written(path: JsonPath) -> str:
    def step(key: str | int) -> str:
        is_plain = isinstance(key, str) and re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII)
        return f".{key}" if is_plain else f"[{json.dumps(key, ensure_ascii=False)}]"

    return "$" + "".join(map(step, path))
