"""A JSON Schema as far as a form can follow it. Whatever it cannot is of the kind "json"."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from registry.lib.jsontext import JsonObject, JsonPath, to_text
from registry.protocol import as_object

Kind = Literal["text", "number", "boolean", "choice", "object", "array", "variants", "json"]
# The IDs of the schemas that were entered on the way down.
Trail = frozenset[int]

# A few references to references can describe millions of fields.
MAX_SCHEMAS = 2000
MAX_REFERENCES = 16
DEEPEST = 12

_LEAVES: dict[str, Kind] = {
    "string": "text",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
}
_STRUCTURE = {"type", "properties", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}
_PROSE = ("title", "description", "default", "examples")


@dataclass(frozen=True)
class Shape:
    kind: Kind
    # With $ref and allOf merged in.
    schema: JsonObject
    is_nullable: bool = False
    members: dict[str, "Shape"] = field(default_factory=dict)
    # An array's one item, or the variants.
    inner: tuple["Shape", ...] = ()
    # Each value with its label.
    choices: tuple[tuple[Any, str], ...] = ()

    def requires(self, name: str) -> bool:
        return name in _as_list(self.schema.get("required"))

    def takes_text_at(self, path: JsonPath) -> bool:
        """True unless the schema wants something other than a string there."""
        if self.kind == "variants":
            return any(variant.takes_text_at(path) for variant in self.inner)
        if path:
            inner = self.inner[0] if self.inner else self.members.get(str(path[0]))
            return inner is None or inner.takes_text_at(path[1:])
        if self.kind == "choice":
            return any(isinstance(value, str) for value, _ in self.choices)
        return self.kind == "text" or (self.kind == "json" and "type" not in self.schema)


def shape_of(schema: JsonObject) -> Shape:
    """Of a tool's arguments, which are an object whatever the schema says."""
    shape = _Reader(schema).shape(schema, frozenset([id(schema)]), 0)
    is_usable = all(each.kind == "object" for each in shape.inner or [shape])
    if is_usable and shape.kind != "array":
        return replace(shape, is_nullable=False)
    is_free_form = any(
        as_object(shape.schema.get(name)) for name in ("additionalProperties", "patternProperties")
    )
    return Shape("json" if is_free_form else "object", shape.schema | {"type": "object"})


class _Opaque(Exception):
    """A reference leads nowhere, or back to itself."""


class _Reader:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._budget = MAX_SCHEMAS

    def shape(self, schema: Any, trail: Trail, depth: int) -> Shape:
        try:
            flat, trail = self._flatten(schema, trail)
        except _Opaque:
            return Shape("json", as_object(schema))
        may_descend = self._budget > 0 and depth < DEEPEST
        if "const" in flat or _as_list(flat.get("enum")):
            return _choice(flat)
        if options := _options(flat):
            return self._union(flat, options, trail, depth) if may_descend else Shape("json", flat)
        kind = _type_of(flat)
        if kind in _LEAVES:
            return Shape(_LEAVES[kind], flat, flat.get("nullable") is True)
        properties = as_object(flat.get("properties"))
        if kind == "object" and properties and may_descend:
            members = {key: self.shape(each, trail, depth + 1) for key, each in properties.items()}
            return Shape("object", flat, flat.get("nullable") is True, members)
        is_tuple = "prefixItems" in flat or isinstance(flat.get("items"), list)
        if kind == "array" and not is_tuple and may_descend:
            item = self.shape(flat.get("items"), trail, depth + 1)
            return Shape("array", flat, flat.get("nullable") is True, inner=(item,))
        return Shape("json", flat, kind == "null")

    def _union(self, flat: JsonObject, options: list[Any], trail: Trail, depth: int) -> Shape:
        shared = {
            name: value
            for name, value in flat.items()
            if name not in ("anyOf", "oneOf", *_PROSE)
            and not (name == "type" and isinstance(value, list))
        }
        shapes = [self.shape({"allOf": [shared, each]}, trail, depth + 1) for each in options]
        variants = [shape for shape in shapes if shape.schema.get("type") != "null"]
        is_nullable = len(variants) < len(shapes) or any(shape.is_nullable for shape in shapes)
        prose = {name: flat[name] for name in _PROSE if name in flat}
        if len(variants) == 1:
            return replace(variants[0], schema=variants[0].schema | prose, is_nullable=is_nullable)
        if variants and all(shape.kind == "choice" for shape in variants):
            choices = tuple(choice for shape in variants for choice in _titled_choices(shape))
            return Shape("choice", flat, is_nullable, choices=choices)
        inner = tuple(replace(shape, is_nullable=is_nullable) for shape in variants)
        return Shape("variants" if inner else "json", flat, is_nullable, inner=inner)

    def _flatten(self, schema: Any, trail: Trail) -> tuple[JsonObject, Trail]:
        schema = as_object(schema)
        self._budget -= 1
        parts = [(part, trail) for part in _as_list(schema.get("allOf"))]
        if "$ref" in schema:
            target = self._follow(schema["$ref"], trail)
            parts.insert(0, (target, trail | {id(target)}))
        merged: JsonObject = {}
        for part, way in parts:
            flat, entered = self._flatten(part, way)
            merged, trail = _merge(merged, flat), trail | entered
        own = {name: value for name, value in schema.items() if name not in ("$ref", "allOf")}
        return _merge(merged, own), trail

    def _follow(self, reference: Any, trail: Trail) -> Any:
        try:
            resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self._root))
            target = resolver.lookup(reference).contents
        except (Unresolvable, AttributeError, LookupError, TypeError, ValueError):
            raise _Opaque from None
        if id(target) in trail or len(trail) > MAX_REFERENCES or self._budget <= 0:
            raise _Opaque
        return target


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _merge(first: JsonObject, second: JsonObject) -> JsonObject:
    merged = first | second
    if "properties" in first and "properties" in second:
        ours, theirs = as_object(first["properties"]), as_object(second["properties"])
        both = {key: {"allOf": [ours[key], theirs[key]]} for key in ours.keys() & theirs}
        merged["properties"] = ours | theirs | both
    if "required" in first and "required" in second:
        merged["required"] = _as_list(first["required"]) + _as_list(second["required"])
    return merged


def _options(schema: JsonObject) -> list[Any]:
    """The branches of a union, unless they only add rules, such as "one of these is required"."""
    branches = _as_list(schema.get("anyOf")) or _as_list(schema.get("oneOf"))
    if any(_STRUCTURE & as_object(branch).keys() for branch in branches):
        return branches
    return [{"type": name} for name in _as_list(schema.get("type"))]


def _type_of(schema: JsonObject) -> str:
    if isinstance(stated := schema.get("type"), str):
        return stated
    return "object" if "properties" in schema else "array" if "items" in schema else ""


def _choice(schema: JsonObject) -> Shape:
    values = [schema["const"]] if "const" in schema else schema["enum"]
    labels = _as_list(schema.get("enumNames"))
    if len(labels) != len(values):
        labels = values
    choices = tuple(
        (value, label if isinstance(label, str) and label.strip() else to_text(value))
        for value, label in zip(values, labels, strict=True)
        if value is not None
    )
    may_be_null = "null" in _as_list(schema.get("type")) or schema.get("nullable") is True
    return Shape("choice", schema, None in values or may_be_null, choices=choices)


def _titled_choices(shape: Shape) -> tuple[tuple[Any, str], ...]:
    if len(shape.choices) == 1 and isinstance(title := shape.schema.get("title"), str):
        return ((shape.choices[0][0], title),)
    return shape.choices
