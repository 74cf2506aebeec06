"""Comparing two calls in History: their JSON values side by side, line by line."""

from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from gateway.records.bodies import has_gap
from registry.lib import jsontext
from registry.protocol import SERVER_INFO_KEY, as_object
from testbench.json_values import dotted_path, leaves

CONTEXT_LINES = 4

_MODERN_MEMBERS = ("resultType", "ttlMs", "cacheScope", "_meta")


@dataclass(frozen=True)
class LinePair:
    """A line of each value. A side is None where only the other has a line."""

    left: str | None
    right: str | None

    @property
    def differs(self) -> bool:
        return self.left != self.right


def compare(left: Any, right: Any) -> list[list[LinePair]]:
    """Return the hunks: each group of changed lines with its context. Key order is ignored."""
    left_lines = _lines(left)
    right_lines = _lines(right)
    if left_lines == right_lines:
        # They may differ in what unfolding hides, such as the spaces in JSON that is sent as text.
        left_lines = [jsontext.canonical(left)]
        right_lines = [jsontext.canonical(right)]
    return compare_lines(left_lines, right_lines)


def compare_lines(left_lines: list[str], right_lines: list[str]) -> list[list[LinePair]]:
    matcher = SequenceMatcher(None, left_lines, right_lines)
    hunks = []
    for opcodes in matcher.get_grouped_opcodes(CONTEXT_LINES):
        hunk: list[LinePair] = []
        for _, left_start, left_end, right_start, right_end in opcodes:
            pairs = zip_longest(left_lines[left_start:left_end], right_lines[right_start:right_end])
            hunk.extend(LinePair(*pair) for pair in pairs)
        hunks.append(hunk)
    return hunks


def gaps(*values: Any) -> list[str]:
    """Name the places at which any of the values was redacted or cut, and so may differ unseen."""
    places = []
    for value in values:
        for path, leaf in leaves(value):
            place = dotted_path(path)
            if has_gap(f"{place} {leaf}"):
                places.append(place or "a part of it")
    return list(dict.fromkeys(places))


def without_modern_members(result: Any) -> Any:
    """Remove what the modern era adds to every result, since it says nothing about the tool."""
    if not isinstance(result, dict) or result.get("resultType") != "complete":
        return result
    stripped = {name: value for name, value in result.items() if name not in _MODERN_MEMBERS}
    meta = dict(as_object(result.get("_meta")))
    meta.pop(SERVER_INFO_KEY, None)
    if meta:
        stripped["_meta"] = meta
    return stripped


def _lines(value: Any) -> list[str]:
    return jsontext.to_indented_text(_unfolded(value)).split("\n")


def _unfolded(value: Any, may_parse: bool = True) -> Any:
    """Sort the keys, and spread out JSON within a string and strings of several lines."""
    if isinstance(value, dict):
        return {key: _unfolded(value[key], may_parse) for key in sorted(value)}
    if isinstance(value, list):
        return [_unfolded(item, may_parse) for item in value]
    if not isinstance(value, str):
        return value
    if may_parse and value.lstrip().startswith(("{", "[")):
        with suppress(jsontext.InvalidJson):
            return _unfolded(jsontext.parse(value), may_parse=False)
    return value.split("\n") if "\n" in value else value
