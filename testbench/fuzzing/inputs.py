"""The arguments that one tool is sent: generated ones, and those with one value at an edge.

An edge is a value that often breaks code, such as "" or 2**63. Edges are put at each path of the
generated arguments. The result is a boundary input if the schema allows it, or else invalid.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from registry.lib.jsontext import JsonObject, JsonPath, canonical
from registry.protocol import as_list
from testbench.fuzzing.schemas import InputSchema

MAX_PLACES = 200
MAX_LENGTH = 100_000
_MISSING = object()

_WRONG_TYPES: list[Any] = [_MISSING, None, "text", 1, [], {}, True, 0.5]
_TEXTS = ["", "a" * 10_000, "é😀", "\x00", " ", "'\"\\", "\n", "%s{0}{", "-1", "(", "A"]
_NUMBERS = [0, -1, 2**31, 1, 2**63, -(2**63) - 1, 100, 10_000, 0.5, 1e308, -1e308]


@dataclass(frozen=True)
class Inputs:
    valid: list[JsonObject]
    boundary: list[JsonObject]
    invalid: list[JsonObject]

    @property
    def all(self) -> list[JsonObject]:
        return [*self.boundary, *self.valid, *self.invalid]


def inputs_for(schema: InputSchema, examples: list[JsonObject], count: int) -> Inputs:
    """Give up to `count` of each kind, none of them twice."""
    found = Inputs([], [], [])
    seen = set()

    def add(arguments: JsonObject, if_valid: list[JsonObject]) -> None:
        if (text := canonical(arguments)) not in seen:
            kind = if_valid if schema.allows(arguments) else found.invalid
            if len(kind) < count:
                seen.add(text)
                kind.append(arguments)

    places = _places_in(examples)
    plain = {id(example): _plain(example, schema) for example in _distinct(places)}
    for arguments in [plain[id(places[()])], *examples]:
        add(arguments, found.valid)
    edges = (_with_edges(plain[id(example)], path, schema) for path, example in places.items())
    # Each place gets its first edge before any gets its second.
    for arguments in chain.from_iterable(zip_longest(*edges)):
        if len(found.boundary) == len(found.invalid) == count:
            break
        if arguments is not None:
            add(arguments, found.boundary)
    return found


def _places_in(examples: list[JsonObject]) -> dict[JsonPath, JsonObject]:
    """Find, for each path, the smallest example with a value there. Null and [] come last."""
    places: dict[JsonPath, JsonObject] = {}
    by_size = sorted(examples, key=lambda example: len(canonical(example)))
    for takes_empty in (False, True):
        for example in by_size:
            for path, value in _walk(example):
                if takes_empty or value not in (None, []):
                    places.setdefault(path, example)
    return dict(islice(sorted(places.items(), key=lambda place: len(place[0])), MAX_PLACES))


def _distinct(places: dict[JsonPath, JsonObject]) -> list[JsonObject]:
    return list({id(example): example for example in places.values()}.values())


def _walk(value: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    """Yield each value with its path. Of a list, only the first item is entered."""
    yield path, value
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _walk(member, (*path, name))
    elif isinstance(value, list) and value:
        yield from _walk(value[0], (*path, 0))


def _plain(example: JsonObject, schema: InputSchema) -> JsonObject:
    """Give an example ordinary values, so that no other member's error hides an edge's fault."""
    for path, value in islice(_walk(example), MAX_PLACES):
        stated = [each for part in schema.parts_at(path) for each in _stated_values(part)]
        formatted = [each.values[0] for each in schema.formats_at(path)]
        for ordinary in [*stated, *formatted, "a", 1]:
            changed = _replaced(example, path, ordinary)
            is_like = type(ordinary) is type(value) or {type(ordinary), type(value)} == {int, float}
            if is_like and not isinstance(value, dict | list) and schema.allows(changed):
                example = changed
                break
    return example


def _stated_values(schema: JsonObject) -> list[Any]:
    return [*as_list(schema.get("examples")), *([schema["default"]] if "default" in schema else [])]


def _with_edges(example: JsonObject, path: JsonPath, schema: InputSchema) -> Iterator[JsonObject]:
    if not path:
        yield from ({}, example | {"unexpected": 1})
        return
    value: Any = example
    for step in path:
        value = value[step]
    limits = [edge for part in schema.parts_at(path) for edge in _at_limits(value, part)]
    formatted = [edge for each in schema.formats_at(path) for edge in each.values]
    for edge in [*limits, *formatted, *_edges_of(value), *_WRONG_TYPES]:
        yield _replaced(example, path, edge)


def _edges_of(value: Any) -> list[Any]:
    if isinstance(value, bool):
        return [True, False]
    if isinstance(value, str):
        return _TEXTS
    if isinstance(value, int | float):
        return _NUMBERS
    if isinstance(value, list):
        return [[], value[:1] * 2, value[:1] * 200]
    return [{}, value | {"unexpected": 1}] if isinstance(value, dict) else []


def _at_limits(value: Any, schema: JsonObject) -> Iterator[Any]:
    """The values at, and just beside, each limit that the schema states."""
    yield from as_list(schema.get("enum"))[:20]
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        if type(schema.get(keyword)) in (int, float):
            yield from (schema[keyword] + step for step in (0, 1, -1))
    repeated: Any = value[:1] if isinstance(value, list) else "a"
    sizes = ("minItems", "maxItems") if isinstance(value, list) else ("minLength", "maxLength")
    for keyword in sizes:
        if type(limit := schema.get(keyword)) is int and limit < MAX_LENGTH:
            yield from (repeated * (limit + step) for step in (0, 1, -1))


def _replaced(value: Any, path: JsonPath, new: Any) -> Any:
    if not path:
        return new
    changed = value.copy()
    changed[path[0]] = _replaced(value[path[0]], path[1:], new)
    if changed[path[0]] is _MISSING:
        del changed[path[0]]
    return changed
