"""Reading the members of a form or a multipart body: which are files, and how each is encoded."""

from collections.abc import Iterator
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.outbound.http import HEADER_NAME
from registry.protocol import as_list, as_object
from registry.sources.openapi import media_types
from registry.sources.openapi.arguments import Arguments
from registry.sources.openapi.schemas import (
    MAX_HOPS,
    SchemaConverter,
    Unmappable,
    is_scalar,
    resolve,
)
from registry.sources.openapi.style_rules import style_of

_STYLE_MEMBERS = frozenset({"style", "explode", "allowReserved"})
# A schema with none of these describes bytes, in OpenAPI 3.1.
_JSON_KEYWORDS = frozenset(
    {"type", "properties", "additionalProperties", "items", "enum", "const"}
    | {"allOf", "anyOf", "oneOf"}
)


def file_schema(described: JsonObject) -> JsonObject:
    note = "The file's content in base64, and not a path or a URL."
    description = f"{described.get('description', '')} {note}".strip()
    return {"type": "string", "contentEncoding": "base64", "description": description}


def is_untyped(schema: JsonObject) -> bool:
    return _JSON_KEYWORDS.isdisjoint(schema)


def is_bytes(schema: JsonObject) -> bool:
    """Whether a schema says outright that it describes raw bytes."""
    if schema.get("format") == "binary" or schema.get("type") == "file":
        return True
    media_type = schema.get("contentMediaType")
    if not isinstance(media_type, str) or "contentEncoding" in schema:
        return False
    is_text = media_types.is_text(media_type) or media_types.is_json(media_type)
    return is_untyped(schema) or not is_text


def checked_type(media_type: str) -> str:
    """Return a media type that is fit for a header, and whose charset can be written."""
    try:
        "a".encode(media_types.charset(media_type))
    except (LookupError, ValueError):
        raise Unmappable(f"the charset of {media_type[:100]!r} is unknown") from None
    if not (media_type.isascii() and media_type.isprintable()):
        raise Unmappable(f"{media_type[:100]!r} is not a valid media type")
    return media_type


class FormMembers:
    def __init__(self, document: JsonObject, converter: SchemaConverter, media: JsonObject) -> None:
        self._document = document
        self._converter = converter
        self._stated = as_object(media.get("encoding"))
        self._schemas: JsonObject = {}
        self._required: set[str] = set()
        for part, always_applies in self._parts(media.get("schema"), set()):
            self._schemas = as_object(part.get("properties")) | self._schemas
            if always_applies:
                self._required.update(map(str, as_list(part.get("required"))))

    def form_encodings(self) -> JsonObject:
        """Give the recipe's entry for each member of a form that has an encoding."""
        encodings = {name: self._value_encoding(name) for name in self._stated}
        return {name: encoding for name, encoding in encodings.items() if encoding}

    def for_multipart(self) -> tuple[JsonObject, JsonObject]:
        """Give the body's schema and its encodings.

        A file's name, and each header of a part, is a further member of the schema.
        """
        members = Arguments()
        files = {}
        for name, stated in self._schemas.items():
            schema = resolve(self._document, stated)
            if schema.get("readOnly"):
                continue
            if file := self._as_file(name, schema):
                files[name] = file
            converted = file or self._converter.convert(stated)
            members.add(name, converted, is_required=name in self._required)
        encodings = {}
        for name in dict.fromkeys([*members.properties, *self._stated]):
            if name in files:
                encoding = self._file_encoding(name, files[name], members)
            else:
                encoding = self._value_encoding(name)
            if headers := list(self._part_headers(name, members)):
                encoding["headers"] = headers
            if encoding:
                encodings[name] = encoding
        whole = {"type": "object", "properties": members.properties, "required": members.required}
        return whole, encodings

    def _parts(
        self, stated: Any, seen: set[str], *, always_applies: bool = True
    ) -> Iterator[tuple[JsonObject, bool]]:
        """Yield a schema and those that it is composed of."""
        if reference := as_object(stated).get("$ref"):
            if reference in seen:
                return
            seen.add(reference)
        schema = resolve(self._document, stated)
        yield schema, always_applies
        for part in as_list(schema.get("allOf")):
            yield from self._parts(part, seen, always_applies=always_applies)
        for branch in [*as_list(schema.get("anyOf")), *as_list(schema.get("oneOf"))]:
            yield from self._parts(branch, seen, always_applies=False)

    def _as_file(self, name: str, schema: JsonObject, depth: int = 0) -> JsonObject | None:
        """Give the schema of a member that is a file or a list of them, or else None."""
        if depth > MAX_HOPS:
            return None
        parts = [part for part, _ in self._parts(schema, set())]
        # Older documents, such as Stripe's, mark an upload only by naming it "file".
        is_named_file = name == "file" and schema.get("type") == "string" and "format" not in schema
        if is_named_file or is_untyped(schema) or any(map(is_bytes, parts)):
            return file_schema(schema)
        for part in parts:
            if "items" in part and self._as_file(
                "", resolve(self._document, part["items"]), depth + 1
            ):
                described = (
                    {"description": schema["description"]} if "description" in schema else {}
                )
                return {"type": "array", "items": file_schema({}), **described}
        return None

    def _file_encoding(self, name: str, file: JsonObject, members: Arguments) -> JsonObject:
        filename: JsonObject = {"type": "string"}
        if file["type"] == "array":
            filename = {"type": "array", "items": filename}
        filename["description"] = f"The file name to send with {name}. It decides the content type."
        encoding = {"filename": members.add(f"{name}_filename", filename)}
        own_type = resolve(self._document, self._schemas[name]).get("contentMediaType")
        declared = as_object(self._stated.get(name)).get("contentType") or own_type
        if declared and declared != media_types.BYTES:
            encoding["type"] = checked_type(str(declared))
        return encoding

    def _value_encoding(self, name: str) -> JsonObject:
        stated = as_object(self._stated.get(name))
        schema = resolve(self._document, self._schemas.get(name))
        if not _STYLE_MEMBERS.isdisjoint(stated):
            return style_of(name, "query", stated, schema)
        media_type = str(stated.get("contentType", "")).partition(",")[0].strip()
        if not media_type or "*" in media_type:
            return {}
        value_schema = resolve(self._document, schema["items"]) if "items" in schema else schema
        takes_json = media_types.is_json(media_type) or media_types.takes_json_text(media_type)
        if not (takes_json or is_scalar(value_schema) or is_untyped(value_schema)):
            raise Unmappable(
                f"its body's member {name[:100]} is structured data in {media_type[:100]}, "
                "which the portal cannot write"
            )
        return {"type": checked_type(media_type)}

    def _part_headers(self, name: str, members: Arguments) -> Iterator[JsonObject]:
        for header, stated in as_object(as_object(self._stated.get(name)).get("headers")).items():
            if header.lower() in ("content-type", "content-disposition"):
                continue
            if not HEADER_NAME.fullmatch(header):
                raise Unmappable(f"{header[:100]!r} is not a valid header name")
            described = resolve(self._document, stated)
            schema = resolve(self._document, described.get("schema"))
            description = f"The header {header} of {name}. {described.get('description', '')}"
            argument = members.add(
                f"{name}_{header}",
                as_object(self._converter.convert(schema)) | {"description": description.strip()},
                is_required=described.get("required") is True and name in self._required,
            )
            style = style_of(header, "header", described, schema)
            yield {"argument": argument, "name": header, **style}
