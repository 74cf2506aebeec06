"""Save as test: the assertions that a result suggests, for a person to adjust.

A value that should be the same the next time must be equal. Of a volatile one, such as an ID or a
time, only the start of its text or its type is asserted.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from gateway.records.bodies import has_gap
from registry.lib.jsontext import JsonObject, JsonPath, storable
from registry.protocol import as_object
from testbench.json_values import as_objects
from testbench.suites.cases import json_type_of
from testbench.suites.json_paths import json_in_text
from testbench.variables import escaped

MAX_ASSERTIONS = 12
MAX_EQUAL_TEXT_LENGTH = 200
# A shorter start of a text says too little to be worth asserting.
MIN_PREFIX_LENGTH = 12

# Dates, times, UUIDs and hashes differ from run to run. The gateway's URIs are not the server's.
_VOLATILE_TEXT = re.compile(
    r"\d{4}-\d\d-\d\d|\d:\d\d:\d\d|[0-9a-f]{8}-[0-9a-f]{4}-|\b[0-9a-f]{16,}\b|\b1\d{9,12}\b"
    r"|\b(?:mcp|ui)://",
    re.IGNORECASE,
)
# Names that end in such a word, as in created_at or orderId.
_VOLATILE_NAME = re.compile(
    r"(?i:(?:^|[_ .-])(?:id|uuid|at|time|timestamp|date|duration|elapsed|ms|nonce|cursor))$"
    r"|[a-z](?:Id|ID|Uuid|UUID|At|Time|Date|Ms|Cursor)$"
)
# Whole words, up to the first with a digit or the first of the gateway's URIs.
_STABLE_PREFIX = re.compile(r"(?:[^\W\d]+[ ,.:'-]+(?<!mcp:))*")


def propose(
    result: JsonObject, arguments: JsonObject, *, is_error: bool = False
) -> list[JsonObject]:
    """Propose assertions, each with one operator. With `is_error`, `result` is the error object."""
    sent_values = {json.dumps(value) for value in arguments.values()}
    samples = islice(_samples_of_result(result, is_error=is_error), MAX_ASSERTIONS)
    return [
        {"path": _as_json_path(path), **_expectation(str(path[-1]), value, sent_values)}
        for path, value in samples
    ]


def _samples_of_result(result: JsonObject, *, is_error: bool) -> Iterator[tuple[JsonPath, Any]]:
    """Yield the values to assert, with their paths, from the most structured part of a result."""
    if is_error:
        return _samples(("code",), result.get("code"))
    if "structuredContent" in result:
        return _samples(("structuredContent",), result["structuredContent"])
    in_text = json_in_text(result)
    if isinstance(in_text, dict | list):
        return _samples(("json",), in_text)
    return _samples_of_blocks(result)


def _samples_of_blocks(result: JsonObject) -> Iterator[tuple[JsonPath, Any]]:
    for member in ("content", "contents", "messages"):
        for index, block in enumerate(as_objects(result.get(member))):
            path: JsonPath = (member, index)
            if member == "messages":
                yield from _samples((*path, "role"), block.get("role"))
                path = (*path, "content")
                block = as_object(block.get("content"))
            keys = ("text",) if "text" in block else ("type", "mimeType")
            for key in keys:
                if key in block:
                    yield from _samples((*path, key), block[key])


def _samples(path: JsonPath, value: Any) -> Iterator[tuple[JsonPath, Any]]:
    """Descend into each member of an object, and into the first item of a list."""
    if isinstance(value, dict) and value:
        for key, member in value.items():
            # A path could not name a key that the record has escaped, redacted or cut.
            if storable(key) == key and not has_gap(key):
                yield from _samples((*path, key), member)
    elif isinstance(value, list) and value:
        yield from _samples((*path, 0), value[0])
    else:
        yield path, value


def _expectation(name: str, value: Any, sent_values: set[str]) -> JsonObject:
    as_json = json.dumps(value)
    text = value if isinstance(value, str) else as_json
    looks_volatile = _VOLATILE_NAME.search(name) or _VOLATILE_TEXT.search(text)
    # What the caller has sent comes back the same, whatever it looks like.
    is_volatile = looks_volatile and as_json not in sent_values
    if not (is_volatile or has_gap(text) or len(text) > MAX_EQUAL_TEXT_LENGTH):
        return {"equals": escaped(value)}
    prefix = _stable_prefix(value) if isinstance(value, str) else ""
    if len(prefix) >= MIN_PREFIX_LENGTH:
        return {"contains": escaped(prefix)}
    return {"schema": {"type": json_type_of(value)}}


def _stable_prefix(text: str) -> str:
    match = _STABLE_PREFIX.match(text.lstrip()[:80])
    return match[0].strip() if match else ""


def _as_json_path(path: JsonPath) -> str:
    steps = ["$"]
    for key in path:
        if isinstance(key, str) and re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
            steps.append(f".{key}")
        else:
            steps.append(f"[{json.dumps(key, ensure_ascii=False)}]")
    return "".join(steps)
