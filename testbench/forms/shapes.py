"""Reducing a JSON Schema to a shape: the tree of fields that a form can show for it.

Whatever a form cannot follow gets the kind "json", which is shown as a JSON editor.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from registry.lib.jsontext import JsonObject, JsonPath, to_text
from registry.protocol import as_list, as_object

FieldKind = Literal["text", "number", "boolean", "choice", "object", "array", "variants", "json"]
# The id() of each schema that a reference has led into, from the root down. It reveals recursion.
Ancestors = frozenset[int]

# A few references to references can describe millions of fields.
MAX_SCHEMAS = 2000
MAX_REFERENCES = 16
MAX_DEPTH = 12

_KIND_OF_SCALAR_TYPE: dict[str, FieldKind] = {
    "string": "text",
    "integer": "number",
    "number": "number",
    "boolean": "boolean",
}
# The keywords that decide which fields a schema gets.
_STRUCTURAL = {"type", "properties", "items", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"}
# The keywords that only describe a value.
_ANNOTATIONS = ("title", "description", "default", "examples")


@dataclass(frozen=True)
class Shape:
    kind: FieldKind
    # With $ref and allOf merged in.
    schema: JsonObject
    is_nullable: bool = False
    # An object's properties.
    members: dict[str, "Shape"] = field(default_factory=dict)
    # An array's one kind of item, or a union's variants.
    children: tuple["Shape", ...] = ()
    # Each value with its label.
    choices: tuple[tuple[Any, str], ...] = ()

    def requires(self, name: str) -> bool:
        return name in as_list(self.schema.get("required"))

    @property
    def is_secret(self) -> bool:
        return self.schema.get("format") == "password" or self.schema.get("writeOnly") is True

    @property
    def secret_members(self) -> set[str]:
        """The names of the members, at any depth, that the schema marks as secret."""
        names = {name for name, member in self.members.items() if member.is_secret}
        for inner in (*self.members.values(), *self.children):
            names |= inner.secret_members
        return names

    def takes_text_at(self, path: JsonPath) -> bool:
        """Whether a string may stand at the path. True where the schema does not say."""
        if self.kind == "variants":
            return any(variant.takes_text_at(path) for variant in self.children)
        if path:
            child = self.children[0] if self.children else self.members.get(str(path[0]))
            return child is None or child.takes_text_at(path[1:])
        if self.kind == "choice":
            return any(isinstance(value, str) for value, _ in self.choices)
        return self.kind == "text" or (self.kind == "json" and "type" not in self.schema)


def shape_of(schema: JsonObject) -> Shape:
    """Return the shape of a call's arguments, which are an object whatever the schema says."""
    shape = _SchemaReader(schema).read(schema, frozenset([id(schema)]), 0)
    alternatives = shape.children if shape.kind == "variants" else [shape]
    if all(alternative.kind == "object" for alternative in alternatives):
        return replace(shape, is_nullable=False)
    is_free_form = any(
        as_object(shape.schema.get(name)) for name in ("additionalProperties", "patternProperties")
    )
    return Shape("json" if is_free_form else "object", shape.schema | {"type": "object"})


class _CannotFollow(Exception):
    """A reference leads nowhere, back to itself, or beyond the limits."""


class _SchemaReader:
    """Reads the subschemas of one schema, and counts them against MAX_SCHEMAS."""

    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._schemas_left = MAX_SCHEMAS

    def read(self, schema: Any, ancestors: Ancestors, depth: int) -> Shape:
        try:
            flat, ancestors = self._flatten(schema, ancestors)
        except _CannotFollow:
            return Shape("json", as_object(schema))
        may_descend = self._schemas_left > 0 and depth < MAX_DEPTH
        if "const" in flat or as_list(flat.get("enum")):
            return _choice_shape(flat)
        if branches := _union_branches(flat):
            if not may_descend:
                return Shape("json", flat)
            return self._read_union(flat, branches, ancestors, depth)

        json_type = _type_of(flat)
        is_nullable = flat.get("nullable") is True
        if json_type in _KIND_OF_SCALAR_TYPE:
            return Shape(_KIND_OF_SCALAR_TYPE[json_type], flat, is_nullable)
        properties = as_object(flat.get("properties"))
        if json_type == "object" and properties and may_descend:
            members = {
                name: self.read(member, ancestors, depth + 1) for name, member in properties.items()
            }
            return Shape("object", flat, is_nullable, members=members)
        is_tuple = "prefixItems" in flat or isinstance(flat.get("items"), list)
        if json_type == "array" and not is_tuple and may_descend:
            item = self.read(flat.get("items"), ancestors, depth + 1)
            return Shape("array", flat, is_nullable, children=(item,))
        return Shape("json", flat, is_nullable=json_type == "null")

    def _read_union(
        self, flat: JsonObject, branches: list[Any], ancestors: Ancestors, depth: int
    ) -> Shape:
        # What stands beside the union holds for each of its branches.
        shared = {
            name: value
            for name, value in flat.items()
            if name not in ("anyOf", "oneOf", *_ANNOTATIONS)
        }
        if isinstance(shared.get("type"), list):
            del shared["type"]
        shapes = [
            self.read({"allOf": [shared, branch]}, ancestors, depth + 1) for branch in branches
        ]
        variants = [shape for shape in shapes if shape.schema.get("type") != "null"]
        is_nullable = len(variants) < len(shapes) or any(shape.is_nullable for shape in shapes)
        if not variants:
            return Shape("json", flat, is_nullable)
        if len(variants) == 1:
            (only,) = variants
            annotations = {name: flat[name] for name in _ANNOTATIONS if name in flat}
            return replace(only, schema=only.schema | annotations, is_nullable=is_nullable)
        if all(variant.kind == "choice" for variant in variants):
            choices = tuple(choice for variant in variants for choice in _titled_choices(variant))
            return Shape("choice", flat, is_nullable, choices=choices)
        children = tuple(replace(variant, is_nullable=is_nullable) for variant in variants)
        return Shape("variants", flat, is_nullable, children=children)

    def _flatten(self, schema: Any, ancestors: Ancestors) -> tuple[JsonObject, Ancestors]:
        """Merge a schema's $ref and allOf into it. Also returns the ancestors of its children."""
        schema = as_object(schema)
        self._schemas_left -= 1
        parts = []
        if "$ref" in schema:
            target = self._follow(schema["$ref"], ancestors)
            parts.append((target, ancestors | {id(target)}))
        for part in as_list(schema.get("allOf")):
            parts.append((part, ancestors))
        merged: JsonObject = {}
        for part, ancestors_of_part in parts:
            flat_part, entered = self._flatten(part, ancestors_of_part)
            merged = _merge(merged, flat_part)
            ancestors |= entered
        own = {name: value for name, value in schema.items() if name not in ("$ref", "allOf")}
        return _merge(merged, own), ancestors

    def _follow(self, reference: Any, ancestors: Ancestors) -> Any:
        try:
            resolver = Registry().resolver_with_root(DRAFT202012.create_resource(self._root))
            target = resolver.lookup(reference).contents
        except (Unresolvable, AttributeError, LookupError, TypeError, ValueError):
            raise _CannotFollow from None
        if id(target) in ancestors or len(ancestors) > MAX_REFERENCES or self._schemas_left <= 0:
            raise _CannotFollow
        return target


def _merge(first: JsonObject, second: JsonObject) -> JsonObject:
    """Combine two schemas. Properties and required names add up, and otherwise the second wins."""
    merged = first | second
    if "properties" in first and "properties" in second:
        earlier = as_object(first["properties"])
        later = as_object(second["properties"])
        in_both = {name: {"allOf": [earlier[name], later[name]]} for name in earlier.keys() & later}
        merged["properties"] = earlier | later | in_both
    if "required" in first and "required" in second:
        merged["required"] = as_list(first["required"]) + as_list(second["required"])
    return merged


def _union_branches(schema: JsonObject) -> list[Any]:
    """Return the branches of anyOf, oneOf or a list of types.

    Branches that only add rules, such as "one of these is required", make no union.
    """
    branches = as_list(schema.get("anyOf")) or as_list(schema.get("oneOf"))
    if any(_STRUCTURAL & as_object(branch).keys() for branch in branches):
        return branches
    return [{"type": name} for name in as_list(schema.get("type"))]


def _type_of(schema: JsonObject) -> str:
    """Return the type that a schema states or implies, or else an empty string."""
    stated_type = schema.get("type")
    if isinstance(stated_type, str):
        return stated_type
    if "properties" in schema:
        return "object"
    return "array" if "items" in schema else ""


def _choice_shape(schema: JsonObject) -> Shape:
    values = [schema["const"]] if "const" in schema else schema["enum"]
    labels = as_list(schema.get("enumNames"))
    if len(labels) != len(values):
        labels = values
    choices = []
    for value, label in zip(values, labels, strict=True):
        if value is not None:
            is_readable = isinstance(label, str) and label.strip()
            choices.append((value, label if is_readable else to_text(value)))
    is_nullable = (
        None in values or "null" in as_list(schema.get("type")) or schema.get("nullable") is True
    )
    return Shape("choice", schema, is_nullable, choices=tuple(choices))


def _titled_choices(shape: Shape) -> tuple[tuple[Any, str], ...]:
    """Return a variant's choices. A single one is labelled with the variant's title."""
    title = shape.schema.get("title")
    if len(shape.choices) == 1 and isinstance(title, str):
        value, _ = shape.choices[0]
        return ((value, title),)
    return shape.choices
