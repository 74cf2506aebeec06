"""Input schemas that are valid, but that model vendors refuse, and with them the whole request.

A sync warns of them, since agents get each schema as it is. The Playground sends a looser form.
"""

import copy
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from registry.lib.jsontext import JsonObject, canonical

MAX_MERGE_DEPTH = 20

# OpenAI refuses all of these at the root, and Anthropic the first three.
_ROOT_KEYWORDS = ("anyOf", "oneOf", "allOf", "enum", "const", "not")
# Anthropic's rule for the names of arguments.
MAX_ARGUMENT_NAME_LENGTH = 64
ARGUMENT_NAME = re.compile(rf"[a-zA-Z0-9_.-]{{1,{MAX_ARGUMENT_NAME_LENGTH}}}")

# The keywords whose values are mappings of schemas, and those with a schema or a list of them.
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
# Where the root's keywords go if a $ref leads into them.
_MOVED = "originalRoot"


def vendor_warning(schema: JsonObject) -> str | None:
    """Say what vendors refuse in an input schema. Returns None if nothing is known."""
    causes = []
    if keywords := [name for name in _ROOT_KEYWORDS if name in schema]:
        causes.append(f"{' and '.join(keywords)} at its root")
    if any(map(_lacks_items, _schemas_in(schema))):
        causes.append("an array with no items keyword")
    names = _members(schema, "properties")
    odd_name = next((name for name in names if not ARGUMENT_NAME.fullmatch(name)), None)
    if odd_name is not None:
        causes.append(
            f"the argument {odd_name[:80]!r}, whose name does not match {ARGUMENT_NAME.pattern}"
        )
    if not causes:
        return None
    return (
        f"inputSchema has {'; '.join(causes)}. It is served as it is, but some model vendors "
        "refuse every request that offers such a tool."
    )


def for_vendors(schema: JsonObject) -> JsonObject:
    """Loosen a schema until vendors take it. Arguments keep their names."""
    if any(map(_lacks_items, _schemas_in(schema))):
        schema = copy.deepcopy(schema)
        for inner in filter(_lacks_items, _schemas_in(schema)):
            inner["items"] = {}
    if any(name in schema for name in (*_ROOT_KEYWORDS, "$ref")):
        schema = _with_plain_root(copy.deepcopy(schema))
    return {"properties": {}, **schema, "type": "object"}


def _members(schema: JsonObject, keyword: str) -> JsonObject:
    value = schema.get(keyword)
    return value if isinstance(value, dict) else {}


def _items(schema: JsonObject, keyword: str) -> list[Any]:
    value = schema.get(keyword, [])
    return value if isinstance(value, list) else [value]


def _schemas_in(root: JsonObject) -> Iterator[JsonObject]:
    waiting: list[Any] = [root]
    while waiting:
        schema = waiting.pop()
        if not isinstance(schema, dict):
            continue
        yield schema
        for keyword in schema:
            if keyword in _HOLD_NAMED_SCHEMAS:
                waiting += _members(schema, keyword).values()
            elif keyword in _HOLD_SCHEMAS:
                waiting += _items(schema, keyword)


def _lacks_items(schema: JsonObject) -> bool:
    return "array" in _items(schema, "type") and "items" not in schema


def _with_plain_root(schema: JsonObject) -> JsonObject:
    """Offer the arguments of all branches together, and say in words which belong together."""
    merged = _Merger(schema).merge(schema)
    plain = {name: value for name, value in schema.items() if name not in (*_ROOT_KEYWORDS, "$ref")}
    plain |= {"properties": merged.properties, "required": merged.required}
    if merged.rules:
        plain["description"] = " ".join([str(schema.get("description", "")), *merged.rules]).strip()
    removed = {name: schema[name] for name in _ROOT_KEYWORDS if name in schema}
    prefixes = tuple(f"#/{name}/" for name in removed)
    for inner in _schemas_in(schema):
        if str(inner.get("$ref")).startswith(prefixes):
            inner["$ref"] = f"#/$defs/{_MOVED}{inner['$ref'][1:]}"
            plain["$defs"] = {**_members(schema, "$defs"), _MOVED: removed}
    return plain


@dataclass
class _Arguments:
    properties: JsonObject = field(default_factory=dict)
    required: list[str] = field(default_factory=list)
    # What the merge has lost, as sentences.
    rules: list[str] = field(default_factory=list)

    def add(self, other: "_Arguments") -> None:
        for name, schema in other.properties.items():
            # A branch often names an argument with {} or true, and another describes it.
            if self.properties.get(name, True) in ({}, True):
                self.properties[name] = schema
        self.required = list(dict.fromkeys(self.required + other.required))
        self.rules = list(dict.fromkeys(self.rules + other.rules))


class _Merger:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        # Each is merged once, so that references can neither multiply nor go in circles.
        self._by_reference: dict[str, _Arguments] = {}

    def merge(self, schema: Any, depth: int = 0) -> _Arguments:
        if not isinstance(schema, dict) or depth > MAX_MERGE_DEPTH:
            return _Arguments()
        required = [name for name in _items(schema, "required") if isinstance(name, str)]
        merged = _Arguments(dict(_members(schema, "properties")), required)
        if isinstance(schema.get("$ref"), str):
            merged.add(self._follow(schema["$ref"], depth + 1))
        for part in _items(schema, "allOf"):
            merged.add(self.merge(part, depth + 1))
        for keyword in ("anyOf", "oneOf"):
            if branches := [self.merge(branch, depth + 1) for branch in _items(schema, keyword)]:
                merged.add(_any_of(branches))
        return merged

    def _follow(self, reference: str, depth: int) -> _Arguments:
        if reference not in self._by_reference:
            self._by_reference[reference] = _Arguments()
            with suppress(Unresolvable, AttributeError, TypeError, ValueError):
                resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self._root))
                target = resolver.lookup(reference).contents
                self._by_reference[reference] = self.merge(target, depth)
        return self._by_reference[reference]


def _any_of(branches: list[_Arguments]) -> _Arguments:
    variants: dict[str, dict[str, Any]] = {}
    for branch in branches:
        for name, schema in branch.properties.items():
            variants.setdefault(name, {})[canonical(schema)] = schema
    merged = _Arguments()
    for name, by_text in variants.items():
        schemas = list(by_text.values())
        merged.properties[name] = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
    in_all = set.intersection(*(set(branch.required) for branch in branches))
    merged.required = [name for name in branches[0].required if name in in_all]
    groups = dict.fromkeys(f"({', '.join(branch.required)})" for branch in branches)
    if len(groups) > 1 and "()" not in groups:
        merged.rules.append(f"Give the arguments of one of these groups: {' or '.join(groups)}.")
    return merged
