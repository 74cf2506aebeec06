"""Turning an OpenAPI operation into a tool's definition, and a recipe for its request.

A recipe is stored with the tool. It says where in the HTTP request each argument goes.
"""

import re
from typing import Any, NamedTuple

from registry.lib.jsontext import JsonObject
from registry.outbound.http import HEADER_NAME
from registry.protocol import as_list, as_object
from registry.sources.openapi.arguments import Arguments
from registry.sources.openapi.body_arguments import BodyBuilder
from registry.sources.openapi.schemas import SchemaConverter, Unmappable, resolve
from registry.sources.openapi.size_limit import within_size_limit
from registry.sources.openapi.style_rules import PLACES, style_of

PATH_VARIABLE = re.compile(r"\{([^{}]+)\}")
_Parameters = dict[tuple[str, str], JsonObject]
_READ_ONLY = {"readOnlyHint": True}
# The HTTP methods that become tools, and the annotations of each.
ANNOTATIONS: dict[str, JsonObject] = {
    "get": _READ_ONLY,
    "head": _READ_ONLY,
    "options": _READ_ONLY,
    "post": {"readOnlyHint": False},
    "patch": {"readOnlyHint": False},
    "put": {"readOnlyHint": False, "idempotentHint": True, "destructiveHint": True},
    "delete": {"readOnlyHint": False, "idempotentHint": True, "destructiveHint": True},
}

# The portal sets these itself.
PORTAL_HEADERS = frozenset(
    {
        "accept",
        "connection",
        "content-length",
        "content-type",
        "host",
        "transfer-encoding",
        "upgrade",
    }
)
# No caller may set these, even if the document has them as parameters.
_NO_ARGUMENT_HEADERS = PORTAL_HEADERS | {"authorization", "cookie"}


class StatedOperation(NamedTuple):
    """An operation as the document has it."""

    method: str
    path: str
    stated: JsonObject
    path_item: JsonObject

    @property
    def key(self) -> tuple[str, str]:
        return self.method, self.path


def tool_name(method: str, path: str, operation: JsonObject) -> str:
    """Name a tool after its operationId, or else after its method and path."""
    stated = operation.get("operationId")
    text = stated if isinstance(stated, str) and stated.strip() else f"{method} {path}"
    return re.sub(r"[^\w.-]+", "_", text).strip("_")[:200] or method


class ToolBuilder:
    """Builds the tool for one operation."""

    def __init__(self, document: JsonObject, fixed: set[tuple[str, str]]) -> None:
        """`fixed` has the place and the name of each parameter that the bundle fills itself."""
        self._document = document
        self._fixed = fixed | {("header", name) for name in _NO_ARGUMENT_HEADERS}
        self._converter = SchemaConverter(document)
        self._arguments = Arguments()
        # For each optional parameter that was left out, the reason.
        self.omissions: list[str] = []

    def build(
        self, method: str, path: str, operation: JsonObject, path_parameters: Any
    ) -> tuple[JsonObject, JsonObject]:
        """Build the definition, without its name, and the tool's body. Raises Unmappable."""
        stated = [*as_list(path_parameters), *as_list(operation.get("parameters"))]
        parameters = self._by_place_and_name(path, stated)
        cookies = {key: parameters.pop(key) for key in list(parameters) if key[0] == "cookie"}
        recipe: JsonObject = {"method": method.upper(), "parameters": self._add_all(parameters)}
        if "requestBody" in operation:
            stated_body = resolve(self._document, operation["requestBody"])
            builder = BodyBuilder(self._document, self._converter, self._arguments, stated_body)
            if body := builder.build(method):
                recipe["body"] = body
        # Release 1 had no cookies, so they come last and take no name from another argument.
        recipe["parameters"] += self._add_all(cookies)
        tool_body: JsonObject = {"request": recipe}
        if new_names := self._arguments.rename():
            _rename_in(recipe, new_names)
            tool_body["otherSpellings"] = new_names
        definition = {
            "description": _description(operation) or f"{method.upper()} {path}",
            "inputSchema": within_size_limit(self._input_schema()),
            "annotations": dict(ANNOTATIONS[method]),
        }
        return definition, tool_body

    def _input_schema(self) -> JsonObject:
        schema: JsonObject = {"type": "object", "properties": self._arguments.properties}
        if self._arguments.required:
            schema["required"] = self._arguments.required
        if definitions := self._converter.definitions():
            schema["$defs"] = definitions
        return schema

    def _by_place_and_name(self, path: str, stated: list[Any]) -> _Parameters:
        # A later one replaces an earlier one, so the operation's own override the path's.
        parameters = {}
        for each in stated:
            parameter = resolve(self._document, each)
            parameters[str(parameter.get("in")), str(parameter.get("name"))] = parameter
        for name in PATH_VARIABLE.findall(path):
            parameters.setdefault(("path", name), {"schema": {"type": "string"}})
        return parameters

    def _add_all(self, parameters: _Parameters) -> list[JsonObject]:
        """Add an argument for each parameter, and return their entries in the recipe."""
        entries = []
        for (place, name), parameter in parameters.items():
            if (place, name.lower() if place == "header" else name) in self._fixed:
                continue
            is_required = place == "path" or parameter.get("required") is True
            try:
                entries.append(self._add(place, name, parameter, is_required=is_required))
            except Unmappable as reason:
                if is_required:
                    raise
                self.omissions.append(str(reason))
        return entries

    def _add(
        self, place: str, name: str, parameter: JsonObject, *, is_required: bool
    ) -> JsonObject:
        if place not in PLACES:
            raise Unmappable(
                f"its parameter {name[:100]} is in {place[:100]!r}, "
                "and not in the path, the query, a header or a cookie"
            )
        if place == "header" and not HEADER_NAME.fullmatch(name):
            raise Unmappable(f"{name[:100]!r} is not a valid header name")
        media = as_object(next(iter(as_object(parameter.get("content")).values()), None))
        stated_schema = resolve(self._document, parameter.get("schema", media.get("schema")))
        style = style_of(name, place, parameter, stated_schema)
        schema = as_object(self._converter.convert(stated_schema))
        if isinstance(parameter.get("description"), str):
            schema["description"] = parameter["description"]
        wanted_name = f"{name}_{place}" if name in self._arguments.properties else name
        argument = self._arguments.add(wanted_name, schema, is_required=is_required)
        return {"argument": argument, "name": name, "in": place, **style}


def _rename_in(recipe: JsonObject, new_names: dict[str, str]) -> None:
    """Put the new names into the recipe. What the parameters leave belongs to the body."""
    remaining = dict(new_names)
    for entry in recipe["parameters"]:
        entry["argument"] = remaining.pop(entry["argument"], entry["argument"])
    if remaining:
        recipe["body"]["names"] = {new: old for old, new in remaining.items()}


def _description(operation: JsonObject) -> str:
    """Join the summary and the description. If they are equal, give only one."""
    texts = [operation.get("summary"), operation.get("description")]
    stripped = [text.strip() for text in texts if isinstance(text, str)]
    return "\n\n".join(dict.fromkeys(stripped))
