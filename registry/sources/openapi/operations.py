"""Turning an OpenAPI operation into a tool's definition, and a recipe for its request.

A recipe is stored with the tool. It says where in the HTTP request each argument goes.
"""

import re
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.outbound.http import HEADER_NAME
from registry.protocol import as_list, as_object
from registry.sources.openapi.schemas import SchemaConverter, Unmappable, resolve

FORM = "application/x-www-form-urlencoded"
PATH_VARIABLE = re.compile(r"\{([^{}]+)\}")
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

# The portal sets these, so no caller may.
_OWN_HEADERS = {
    "accept",
    "authorization",
    "connection",
    "content-length",
    "content-type",
    "cookie",
    "host",
    "transfer-encoding",
    "upgrade",
}


def is_json(media_type: str) -> bool:
    return re.match(r"application/([\w.-]+\+)?json\b|\*/\*", media_type) is not None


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
        self._fixed = fixed | {("header", name) for name in _OWN_HEADERS}
        self._converter = SchemaConverter(document)
        self._properties: JsonObject = {}
        self._required: list[str] = []

    def build(
        self, method: str, path: str, operation: JsonObject, path_parameters: Any
    ) -> tuple[JsonObject, JsonObject]:
        """Build the definition, without its name, and the recipe. Raises Unmappable."""
        stated = [*as_list(path_parameters), *as_list(operation.get("parameters"))]
        recipe: JsonObject = {
            "method": method.upper(),
            "parameters": self._add_parameters(path, stated),
        }
        if "requestBody" in operation:
            recipe["body"] = self._add_body(resolve(self._document, operation["requestBody"]))
        definition = {
            "description": _description(operation) or f"{method.upper()} {path}",
            "inputSchema": self._input_schema(),
            "annotations": dict(ANNOTATIONS[method]),
        }
        return definition, {"request": recipe}

    def _input_schema(self) -> JsonObject:
        schema: JsonObject = {"type": "object", "properties": self._properties}
        if self._required:
            schema["required"] = self._required
        if definitions := self._converter.definitions():
            schema["$defs"] = definitions
        return schema

    def _add_parameters(self, path: str, stated: list[Any]) -> list[JsonObject]:
        """Add an argument for each parameter, and return their entries in the recipe."""
        # A later one replaces an earlier one, so the operation's own override the path's.
        parameters = {}
        for each in stated:
            parameter = resolve(self._document, each)
            parameters[str(parameter.get("in")), str(parameter.get("name"))] = parameter
        for name in PATH_VARIABLE.findall(path):
            parameters.setdefault(("path", name), {"schema": {"type": "string"}})
        entries = []
        for (place, name), parameter in parameters.items():
            if entry := self._add_parameter(place, name, parameter):
                entries.append(entry)
        return entries

    def _add_parameter(self, place: str, name: str, parameter: JsonObject) -> JsonObject | None:
        """Add one argument. Returns None for a parameter that a caller cannot set."""
        is_required = place == "path" or parameter.get("required") is True
        compared_name = name.lower() if place == "header" else name
        if (place, compared_name) in self._fixed:
            return None
        is_valid_header = place == "header" and HEADER_NAME.fullmatch(name)
        if place not in ("path", "query") and not is_valid_header:
            if is_required:
                raise Unmappable(f"it needs the {place} parameter {name[:100]}")
            return None
        content = as_object(parameter.get("content"))
        media = as_object(next(iter(content.values()), None))
        schema = self._convert(parameter.get("schema", media.get("schema")), parameter)
        argument = f"{name}_{place}" if name in self._properties else name
        self._add_argument(argument, schema, is_required=is_required)
        default_style = "form" if place == "query" else "simple"
        style = "json" if media else parameter.get("style", default_style)
        return {
            "argument": argument,
            "name": name,
            "in": place,
            "style": style,
            "explode": parameter.get("explode", style == "form") is True,
        }

    def _add_body(self, body: JsonObject) -> JsonObject:
        """Add the arguments for the request's body, and return its entry in the recipe.

        The members of a plain object become arguments of their own. Anything else is `body`.
        """
        content = as_object(body.get("content"))
        is_required = body.get("required") is True
        usable = [media_type for media_type in content if is_json(media_type)]
        usable += [media_type for media_type in content if media_type.startswith((FORM, "text/"))]
        if not usable:
            raise Unmappable(f"its body is {', '.join(content)[:100] or 'of no type'}")
        media_type = "application/json" if "*" in usable[0] else usable[0]
        schema = self._convert(as_object(content[usable[0]]).get("schema"), body)
        members = as_object(schema.get("properties"))
        is_composed = any(keyword in schema for keyword in ("allOf", "anyOf", "oneOf"))
        is_plain = schema.get("type", "object") == "object" and not is_composed
        if members and is_plain and members.keys().isdisjoint(self._properties):
            required = as_list(schema.get("required"))
            for name, member in members.items():
                self._add_argument(name, member, is_required=is_required and name in required)
            return {"type": media_type, "argument": None, "required": is_required}
        argument = "request_body" if "body" in self._properties else "body"
        self._add_argument(argument, schema, is_required=is_required)
        return {"type": media_type, "argument": argument, "required": is_required}

    def _convert(self, schema: Any, owner: JsonObject) -> JsonObject:
        """Convert the schema of a parameter or a body, and give it that owner's description."""
        converted = as_object(self._converter.convert(resolve(self._document, schema)))
        if isinstance(owner.get("description"), str):
            converted["description"] = owner["description"]
        return converted

    def _add_argument(self, name: str, schema: Any, *, is_required: bool) -> None:
        self._properties[name] = schema
        if is_required:
            self._required.append(name)


def _description(operation: JsonObject) -> str:
    """Join the summary and the description. If they are equal, give only one."""
    texts = [operation.get("summary"), operation.get("description")]
    stripped = [text.strip() for text in texts if isinstance(text, str)]
    return "\n\n".join(dict.fromkeys(stripped))
