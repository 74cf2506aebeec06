"""What changed between two snapshots, field by field, and whether it can break a caller."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from registry.lib import addresses
from registry.lib.invisible import INVISIBLE
from registry.lib.jsontext import JsonObject, canonical
from registry.protocol.hints import is_read_only
from registry.sources.base import APP_BODY, Contents

# The keys that lead from a definition to one of its members.
Path = tuple[str, ...]

# Stands for a member that one side lacks. None would be JSON's null.
_ABSENT: Any = object()

_APP_ALLOWANCES = (("app", "csp"), ("app", "permissions"))
_SCHEMA_MEMBERS = ("inputSchema", "outputSchema")
# Their lists have no order.
_SET_KEYWORDS = ("required", "enum", "type")
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
# Any change in these may narrow, whichever way it goes inside them.
_OPAQUE = (
    "const",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "prefixItems",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
)
_CONSTRAINTS = ("pattern", "multipleOf", "$ref", "allOf", "anyOf", "oneOf", *_OPAQUE)
# They apply to whichever properties or items no other keyword names.
_SCHEMAS_FOR_THE_REST = (
    "additionalProperties",
    "unevaluatedProperties",
    "items",
    "unevaluatedItems",
)
# They hold values, and not schemas.
_LITERAL_KEYWORDS = ("const", "default", "examples")
# Their keys are names, and not keywords.
_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties")


@dataclass(frozen=True)
class Change:
    """One difference in the tool, prompt or resource `name`. An empty path is the whole of it."""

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
        flags = []
        new_invisible = _invisible_characters(self.after) - _invisible_characters(self.before)
        if new_invisible:
            codes = ", ".join(f"U+{ord(character):04X}" for character in sorted(new_invisible)[:8])
            flags.append(f"invisible characters: {codes}")
        if _says_read_only(self.path, self.before) and not _says_read_only(self.path, self.after):
            flags.append("no longer read-only")
        if self.path == ("endpoint",) and self.before == self.after:
            flags.append("a masked value differs")
        if self.path[:2] in _APP_ALLOWANCES and _as_set(self.after) - _as_set(self.before):
            flags.append("the app asks for more")
        return flags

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
    for old_entries, new_entries in zip(_entries_by_kind(old), _entries_by_kind(new), strict=True):
        for name in old_entries | new_entries:
            old_entry = old_entries.get(name, _ABSENT)
            new_entry = new_entries.get(name, _ABSENT)
            # Taken from the body, which no upstream writes, and not from the definition.
            spellings = new.bodies.get(f"tool {name}", {}).get("otherSpellings", {})
            changes += _compare_entry(name, old_entry, new_entry, spellings)
    # The entries have their endpoints masked, which hides a change in a secret part of a URL.
    for name, old_endpoint in old.endpoints.items():
        new_endpoint = new.endpoints.get(name, old_endpoint)
        if new_endpoint != old_endpoint and _masked(new_endpoint) == _masked(old_endpoint):
            masked = _masked(old_endpoint)
            changes.append(Change(name, ("endpoint",), masked, masked, breaking=False))
    if old.instructions != new.instructions:
        changes.append(
            Change("", ("instructions",), old.instructions, new.instructions, breaking=False)
        )
    return changes


def _compare_entry(
    name: str, old_entry: Any, new_entry: Any, spellings: dict[str, str]
) -> Iterator[Change]:
    for path, before, after in _differences((), old_entry, new_entry):
        is_breaking = _is_breaking(path, before, after)
        if is_breaking and _keyword(path) == "anyOf":
            is_breaking = not _widens_to_any_of(path, old_entry, after)
        # A prompt or a resource may have the name of a tool, but has no inputSchema.
        if is_breaking and spellings and path[:1] == ("inputSchema",):
            is_breaking = not _is_only_respelled(path, before, new_entry["inputSchema"], spellings)
        yield Change(name, path, before, after, is_breaking)


def _is_only_respelled(
    path: Path, before: Any, new_schema: JsonObject, spellings: dict[str, str]
) -> bool:
    """Whether arguments are merely listed under new names, while calls may use the old ones."""
    if path == ("inputSchema", "required") and isinstance(before, list):
        return set(new_schema["required"]) <= {spellings.get(name, name) for name in before}
    if len(path) == 3 and path[:2] == ("inputSchema", "properties") and path[2] in spellings:
        return _accepts_all_of(new_schema["properties"][spellings[path[2]]], before)
    return False


def unordered(schema: Any) -> Any:
    """Sort each of the schema's lists that is a set, so that equal schemas compare equal."""
    if isinstance(schema, list):
        return [unordered(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in schema.items():
        if key in _SET_KEYWORDS and isinstance(value, list):
            result[key] = sorted(value, key=canonical)
        elif key in _LITERAL_KEYWORDS:
            result[key] = value
        else:
            result[key] = unordered(value)
    return result


def _invisible_characters(value: Any) -> set[str]:
    if value is _ABSENT:
        return set()
    return set(INVISIBLE.findall(json.dumps(value, ensure_ascii=False)))


def _says_read_only(path: Path, value: Any) -> bool:
    if path == ("annotations",):
        return isinstance(value, dict) and is_read_only(value)
    return path == ("annotations", "readOnlyHint") and value is True


def _entries_by_kind(contents: Contents) -> list[dict[str, JsonObject]]:
    """Index the tools, prompts, resources, templates and apps, with endpoints and bodies."""

    def body_of(kind: str, name: str) -> JsonObject:
        return contents.bodies.get(f"{kind} {name}", {})

    tools = {tool["name"]: tool | body_of("tool", tool["name"]) for tool in contents.tools}
    for name, endpoint in contents.endpoints.items():
        tools[name] = tools[name] | {"endpoint": _masked(endpoint)}
    prompts = {
        prompt["name"]: prompt | body_of("prompt", prompt["name"]) for prompt in contents.prompts
    }
    resources = {
        resource["uri"]: resource | body_of("resource", resource["uri"])
        for resource in contents.resources
    }
    templates = {template["uriTemplate"]: template for template in contents.templates}
    apps = {
        key.removeprefix(APP_BODY): body
        for key, body in contents.bodies.items()
        if key.startswith(APP_BODY)
    }
    return [tools, prompts, resources, templates, apps]


def _masked(endpoint: str) -> str:
    try:
        return addresses.masked(endpoint)
    except ValueError:
        return addresses.MASK


def _differences(path: Path, before: Any, after: Any) -> Iterator[tuple[Path, Any, Any]]:
    """Yield the path and the two values of each place at which the two sides differ."""
    keyword = _keyword(path)
    if keyword == "properties":
        # So that each parameter is a change of its own, also the first and the last.
        before = {} if before is _ABSENT else before
        after = {} if after is _ABSENT else after
    if isinstance(before, dict) and isinstance(after, dict) and keyword not in _OPAQUE:
        for key in before | after:
            yield from _differences((*path, key), before.get(key, _ABSENT), after.get(key, _ABSENT))
    elif not _is_same(keyword, before, after):
        yield path, before, after


def _is_same(keyword: str | None, before: Any, after: Any) -> bool:
    if before is _ABSENT or after is _ABSENT:
        return False
    if keyword in _SET_KEYWORDS:
        return _as_set(before) == _as_set(after)
    if keyword in _CONSTRAINTS and keyword not in _LITERAL_KEYWORDS:
        return canonical(unordered(before)) == canonical(unordered(after))
    return canonical(before) == canonical(after)


def _keyword(path: Path) -> str | None:
    """Find the schema keyword at which the path ends.

    Returns None outside a schema, and for a name: a parameter may be called "type".
    """
    if not path or path[0] not in _SCHEMA_MEMBERS:
        return None
    keyword = None
    for step in path[1:]:
        keyword = None if keyword in _NAMED_SCHEMAS else step
    return keyword


def _as_set(value: Any) -> set[str]:
    if value is _ABSENT:
        return set()
    items = value if isinstance(value, list) else [value]
    return {canonical(item) for item in items}


def _is_breaking(path: Path, before: Any, after: Any) -> bool:
    """Whether a valid call, or a reader of its result, could now fail."""
    if path == ("arguments",):
        return _breaks_prompt_arguments(before, after)
    keyword = _keyword(path)
    # Arguments break when their schema narrows, and results when theirs widens.
    is_output = path[:1] == ("outputSchema",)
    if not path or (path[0] in _SCHEMA_MEMBERS and keyword is None):
        # A whole entry, a whole schema, or a named one such as a parameter's.
        if after is _ABSENT or after is False:
            return True
        # The schema `true` allows any value.
        if is_output:
            return after is True and bool(before)
        return before is True and bool(after)
    if is_output:
        is_relied_on = keyword in (*_SET_KEYWORDS, *_CONSTRAINTS, "items")
        return is_relied_on and _narrows(keyword, after, before)
    return _narrows(keyword, before, after)


def _widens_to_any_of(path: Path, old_tool: JsonObject, new_choices: Any) -> bool:
    """Whether a parameter's new anyOf has a place for all that it took before."""
    if path[0] != "inputSchema" or not isinstance(new_choices, list):
        return False
    schema = old_tool
    for key in path[:-1]:
        schema = schema[key]
    old_choices = schema["anyOf"] if isinstance(schema.get("anyOf"), list) else [schema]
    return all(any(_accepts_all_of(new, old) for new in new_choices) for old in old_choices)


def _accepts_all_of(new_schema: Any, old_schema: Any) -> bool:
    # Any path will do at which a schema for arguments may stand.
    differences = _differences(("inputSchema", "items"), old_schema, new_schema)
    return not any(_is_breaking(path, before, after) for path, before, after in differences)


def _narrows(keyword: str | None, before: Any, after: Any) -> bool:
    """Whether some value fits `before` but not `after`."""
    if after is _ABSENT:
        return False
    if keyword == "required":
        return not _as_set(after) <= _as_set(before)
    if keyword in ("enum", "type", "anyOf"):
        allowed = _as_set(after)
        if keyword == "type" and '"number"' in allowed:
            allowed.add('"integer"')
        return before is _ABSENT or not _as_set(before) <= allowed
    if keyword in (*_LOWER_BOUNDS, *_UPPER_BOUNDS):
        if not all(isinstance(side, int | float) for side in (before, after)):
            return True
        return bool(after > before if keyword in _LOWER_BOUNDS else after < before)
    if keyword in _SCHEMAS_FOR_THE_REST:
        return after not in (True, {}) and before is not False
    return keyword in _CONSTRAINTS or (keyword == "uniqueItems" and after is True)


def _breaks_prompt_arguments(before: Any, after: Any) -> bool:
    """Whether a prompt has lost an argument, or requires one that it did not require."""
    was_required = _is_required_by_name(before)
    is_required = _is_required_by_name(after)
    if was_required.keys() - is_required.keys():
        return True
    return any(is_required[name] and not was_required.get(name) for name in is_required)


def _is_required_by_name(arguments: Any) -> dict[str, bool]:
    if not isinstance(arguments, list):
        return {}
    return {
        str(argument.get("name")): bool(argument.get("required"))
        for argument in arguments
        if isinstance(argument, dict)
    }
