"""What changed between two snapshots, field by field, and whether it can break a caller."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Literal

import regex

from registry.lib import addresses
from registry.lib.jsontext import JsonObject, canonical
from registry.sources.base import Contents

Path = tuple[str, ...]

# Those that a model reads and a person does not see. The selector that ends an emoji is none.
INVISIBLE = regex.compile(r"(?!\ufe0f)[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Co}\x7f-\x9f]")

_ABSENT: Any = object()
_SETS = ("required", "enum", "type")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
# Any change in these may narrow, whichever way it goes inside them.
_OPAQUE = (
    *("const", "not", "if", "then", "else", "contains", "propertyNames", "prefixItems"),
    *("dependencies", "dependentRequired", "dependentSchemas"),
)
_CONSTRAINTS = ("pattern", "multipleOf", "$ref", "allOf", "anyOf", "oneOf", *_OPAQUE)
_FOR_THE_REST = ("additionalProperties", "unevaluatedProperties", "items", "unevaluatedItems")
_VALUES = ("const", "default", "examples")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties")


@dataclass(frozen=True)
class Change:
    name: str
    path: Path
    before: Any
    after: Any
    breaking: bool

    @property
    def kind(self) -> Literal["added", "removed", "changed"]:
        if self.before is _ABSENT:
            return "added"
        return "removed" if self.after is _ABSENT else "changed"

    @property
    def flags(self) -> list[str]:
        """What a reviewer should look at, though no call need fail for it."""
        hidden = sorted(_invisible(self.after) - _invisible(self.before))
        named = ", ".join(f"U+{ord(each):04X}" for each in hidden[:8])
        was, now = (_says_read_only(self.path, side) for side in (self.before, self.after))
        applies = {
            f"invisible characters: {named}": bool(hidden),
            "no longer read-only": was and not now,
            "a masked value differs": self.path == ("endpoint",) and self.before == self.after,
        }
        return [flag for flag in applies if applies[flag]]

    def as_json(self) -> JsonObject:
        return {
            "name": self.name,
            "path": ".".join(self.path),
            "kind": self.kind,
            "breaking": self.breaking,
            "flags": self.flags,
            "before": None if self.before is _ABSENT else self.before,
            "after": None if self.after is _ABSENT else self.after,
        }


def compare(old: Contents, new: Contents) -> list[Change]:
    changes: list[Change] = []
    for before, after in zip(_entries(old), _entries(new), strict=True):
        for name in before | after:
            for path, was, now in _walk((), before.get(name, _ABSENT), after.get(name, _ABSENT)):
                is_breaking = _is_breaking(path, was, now) and not (
                    _keyword(path) == "anyOf" and _offers_more(path, before[name], now)
                )
                changes.append(Change(name, path, was, now, is_breaking))
    for name, endpoint in old.endpoints.items():
        other = new.endpoints.get(name, endpoint)
        if other != endpoint and (shown := _masked(endpoint)) == _masked(other):
            changes.append(Change(name, ("endpoint",), shown, shown, False))
    if old.instructions != new.instructions:
        changes.append(Change("", ("instructions",), old.instructions, new.instructions, False))
    return changes


def unordered(schema: Any) -> Any:
    """With one order for each list that is a set."""
    if isinstance(schema, list):
        return list(map(unordered, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: each if key in _VALUES else unordered(each) for key, each in schema.items()}
    sets = (key for key in _SETS if isinstance(schema.get(key), list))
    return inner | {key: sorted(schema[key], key=canonical) for key in sets}


def _invisible(value: Any) -> set[str]:
    return (
        set() if value is _ABSENT else set(INVISIBLE.findall(json.dumps(value, ensure_ascii=False)))
    )


def _says_read_only(path: Path, value: Any) -> bool:
    if path == ("annotations",):
        return isinstance(value, dict) and value.get("readOnlyHint") is True
    return path == ("annotations", "readOnlyHint") and value is True


def _entries(contents: Contents) -> list[dict[str, JsonObject]]:
    tools = {tool["name"]: tool for tool in contents.tools}
    for name, endpoint in contents.endpoints.items():
        tools[name] = {**tools[name], "endpoint": _masked(endpoint)}
        tools[name] |= contents.bodies.get(f"tool {name}", {})
    return [
        tools,
        {p["name"]: p | contents.bodies.get(f"prompt {p['name']}", {}) for p in contents.prompts},
        {r["uri"]: r | contents.bodies.get(f"resource {r['uri']}", {}) for r in contents.resources},
        {template["uriTemplate"]: template for template in contents.templates},
    ]


def _masked(endpoint: str) -> str:
    try:
        return addresses.masked(endpoint)
    except ValueError:
        return addresses.MASK


def _walk(path: Path, before: Any, after: Any) -> Iterator[tuple[Path, Any, Any]]:
    if path[-1:] == ("properties",) and _keyword(path):
        before, after = ({} if side is _ABSENT else side for side in (before, after))
    if isinstance(before, dict) and isinstance(after, dict) and _keyword(path) not in _OPAQUE:
        for key in before | after:
            yield from _walk((*path, key), before.get(key, _ABSENT), after.get(key, _ABSENT))
    elif before is _ABSENT or after is _ABSENT:
        yield path, before, after
    elif _keyword(path) in _SETS:
        if _members(before) != _members(after):
            yield path, before, after
    elif _keyword(path) in _CONSTRAINTS and _keyword(path) not in _VALUES:
        if canonical(unordered(before)) != canonical(unordered(after)):
            yield path, before, after
    elif canonical(before) != canonical(after):
        yield path, before, after


def _keyword(path: Path) -> str | None:
    """The schema keyword at this path. None for a name, as a parameter may be called "type"."""
    if path[:1] not in (("inputSchema",), ("outputSchema",)):
        return None
    keyword = None
    for step in path[1:]:
        keyword = None if keyword in _NAMED_SCHEMAS else step
    return keyword


def _members(value: Any) -> set[str]:
    if value is _ABSENT:
        return set()
    return set(map(canonical, value if isinstance(value, list) else [value]))


def _is_breaking(path: Path, before: Any, after: Any) -> bool:
    """Whether a valid call, or a reader of its result, could now fail."""
    keyword = _keyword(path)
    if not path or (path[0] in ("inputSchema", "outputSchema") and keyword is None):
        wide, narrow = (after, before) if path[:1] == ("outputSchema",) else (before, after)
        return after is _ABSENT or after is False or (wide is True and bool(narrow))
    if path == ("arguments",):
        was, now = _prompt_arguments(before), _prompt_arguments(after)
        return bool(was.keys() - now.keys()) or any(
            now[name] > was.get(name, False) for name in now
        )
    if path[0] == "outputSchema":
        return keyword in (*_SETS, *_CONSTRAINTS, "items") and _narrows(keyword, after, before)
    return _narrows(keyword, before, after)


def _offers_more(path: Path, tool: JsonObject, choices: Any) -> bool:
    """Whether a parameter's new anyOf has a place for all that it took before."""
    if path[0] != "inputSchema" or not isinstance(choices, list):
        return False
    schema = reduce(getitem, path[:-1], tool)
    earlier = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else [schema]

    def fits(was: Any, now: Any) -> bool:
        return not any(_is_breaking(*step) for step in _walk(("inputSchema", "items"), was, now))

    return all(any(fits(was, now) for now in choices) for was in earlier)


def _narrows(keyword: str | None, before: Any, after: Any) -> bool:
    """Whether some value fits `before` but not `after`."""
    if after is _ABSENT:
        return False
    if keyword == "required":
        return not _members(after) <= _members(before)
    if keyword in ("enum", "type", "anyOf"):
        allowed = _members(after)
        if keyword == "type" and '"number"' in allowed:
            allowed.add('"integer"')
        return before is _ABSENT or not _members(before) <= allowed
    if keyword in (*_LOWER_BOUNDS, *_UPPER_BOUNDS):
        if not all(isinstance(side, int | float) for side in (before, after)):
            return True
        return bool(after > before if keyword in _LOWER_BOUNDS else after < before)
    if keyword in _FOR_THE_REST:
        return after not in (True, {}) and before is not False
    return keyword in _CONSTRAINTS or (keyword == "uniqueItems" and after is True)


def _prompt_arguments(arguments: Any) -> dict[str, bool]:
    listed = arguments if isinstance(arguments, list) else []
    return {str(a.get("name")): bool(a.get("required")) for a in listed if isinstance(a, dict)}
