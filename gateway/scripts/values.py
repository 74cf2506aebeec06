"""Turning a script's last expression into JSON, or saying why that cannot be done."""

import math
import re
from typing import Any

from gateway.scripts.sandbox import MAX_RESULT_CHARACTERS, ScriptError
from registry.lib import jsontext

# A message puts the value within a few levels of its own.
MAX_LEVELS = 50
MAX_INTEGER_BITS = 10_000

# The sandbox gives what it cannot hand over as its text: a function, an iterator and the like.
_NO_VALUE = re.compile(
    r"<(function|built-in|class|module) .*>|<[\w.]+ object\b.*>"
    r"|dict_(keys|values|items)\(\[.*\]\)|range\(-?\d+, [-\d, ]+\)"
)
_CONTAINS_ITSELF = ("[...]", "{...}")
_COROUTINE = re.compile(r"<coroutine [^<>]*>")
_TOO_LONG = (
    f"Its result has over {MAX_RESULT_CHARACTERS:,} characters, which is the limit. "
    "Filter or count in the script, and give only what you need."
)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.to_text(value)


def as_json_value(value: Any) -> Any:
    """Raises ScriptError. A huge value is not walked to its end."""
    converted = _Converter().convert(value, "result", MAX_LEVELS)
    if len(as_text(converted)) > MAX_RESULT_CHARACTERS:
        raise ScriptError(_TOO_LONG)
    return converted


class _Converter:
    def __init__(self) -> None:
        self._characters_left = MAX_RESULT_CHARACTERS

    def convert(self, value: Any, place: str, levels: int) -> Any:
        self._characters_left -= len(value) if isinstance(value, str) else 1
        if self._characters_left < 0:
            raise ScriptError(_TOO_LONG)
        if levels < 0:
            raise ScriptError(f"Its result is nested deeper than {MAX_LEVELS} levels.")
        if isinstance(value, list | tuple):
            return [self.convert(item, f"{place}[{n}]", levels - 1) for n, item in enumerate(value)]
        if isinstance(value, dict):
            named = ((self._name(key, place), member) for key, member in value.items())
            return {
                name: self.convert(member, f"{place}[{name[:40]!r}]", levels - 1)
                for name, member in named
            }
        if isinstance(value, str) and _COROUTINE.fullmatch(value):
            raise ScriptError(f"An `await` is missing: {place} is {value}.")
        if kind := _kind_that_json_lacks(value):
            advice = "Convert it first, as with list() or dict()."
            raise ScriptError(f"JSON cannot hold its result: {place} is {kind}. {advice}")
        return value

    def _name(self, key: Any, place: str) -> str:
        """As json.dumps() does, it takes a number for a key too."""
        if isinstance(key, tuple):
            raise ScriptError(f"JSON cannot hold its result: a key of {place} is a tuple.")
        return as_text(self.convert(key, f"a key of {place}", 0))


def _kind_that_json_lacks(value: Any) -> str | None:
    if isinstance(value, str):
        if value in _CONTAINS_ITSELF:
            return "a collection that contains itself"
        return value[:60] if _NO_VALUE.fullmatch(value) else None
    if isinstance(value, float):
        return None if math.isfinite(value) else str(value)
    if isinstance(value, int):
        return "too large an integer" if value.bit_length() > MAX_INTEGER_BITS else None
    if type(value).__module__.startswith("pydantic_monty"):
        return "an object"
    return None if value is None else f"of the type {type(value).__name__}"
