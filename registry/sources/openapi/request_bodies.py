"""Encoding the body of an OpenAPI operation's request, by the body's entry in the recipe."""

import mimetypes
from base64 import b64decode
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote_plus

from urllib3 import encode_multipart_formdata
from urllib3.fields import RequestField

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.sources.http_tools import UnsendableArguments
from registry.sources.openapi import media_types
from registry.sources.openapi.styles import Styled, as_text, refuse_shared_names


class Body(NamedTuple):
    type: str
    content: bytes


def encode_body(recipe: JsonObject, rest: JsonObject) -> Body | None:
    """Encode the body from its one argument, or from all that are left. None means no body."""
    whole = recipe["argument"] or recipe.get("alternative")
    if whole in rest:
        if not recipe["argument"] and len(rest) > 1:
            raise UnsendableArguments(f"give either {whole} or the body's members, and not both")
        return _encoded(recipe, rest[whole], rest)
    if recipe["argument"] or not (rest or recipe["required"]):
        return None
    sent_names = recipe.get("names", {})
    return _encoded(recipe, {sent_names.get(name, name): rest[name] for name in rest}, rest)


def _encoded(recipe: JsonObject, value: Any, rest: JsonObject) -> Body:
    media_type = recipe["type"]
    if "binary" in recipe:
        chosen = rest.get(recipe["binary"]["typeArgument"]) or media_type
        return Body(_one_line(chosen, "the content type"), _file_content("the body", value))
    if isinstance(value, list) and "listType" in recipe:
        media_type = recipe["listType"]
    if media_types.is_json(media_type):
        return Body(media_type, jsontext.encode(value))
    charset = media_types.charset(media_type)
    if media_types.essence(media_type) == media_types.MULTIPART:
        return _multipart(recipe.get("encoding", {}), value)
    if media_types.essence(media_type) == media_types.FORM and isinstance(value, dict):
        return Body(media_type, _form(recipe.get("encoding", {}), value, charset))
    return Body(media_type, as_text(value).encode(charset))


def unwritable_members(recipe: JsonObject, rest: JsonObject) -> list[str]:
    """Name a form's empty lists and objects, which leave no trace in the body."""
    if media_types.essence(recipe["type"]) not in (media_types.FORM, media_types.MULTIPART):
        return []
    whole = recipe["argument"] or recipe.get("alternative")
    members = as_object(rest[whole]) if whole in rest else rest
    found: list[str] = []
    for argument, value in members.items():
        name = recipe.get("names", {}).get(argument, argument)
        encoding = recipe.get("encoding", {}).get(name, {})
        is_json = media_types.is_json(encoding.get("type", ""))
        if encoding.get("style") == "deepObject":
            found += _empty_parts(argument, value)
        elif value == [] and encoding.get("explode", not is_json):
            found.append(argument)
    return found


def _empty_parts(name: str, value: Any) -> Iterator[str]:
    if value in ([], {}):
        yield name
    elif isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _empty_parts(f"{name}[{key}]", inner)


def _file_content(name: str, value: Any) -> bytes:
    try:
        return b64decode("".join(value.split()), validate=True)
    except (AttributeError, ValueError):
        raise UnsendableArguments(f"{name} must be a file's content, in base64") from None


def _one_line(text: str, name: str) -> str:
    if not (text.isascii() and text.replace("\t", " ").isprintable()):
        raise UnsendableArguments(f"{name} must be printable ASCII")
    return text


def header_text(entry: JsonObject, value: Any) -> str:
    """Write the value of a header, of the request or of a part. It is not percent-encoded."""
    return _one_line(Styled(entry, str).text(value), entry["argument"])


def _one_or_many(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _form(encodings: JsonObject, members: JsonObject, charset: str) -> bytes:
    escape = partial(quote_plus, encoding=charset)
    pairs = {}
    for name, value in members.items():
        encoding = encodings.get(name, {})
        if value is None:
            continue
        if "style" in encoding:
            pairs[name] = Styled(encoding | {"name": name}, escape).pairs(value)
        elif media_types.is_json(encoding.get("type", "")):
            pairs[name] = [(escape(name), escape(jsontext.to_text(value)))]
        else:
            # A list repeats its name, and an object is JSON.
            repeating = Styled({"name": name, "style": "form", "explode": True}, escape)
            pairs[name] = repeating.pairs(_one_or_many(value))
    refuse_shared_names({owner: {name for name, _ in each} for owner, each in pairs.items()})
    return "&".join(f"{name}={text}" for each in pairs.values() for name, text in each).encode()


def _multipart(encodings: JsonObject, members: JsonObject) -> Body:
    # These arguments give a part's file name or header, and are not parts themselves.
    describing = {each.get("filename") for each in encodings.values()}
    describing |= {
        header["argument"] for each in encodings.values() for header in each.get("headers", [])
    }
    fields = []
    names: dict[str, set[str]] = {}
    for name, value in members.items():
        if value is None or name in describing:
            continue
        encoding = encodings.get(name, {})
        for part in _parts(name, value, encoding, members):
            field = RequestField(part.name, part.content, part.filename)
            field.make_multipart(content_type=part.type)
            for header in encoding.get("headers", []):
                if members.get(header["argument"]) is not None:
                    field.headers[header["name"]] = header_text(header, members[header["argument"]])
            fields.append(field)
            names.setdefault(name, set()).add(part.name)
    refuse_shared_names(names)
    content, media_type = encode_multipart_formdata(fields)
    return Body(media_type, content)


class _Part(NamedTuple):
    name: str
    content: bytes
    type: str | None = None
    filename: str | None = None


def _parts(name: str, value: Any, encoding: JsonObject, members: JsonObject) -> Iterator[_Part]:
    if "style" in encoding:
        for key, text in Styled(encoding | {"name": name}, str).pairs(value):
            yield _Part(key, text.encode())
    elif "filename" in encoding:
        filenames = _one_or_many(members.get(encoding["filename"]) or [])
        for index, item in enumerate(_one_or_many(value)):
            # Servers take a part with no file name for text.
            filename = (filenames[index] if index < len(filenames) else "") or name
            media_type = _type_of_file(filename, encoding.get("type", media_types.ANY))
            yield _Part(name, _file_content(name, item), media_type, filename)
    else:
        for item in _one_or_many(value):
            yield _value_part(name, item, encoding.get("type"))


def _value_part(name: str, value: Any, media_type: str | None) -> _Part:
    if media_type is None and isinstance(value, dict | list):
        media_type = media_types.JSON
    if media_type and media_types.is_json(media_type):
        return _Part(name, jsontext.encode(value), media_type)
    if value is None:
        raise UnsendableArguments(f"the list {name} cannot hold null")
    return _Part(name, as_text(value).encode(media_types.charset(media_type or "")), media_type)


def _type_of_file(filename: str, declared: str) -> str:
    """Choose among the declared types, such as "image/png, image/*", by the file's name."""
    allowed = [each.strip() for each in declared.split(",")]
    guessed, _ = mimetypes.guess_type(filename)
    if guessed and any(fnmatchcase(guessed, each) for each in allowed):
        return guessed
    return next((each for each in allowed if "*" not in each), media_types.BYTES)
