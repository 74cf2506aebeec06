"""Choosing the type of an operation's body, and turning the body into arguments."""

from registry.lib.jsontext import JsonObject
from registry.protocol import as_list, as_object
from registry.sources.openapi import media_types
from registry.sources.openapi.arguments import Arguments
from registry.sources.openapi.form_members import (
    FormMembers,
    checked_type,
    file_schema,
    is_bytes,
    is_untyped,
)
from registry.sources.openapi.media_types import essence
from registry.sources.openapi.schemas import SchemaConverter, Unmappable, is_scalar, resolve

_JSON_PATCH_SCHEMA: JsonObject = {
    "type": "array",
    "description": 'A JSON Patch, such as [{"op": "replace", "path": "/name", "value": "new"}].',
    "items": {"type": "object", "required": ["op", "path"]},
}


class BodyBuilder:
    """Adds the arguments for one request body, and gives its entry in the recipe.

    The members of a plain object become arguments of their own. Anything else is `body`.
    """

    def __init__(
        self,
        document: JsonObject,
        converter: SchemaConverter,
        arguments: Arguments,
        body: JsonObject,
    ) -> None:
        self._document = document
        self._converter = converter
        self._arguments = arguments
        self._body = body
        self._content = as_object(body.get("content"))
        self._is_required = body.get("required") is True

    def build(self, method: str) -> JsonObject | None:
        """Returns None if there is nothing to send. Raises Unmappable."""
        if not self._is_required and all(map(self._is_always_empty, self._content)):
            return None
        if json_types := list(filter(self._is_sent_as_json, self._content)):
            return self._json(method, json_types)
        for media_type in self._content:
            if essence(media_type) == media_types.FORM and not self._needs_multipart():
                return self._form(media_type)
            if essence(media_type).startswith("text/") and self._is_sent_as_text(media_type):
                return self._text(media_type)
        return self._other_type()

    def _other_type(self) -> JsonObject:
        for media_type in self._content:
            if essence(media_type) == media_types.MULTIPART:
                schema, encodings = self._members_of(media_type).for_multipart()
                entry = self._add(media_types.MULTIPART, self._described(schema))
                return entry | {"encoding": encodings}
        if binary_types := list(filter(self._is_sent_as_bytes, self._content)):
            return self._binary(binary_types)
        if text_types := list(filter(self._is_sent_as_text, self._content)):
            return self._text(text_types[0])
        types = ", ".join(self._content)[:100]
        if not types:
            raise Unmappable("the document gives its body no media type")
        raise Unmappable(f"its body is structured data in {types}, which the portal cannot write")

    def _schema_of(self, media_type: str) -> JsonObject:
        return resolve(self._document, as_object(self._content[media_type]).get("schema"))

    def _members_of(self, media_type: str) -> FormMembers:
        return FormMembers(self._document, self._converter, as_object(self._content[media_type]))

    def _described(self, schema: JsonObject) -> JsonObject:
        description = self._body.get("description")
        return schema | {"description": description} if isinstance(description, str) else schema

    def _converted(self, media_type: str) -> JsonObject:
        return self._described(as_object(self._converter.convert(self._schema_of(media_type))))

    def _is_always_empty(self, media_type: str) -> bool:
        """Whether the body can only be {}. Stripe's document gives such a body to every GET."""
        schema = self._schema_of(media_type)
        return schema == {"type": "object", "properties": {}, "additionalProperties": False}

    def _needs_multipart(self) -> bool:
        """Whether the body is also offered as multipart, with a file that a form cannot carry."""
        return any(
            is_bytes(resolve(self._document, member))
            for media_type in self._content
            if essence(media_type) == media_types.MULTIPART
            for member in as_object(self._schema_of(media_type).get("properties")).values()
        )

    def _is_sent_as_json(self, media_type: str) -> bool:
        schema = self._schema_of(media_type)
        if essence(media_type) == media_types.ANY:
            return schema.get("type") != "string" and not is_bytes(schema)
        # JSON cannot carry a file, though some generators offer it beside multipart.
        members = [
            resolve(self._document, each) for each in as_object(schema.get("properties")).values()
        ]
        needs_file = any(map(is_bytes, members)) and self._needs_multipart()
        return media_types.is_json(media_type) and not is_bytes(schema) and not needs_file

    def _is_sent_as_text(self, media_type: str) -> bool:
        schema = self._schema_of(media_type)
        if is_bytes(schema) and not essence(media_type).startswith("text/"):
            return False
        return is_scalar(schema) or is_untyped(schema) or media_types.takes_json_text(media_type)

    def _is_sent_as_bytes(self, media_type: str) -> bool:
        schema = self._schema_of(media_type)
        if is_bytes(schema):
            return True
        # A multipart type needs a boundary, which raw bytes do not come with.
        if essence(media_type).startswith("multipart/"):
            return False
        is_raw = is_untyped(schema) or (schema.get("type") == "string" and "enum" not in schema)
        is_encoded = schema.get("format") in ("byte", "base64") or "contentEncoding" in schema
        return is_raw and not is_encoded and not media_types.is_text(media_type)

    def _json(self, method: str, json_types: list[str]) -> JsonObject:
        patch_types = [each for each in json_types if essence(each) == media_types.JSON_PATCH]
        others = [each for each in json_types if each not in patch_types]
        chosen = json_types[0]
        if patch_types and others and self._schema_of(others[0]).get("type") != "array":
            # ASP.NET offers JSON Patch for every body, with the same schema.
            if method == "patch" or self._schema_of(patch_types[0]).get("type") == "array":
                return self._either_patch(json_types[0], patch_types[0], others[0])
            chosen = others[0]
        return self._add(_concrete(chosen, media_types.JSON), self._converted(chosen))

    def _either_patch(self, first_type: str, list_type: str, object_type: str) -> JsonObject:
        """A list is sent as a JSON Patch, and an object as the other type."""
        as_list_schema = _JSON_PATCH_SCHEMA
        if self._schema_of(list_type).get("type") == "array":
            as_list_schema = self._converted(list_type)
        as_object_schema = self._converted(object_type)
        either: JsonObject = {"anyOf": [as_object_schema, as_list_schema]}
        sent_type = _concrete(object_type, media_types.JSON)
        # Release 1 used only the first type. If it listed that type's members, they stay listed.
        if self._is_flat(self._schema_of(first_type)) and self._is_flat(as_object_schema):
            entry = self._add(sent_type, as_object_schema | {"required": []})
            either["description"] = "The whole patch, in place of its members."
            entry["alternative"] = self._arguments.add(self._body_argument_name, either)
        else:
            entry = self._add(sent_type, self._described(either))
        return entry | {"listType": checked_type(list_type)}

    def _form(self, media_type: str) -> JsonObject:
        entry = self._add(media_type, self._converted(media_type))
        encodings = self._members_of(media_type).form_encodings()
        return entry | {"encoding": encodings} if encodings else entry

    def _text(self, media_type: str) -> JsonObject:
        schema = self._converted(media_type)
        if is_untyped(schema) and not media_types.takes_json_text(media_type):
            schema["type"] = "string"
        return self._add(_concrete(media_type, "text/plain"), schema)

    def _binary(self, types: list[str]) -> JsonObject:
        concrete = [checked_type(each) for each in types if "*" not in each]
        default = concrete[0] if concrete else media_types.BYTES
        entry = self._add(default, file_schema(self._described(self._schema_of(types[0]))))
        type_argument = None
        if types != [default]:
            description = f"The body's media type: {', '.join(types)}. By default {default}."
            choice: JsonObject = {"type": "string", "description": description}
            if concrete == types:
                choice["enum"] = types
            type_argument = self._arguments.add("content_type", choice)
        return entry | {"binary": {"typeArgument": type_argument}}

    @property
    def _body_argument_name(self) -> str:
        return "request_body" if "body" in self._arguments.properties else "body"

    def _is_flat(self, schema: JsonObject) -> bool:
        """Whether each of the schema's members can be an argument of its own."""
        members = as_object(schema.get("properties"))
        is_composed = any(keyword in schema for keyword in ("allOf", "anyOf", "oneOf"))
        is_plain = schema.get("type", "object") == "object" and not is_composed
        return bool(members) and is_plain and members.keys().isdisjoint(self._arguments.properties)

    def _add(self, media_type: str, schema: JsonObject) -> JsonObject:
        argument = None
        if self._is_flat(schema):
            required = as_list(schema.get("required")) if self._is_required else []
            for name, member in schema["properties"].items():
                self._arguments.add(name, member, is_required=name in required)
        else:
            argument = self._arguments.add(
                self._body_argument_name, schema, is_required=self._is_required
            )
        return {
            "type": checked_type(media_type),
            "argument": argument,
            "required": self._is_required,
        }


def _concrete(media_type: str, default: str) -> str:
    return default if "*" in media_type else media_type
