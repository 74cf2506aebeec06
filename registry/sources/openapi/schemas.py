"""The document's schemas as JSON Schemas that stand alone."""

import re
from collections import deque
from typing import Any
from urllib.parse import unquote

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object

# In some APIs nearly every schema leads to every other. Past this many, anything is allowed.
MAX_DEFINITIONS = 100
MAX_HOPS = 20

_ONE = ("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames")
_SEVERAL = ("allOf", "anyOf", "oneOf", "prefixItems")
_NAMED = ("properties", "patternProperties", "dependentSchemas")
_DROPPED = (
    "discriminator",
    "xml",
    "externalDocs",
    "nullable",
    "example",
    "$id",
    "$schema",
    "$defs",
)


class Unmappable(Exception):
    """The message completes "The operation is left out: "."""


def target_of(document: JsonObject, reference: Any) -> Any:
    if not isinstance(reference, str) or not reference.startswith("#/"):
        raise Unmappable(f"its $ref {str(reference)[:100]} is not within the document")
    found: Any = document
    for step in reference[2:].split("/"):
        key = unquote(step).replace("~1", "/").replace("~0", "~")
        try:
            found = found[int(key)] if isinstance(found, list) else found[key]
        except (LookupError, TypeError, ValueError):
            raise Unmappable(f"its $ref {reference[:100]} leads nowhere") from None
    return found


def followed(document: JsonObject, value: Any) -> JsonObject:
    """The object behind a reference, with what stands beside the reference."""
    value = as_object(value)
    for _ in range(MAX_HOPS):
        if "$ref" not in value:
            return dict(value)
        beside = {name: each for name, each in value.items() if name != "$ref"}
        value = as_object(target_of(document, value["$ref"])) | beside
    raise Unmappable("one of its $refs leads in a circle")


class Converter:
    """For one tool. References go to its own $defs, so a recursive schema stays recursive."""

    def __init__(self, document: JsonObject) -> None:
        self._document = document
        self._names: dict[str, str] = {}
        self._unconverted: deque[tuple[str, Any]] = deque()

    def definitions(self) -> JsonObject:
        found = {}
        while self._unconverted:
            name, schema = self._unconverted.popleft()
            found[name] = self.convert(schema)
        return found

    def convert(self, schema: Any, inherited: frozenset[str] = frozenset()) -> Any:
        """`inherited` names the read-only properties of the allOf that it is a part of."""
        if not isinstance(schema, dict):
            return schema if isinstance(schema, bool) else {}
        read_only = inherited | self._read_only(schema, set())
        converted = {
            name: self._member(name, value, read_only if name == "allOf" else frozenset())
            for name, value in schema.items()
            if name not in _DROPPED and not name.startswith("x-")
        }
        if "$ref" in schema and (name := self._name_for(converted.pop("$ref"))):
            converted["$ref"] = f"#/$defs/{name}"
        if "example" in schema:
            converted.setdefault("examples", [schema["example"]])
        _without(converted, read_only)
        _with_numeric_bounds(converted)
        return _nullable(converted) if schema.get("nullable") is True else converted

    def _read_only(self, schema: Any, seen: set[str]) -> frozenset[str]:
        """Those properties are for responses."""
        if (reference := str(as_object(schema).get("$ref", ""))) in seen:
            return frozenset()
        seen |= {reference} - {""}
        schema = followed(self._document, schema)
        properties = as_object(schema.get("properties")).items()
        own = (name for name, each in properties if followed(self._document, each).get("readOnly"))
        parts = schema["allOf"] if isinstance(schema.get("allOf"), list) else []
        return frozenset(own).union(*(self._read_only(part, seen) for part in parts))

    def _member(self, name: str, value: Any, inherited: frozenset[str]) -> Any:
        if name in _SEVERAL and isinstance(value, list):
            return [self.convert(each, inherited) for each in value]
        if name in _NAMED:
            return {key: self.convert(inner) for key, inner in as_object(value).items()}
        return self.convert(value) if name in _ONE else value

    def _name_for(self, reference: Any) -> str | None:
        target = target_of(self._document, reference)
        if reference not in self._names and len(self._names) < MAX_DEFINITIONS:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
            name += f"_{len(self._names)}" * (name in self._names.values())
            self._names[reference] = name
            self._unconverted.append((name, target))
        return self._names.get(reference)


def _without(schema: JsonObject, names: frozenset[str]) -> None:
    for name in names:
        schema.get("properties", {}).pop(name, None)
    if names and isinstance(schema.get("required"), list):
        schema["required"] = [name for name in schema["required"] if name not in names]


def _with_numeric_bounds(schema: JsonObject) -> None:
    """OpenAPI 3.0 has a flag beside the bound."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)


def _nullable(schema: JsonObject) -> JsonObject:
    if not isinstance(schema.get("type"), str) or schema.keys() & {"$ref", *_SEVERAL}:
        return {"anyOf": [schema, {"type": "null"}]}
    listed = {"enum": [*schema["enum"], None]} if None not in schema.get("enum", [None]) else {}
    return schema | {"type": [schema["type"], "null"]} | listed
