"""An operation as a tool's definition, with the recipe for its request."""

import re
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.outbound.http import HEADER_NAME
from registry.protocol import as_object
from registry.sources.openapi.schemas import Converter, Unmappable, followed

FORM = "application/x-www-form-urlencoded"
PATH_VARIABLE = re.compile(r"\{([^{}]+)\}")
_READS = {"readOnlyHint": True}
ANNOTATIONS: dict[str, JsonObject] = {
    "get": _READS,
    "head": _READS,
    "options": _READS,
    "post": {"readOnlyHint": False},
    "patch": {"readOnlyHint": False},
    "put": {"readOnlyHint": False, "idempotentHint": True, "destructiveHint": True},
    "delete": {"readOnlyHint": False, "idempotentHint": True, "destructiveHint": True},
}

# The portal sets these, so no caller may.
_OWN_HEADERS = {
    *("accept", "authorization", "connection", "content-length", "content-type", "cookie"),
    *("host", "transfer-encoding", "upgrade"),
}


def is_json(media_type: str) -> bool:
    return re.match(r"application/([\w.-]+\+)?json\b|\*/\*", media_type) is not None


def name_of(method: str, path: str, operation: JsonObject) -> str:
    stated = operation.get("operationId")
    text = stated if isinstance(stated, str) and stated.strip() else f"{method} {path}"
    return re.sub(r"[^\w.-]+", "_", text).strip("_")[:200] or method


class Operation:
    def __init__(self, document: JsonObject, fixed: set[tuple[str, str]]) -> None:
        """`fixed` has the place and the name of each parameter that the bundle fills itself."""
        self._document = document
        self._fixed = fixed | {("header", name) for name in _OWN_HEADERS}
        self._converter = Converter(document)
        self._properties: JsonObject = {}
        self._required: list[str] = []

    def as_tool(
        self, method: str, path: str, operation: JsonObject, shared: Any
    ) -> tuple[JsonObject, JsonObject]:
        """The definition without its name, and the recipe."""
        stated = [*_listed(shared), *_listed(operation.get("parameters"))]
        parameters = (followed(self._document, each) for each in stated)
        by_place = {(str(each.get("in")), str(each.get("name"))): each for each in parameters}
        for name in PATH_VARIABLE.findall(path):
            by_place.setdefault(("path", name), {"schema": {"type": "string"}})
        mapped = [self._parameter(*place, each) for place, each in by_place.items()]
        recipe: JsonObject = {"method": method.upper(), "parameters": list(filter(None, mapped))}
        if "requestBody" in operation:
            recipe["body"] = self._body(followed(self._document, operation["requestBody"]))
        schema: JsonObject = {"type": "object", "properties": self._properties}
        schema |= {"required": self._required} if self._required else {}
        schema |= {"$defs": found} if (found := self._converter.definitions()) else {}
        texts = [operation.get(key) for key in ("summary", "description")]
        description = "\n\n".join(dict.fromkeys(t.strip() for t in texts if isinstance(t, str)))
        definition = {
            "description": description or f"{method.upper()} {path}",
            "inputSchema": schema,
        }
        return definition | {"annotations": dict(ANNOTATIONS[method])}, {"request": recipe}

    def _parameter(self, place: str, name: str, parameter: JsonObject) -> JsonObject | None:
        is_required = place == "path" or parameter.get("required") is True
        if (place, name.lower() if place == "header" else name) in self._fixed:
            return None
        if place not in ("path", "query", "header") or (
            place == "header" and not HEADER_NAME.fullmatch(name)
        ):
            if is_required:
                raise Unmappable(f"it needs the {place} parameter {name[:100]}")
            return None
        media = as_object(next(iter(as_object(parameter.get("content")).values()), None))
        schema = self._schema(parameter.get("schema", media.get("schema")), parameter)
        argument = f"{name}_{place}" if name in self._properties else name
        self._add(argument, schema, is_required=is_required)
        style = (
            "json" if media else parameter.get("style", "form" if place == "query" else "simple")
        )
        explodes = parameter.get("explode", style == "form") is True
        return {
            "argument": argument,
            "name": name,
            "in": place,
            "style": style,
            "explode": explodes,
        }

    def _body(self, body: JsonObject) -> JsonObject | None:
        """A plain object's members become arguments of their own. Anything else is `body`."""
        content, is_required = as_object(body.get("content")), body.get("required") is True
        usable = [
            *filter(is_json, content),
            *(t for t in content if t.startswith((FORM, "text/"))),
        ]
        if not usable:
            raise Unmappable(f"its body is {', '.join(content)[:100] or 'of no type'}")
        media_type = "application/json" if "*" in usable[0] else usable[0]
        schema = self._schema(as_object(content[usable[0]]).get("schema"), body)
        members = as_object(schema.get("properties"))
        is_plain = schema.get("type", "object") == "object" and not schema.keys() & {
            "allOf",
            "anyOf",
            "oneOf",
        }
        if members and is_plain and not members.keys() & self._properties.keys():
            for name, member in members.items():
                self._add(
                    name,
                    member,
                    is_required=is_required and name in _listed(schema.get("required")),
                )
            return {"type": media_type, "argument": None, "required": is_required}
        argument = "request_body" if "body" in self._properties else "body"
        self._add(argument, schema, is_required=is_required)
        return {"type": media_type, "argument": argument, "required": is_required}

    def _schema(self, schema: Any, owner: JsonObject) -> JsonObject:
        converted = as_object(self._converter.convert(followed(self._document, schema)))
        about = owner.get("description")
        return converted | ({"description": about} if isinstance(about, str) else {})

    def _add(self, name: str, schema: Any, *, is_required: bool) -> None:
        self._properties[name] = schema
        self._required += [name] * is_required


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
