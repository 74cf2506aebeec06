"""Two JSON values side by side, line by line."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from registry.lib import jsontext
from registry.protocol import SERVER_INFO_KEY, as_object

CONTEXT_LINES = 4

_STAMPS = ("resultType", "ttlMs", "cacheScope", "_meta")


@dataclass(frozen=True)
class Row:
    left: str | None
    right: str | None

    @property
    def differs(self) -> bool:
        return self.left != self.right


def compare(left: Any, right: Any) -> list[list[Row]]:
    """Each run of changes with the lines around it. The order of keys is no difference."""
    ours, theirs = _lines(left), _lines(right)
    if ours == theirs:
        # They may differ in what unfolding hides, such as the spaces in JSON that is sent as text.
        ours, theirs = ([jsontext.canonical(value)] for value in (left, right))
    groups = SequenceMatcher(None, ours, theirs).get_grouped_opcodes(CONTEXT_LINES)
    return [list(_rows(group, ours, theirs)) for group in groups]


def without_era(result: Any) -> Any:
    """The modern era stamps every result, which says nothing about the tool."""
    if not isinstance(result, dict) or result.get("resultType") != "complete":
        return result
    meta = {k: v for k, v in as_object(result.get("_meta")).items() if k != SERVER_INFO_KEY}
    rest = {name: value for name, value in result.items() if name not in _STAMPS}
    return rest | ({"_meta": meta} if meta else {})


def _rows(group: list[Any], ours: list[str], theirs: list[str]) -> Iterator[Row]:
    for _, our_start, our_end, their_start, their_end in group:
        for pair in zip_longest(ours[our_start:our_end], theirs[their_start:their_end]):
            yield Row(*pair)


def _lines(value: Any) -> list[str]:
    return jsontext.to_indented_text(_unfolded(value)).split("\n")


def _unfolded(value: Any, may_parse: bool = True) -> Any:
    """JSON within a text, and a text of many lines, would otherwise be one long line."""
    if isinstance(value, dict):
        return {key: _unfolded(value[key], may_parse) for key in sorted(value)}
    if isinstance(value, list):
        return [_unfolded(item, may_parse) for item in value]
    if may_parse and isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(jsontext.InvalidJson):
            return _unfolded(jsontext.parse(value), may_parse=False)
    return value.split("\n") if isinstance(value, str) and "\n" in value else value
