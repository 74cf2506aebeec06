"""Keeping a tool's input schema small enough for a model to read.

The listed schema accepts at least what the whole one does, and the API checks the rest.
"""

import textwrap
from collections import deque
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_list, as_object
from registry.sources.openapi.schemas import map_subschemas

MAX_SCHEMA_BYTES = 16_000
# The arguments' own descriptions are cut to the first of these that fits.
ARGUMENT_DESCRIPTION_LENGTHS = (MAX_SCHEMA_BYTES, 400, 150, 0)
INNER_DESCRIPTION_LENGTH = 150
MEMBER_LIST_LENGTH = 400
MAX_ENUM_BYTES = 2000
# Also ends a schema that refers to itself.
MAX_DEPTH = 8

# These are dropped. Most would refuse valid values once a part of the schema is free-form.
_LEFT_OUT = ("not", "if", "then", "else", "unevaluatedProperties", "$defs", "examples")


def within_size_limit(schema: JsonObject) -> JsonObject:
    """Keep the shallowest parts that fit. Each of the others becomes a described free-form one."""
    if _size(schema) <= MAX_SCHEMA_BYTES:
        return schema
    for length in ARGUMENT_DESCRIPTION_LENGTHS:
        outline = _Outline(as_object(schema.get("$defs")))
        listed = outline.open(schema, depth=0, length=length)
        if _size(listed) <= MAX_SCHEMA_BYTES:
            outline.fill(MAX_SCHEMA_BYTES - _size(listed))
            return listed
    return _with_fewer_arguments(listed)


def _size(value: Any) -> int:
    return len(jsontext.encode(value))


def _shortened(text: Any, length: int) -> str:
    if not isinstance(text, str):
        return ""
    if len(text) <= length:
        return text
    return textwrap.shorten(text, length, placeholder="…") if length else ""


class _Outline:
    """A schema in which each object starts as a stub, and is opened if there is room."""

    def __init__(self, definitions: JsonObject) -> None:
        self._definitions = definitions
        # Each stub, with the schema that it stands for, its depth and its descriptions' length.
        self._stubs: deque[tuple[JsonObject, JsonObject, int, int]] = deque()

    def open(self, schema: JsonObject, depth: int, length: int) -> JsonObject:
        """Copy a schema down to the next objects. Their descriptions are cut to `length`."""
        kept = {name: value for name, value in schema.items() if name not in _LEFT_OUT}
        if _size(kept.get("enum")) > MAX_ENUM_BYTES:
            del kept["enum"]
        return map_subschemas(kept, lambda inner: self._inner(inner, depth + 1, length))

    def fill(self, room: int) -> None:
        """Open the stubs, the shallowest first."""
        while self._stubs:
            stub, schema, depth, length = self._stubs.popleft()
            waiting = len(self._stubs)
            opened = _with_description(self.open(schema, depth, INNER_DESCRIPTION_LENGTH), length)
            growth = _size(opened) - _size(stub)
            if growth <= room:
                room -= growth
                stub.clear()
                stub.update(opened)
            else:
                # The stubs within it are not listed either.
                while len(self._stubs) > waiting:
                    self._stubs.pop()

    def _inner(self, schema: Any, depth: int, length: int) -> Any:
        if not isinstance(schema, dict):
            return schema
        target = self._target_of(schema)
        if target is schema and "properties" not in schema:
            return _with_description(self.open(schema, depth, length), length)
        stub = _stub_of(target, length)
        if depth <= MAX_DEPTH:
            self._stubs.append((stub, target, depth, length))
        return stub

    def _target_of(self, schema: JsonObject) -> JsonObject:
        """Follow a $ref, also one that is alone in an allOf so as to have a description."""
        parts = as_list(schema.get("allOf"))
        is_wrapped = len(parts) == 1 and "$ref" in as_object(parts[0])
        if "$ref" not in schema and not is_wrapped:
            return schema
        reference = schema["$ref"] if "$ref" in schema else parts[0]["$ref"]
        target = as_object(self._definitions.get(reference.rpartition("/")[2]))
        if "$ref" in target:
            # It is followed when this one is opened.
            target = {"anyOf": [target]}
        if "properties" in schema:
            # Its own members count too.
            return {name: schema[name] for name in schema if name not in ("$ref", "allOf")}
        if "description" in schema:
            return target | {"description": schema["description"]}
        return dict(target)


def _with_description(schema: JsonObject, length: int) -> JsonObject:
    if description := _shortened(schema.pop("description", ""), length):
        schema["description"] = description
    return schema


def _stub_of(schema: JsonObject, length: int) -> JsonObject:
    stub = {"type": schema["type"]} if "type" in schema else {}
    if "items" in schema:
        stub["items"] = {}
    sentences = [_shortened(schema.get("description"), length)]
    if members := as_object(schema.get("properties")):
        required = as_list(schema.get("required"))
        names = [f"{name} (required)" for name in members if name in required]
        names += [name for name in members if name not in required]
        listed = _shortened(", ".join(names), MEMBER_LIST_LENGTH if length else 0)
        sentences.append(f"A free-form object with: {listed}" if listed else "A free-form object.")
    if description := " ".join(sentences).strip():
        stub["description"] = description
    return stub


def _with_fewer_arguments(schema: JsonObject) -> JsonObject:
    """List the required arguments and the first of the others. The rest are still accepted."""
    schema = schema | {"description": "It takes more arguments than there is room to list."}
    properties = schema["properties"] = dict(schema["properties"])
    excess = _size(schema) - MAX_SCHEMA_BYTES
    required = set(schema.get("required", []))
    names = sorted(properties, key=lambda name: name not in required)
    while excess > 0 and names:
        name = names.pop()
        excess -= _size({name: properties.pop(name)}) - 1
    return schema
