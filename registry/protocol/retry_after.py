"""Passing an upstream's Retry-After on to the caller: as text for a model, and as a number."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from registry import protocol
from registry.lib.jsontext import JsonObject

# The number's name in a tool result's `_meta`, and in a JSON-RPC error's `data`.
MEMBER = "toolwharf/retryAfterSeconds"
# Nine digits are about thirty years. A longer number counts as malformed.
MAX_DIGITS = 9


def seconds_in(headers: Mapping[str, str]) -> int | None:
    """Read the header, which is seconds or a date. Returns None if it is missing or malformed."""
    value = headers.get("Retry-After", "").strip()
    if value.isascii() and value.isdigit():
        return int(value) if len(value) <= MAX_DIGITS else None
    try:
        date = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    wait = date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)
    return max(0, math.ceil(wait.total_seconds()))


def clause(seconds: int | None) -> str:
    return "" if seconds is None else f"; retry in {seconds} s"


def tool_error(text: str, seconds: int | None) -> JsonObject:
    """Build the result of a tool call that failed. The text should have the clause already."""
    result = protocol.tool_error(text)
    if seconds is not None:
        result["_meta"] = {MEMBER: seconds}
    return result


def add_to_error(error: JsonObject, seconds: int | None) -> None:
    """Add the wait to an upstream's own JSON-RPC error. Data that is no object stays as it is."""
    if seconds is None:
        return
    error["message"] += f" (retry in {seconds} s)"
    if isinstance(error.get("data"), protocol.OBJECT_OR_NULL):
        error["data"] = protocol.as_object(error.get("data")) | {MEMBER: seconds}


def seconds_in_error(error: JsonObject) -> int | None:
    seconds = protocol.as_object(error.get("data")).get(MEMBER)
    return seconds if type(seconds) is int else None
