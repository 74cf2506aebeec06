"""Converting a Swagger 2.0 document into OpenAPI 3.0, as far as requests are concerned.

`definitions` stays where it is, so the $refs to it still hold.
"""

from typing import Any
from urllib.parse import urlsplit

from registry.lib.jsontext import JsonObject
from registry.protocol import as_list, as_object
from registry.sources.openapi.media_types import BYTES, FORM, JSON, MULTIPART, essence
from registry.sources.openapi.schemas import Unmappable, resolve

# The member of a converted operation that says why it cannot be a tool.
LEFT_OUT = "x-toolwharf-left-out"

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch")
# Where the unconverted paths are kept, for the $refs that lead into them.
_OLD_PATHS = "x-swagger-paths"
_DELIMITED_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
# The members of a parameter that are no part of its schema.
_PARAMETER_MEMBERS = ("name", "in", "description", "required", "allowEmptyValue")
# These keywords hold values and not schemas, so they are copied as they are.
_LITERALS = ("default", "enum", "example", "examples")
# In these objects each key is a name, even one that looks like a keyword, such as "default".
_NAMED = ("properties", "definitions", "parameters", "responses", "securityDefinitions")


def to_openapi(swagger: JsonObject, url: str) -> JsonObject:
    """Convert a document. `url` is where it was found, or "" if it was uploaded."""
    document = _with_new_keywords(swagger, as_object(swagger.get("definitions")))
    paths = as_object(document.get("paths"))
    document[_OLD_PATHS] = paths
    schemes = as_object(document.get("securityDefinitions"))
    return dict(document) | {
        "openapi": "3.0.3",
        "servers": [{"url": _server_url(document, document.get("schemes"), url)}],
        "paths": {path: _path_item(document, item, url) for path, item in paths.items()},
        "components": {
            "securitySchemes": {name: _security_scheme(each) for name, each in schemes.items()}
        },
    }


def _with_new_keywords(value: Any, definitions: JsonObject) -> Any:
    """Copy a part of the document, with its schemas as OpenAPI 3.0 spells them."""
    if isinstance(value, list):
        return [_with_new_keywords(each, definitions) for each in value]
    if not isinstance(value, dict):
        return value
    copied: JsonObject = {}
    for key, member in value.items():
        if key in _NAMED and isinstance(member, dict):
            copied[key] = {
                name: _with_new_keywords(each, definitions) for name, each in member.items()
            }
        else:
            copied[key] = member if key in _LITERALS else _with_new_keywords(member, definitions)
    if copied.get("x-nullable") is True:
        copied["nullable"] = True
    if copied.get("type") == "file":
        copied |= {"type": "string", "format": "binary"}
    if isinstance(reference := copied.get("$ref"), str):
        if reference.startswith("#/paths/"):
            copied["$ref"] = reference.replace("paths", _OLD_PATHS, 1)
        elif reference in definitions:
            # Older generators write a definition's bare name.
            copied["$ref"] = f"#/definitions/{reference}"
    return copied


def _server_url(document: JsonObject, schemes: Any, url: str) -> str:
    base_path = "/" + str(document.get("basePath") or "").lstrip("/")
    host = str(document.get("host") or "").rstrip("/")
    if not host or "://" in host:
        return host + base_path
    own = urlsplit(url)
    offered = [str(scheme).lower() for scheme in as_list(schemes)] or [own.scheme or "https"]
    # If the API itself served the document, the scheme of that URL is known to work.
    is_own_host = own.netloc.rpartition("@")[2].lower() == host.lower()
    preferred = [own.scheme, "https", "http"] if is_own_host else ["https", "http"]
    scheme = next((each for each in preferred if each in offered), offered[0])
    return f"{scheme}://{host}{base_path}"


def _security_scheme(stated: Any) -> Any:
    is_basic = as_object(stated).get("type") == "basic"
    return {"type": "http", "scheme": "basic"} if is_basic else stated


def _path_item(document: JsonObject, stated: Any, url: str) -> Any:
    try:
        item = resolve(document, stated)
    except Unmappable:
        # Whoever lists the operations meets the same fault, and reports it.
        return stated
    shared = as_list(item.pop("parameters", None))
    for method in item.keys() & _METHODS:
        operation = as_object(item[method])
        try:
            operation = resolve(document, operation)
            item[method] = _operation(document, operation, shared, url)
        except Unmappable as reason:
            item[method] = operation | {LEFT_OUT: str(reason)}
    return item


def _operation(document: JsonObject, stated: JsonObject, shared: list[Any], url: str) -> JsonObject:
    # An operation's parameter replaces its path's. There is one body, whatever its name.
    by_place: dict[str, dict[str, JsonObject]] = {"body": {}, "formData": {}}
    for each in [*shared, *as_list(stated.get("parameters"))]:
        parameter = resolve(document, each)
        place = str(parameter.get("in"))
        name = "" if place == "body" else str(parameter.get("name"))
        by_place.setdefault(place, {})[name] = parameter
    body, fields = by_place.pop("body"), by_place.pop("formData")
    own_bodies = [
        each
        for each in as_list(stated.get("parameters"))
        if resolve(document, each).get("in") == "body"
    ]
    if len(own_bodies) > 1:
        raise Unmappable("it has more than one body parameter")
    if body and fields:
        raise Unmappable("it has both a body and formData parameters")

    parameters = [_parameter(each) for named in by_place.values() for each in named.values()]
    operation = stated | {"parameters": parameters}
    consumes = stated.get("consumes", document.get("consumes"))
    media_types = [consumes] if isinstance(consumes, str) else list(map(str, as_list(consumes)))
    if body:
        operation["requestBody"] = _body(document, body[""], media_types)
    elif fields:
        operation["requestBody"] = _form(fields, media_types)
    if as_list(stated.get("schemes")):
        server_url = _server_url(document, stated["schemes"], url)
        if server_url != _server_url(document, document.get("schemes"), url):
            operation["servers"] = [{"url": server_url}]
    return operation


def _parameter(stated: JsonObject) -> JsonObject:
    parameter = {name: stated[name] for name in _PARAMETER_MEMBERS if name in stated}
    return parameter | {"schema": _schema(stated)} | _style(stated)


def _schema(parameter: JsonObject) -> JsonObject:
    """Gather the schema's keywords, which Swagger has on the parameter itself."""
    others = (*_PARAMETER_MEMBERS, "collectionFormat", "schema")
    schema = {name: value for name, value in parameter.items() if name not in others}
    schema |= as_object(parameter.get("schema"))
    choices = as_list(schema.get("enum"))
    if schema.get("type") == "array" and choices and not isinstance(choices[0], list):
        # Generators put the choices for the items here, where no list could match them.
        schema["items"] = {"enum": schema.pop("enum")} | as_object(schema.get("items"))
    return schema


def _style(parameter: JsonObject) -> JsonObject:
    """Turn a list's collectionFormat into a style. Other parameters need none."""
    schema = _schema(parameter)
    if schema.get("type") != "array":
        return {}
    name = str(parameter.get("name"))[:100]
    if as_object(schema.get("items")).get("type") == "array":
        raise Unmappable(f"its parameter {name} is a list of lists, which the portal cannot write")
    stated = str(parameter.get("collectionFormat") or "csv")
    is_form = parameter.get("in") in ("query", "formData")
    if stated in _DELIMITED_STYLES:
        return {"style": _DELIMITED_STYLES[stated], "explode": False}
    if stated == "csv":
        return {"style": "form" if is_form else "simple", "explode": False}
    if stated == "multi" and is_form:
        return {"style": "form", "explode": True}
    raise Unmappable(f"its parameter {name} cannot have the collectionFormat {stated[:100]}")


def _body(document: JsonObject, parameter: JsonObject, media_types: list[str]) -> JsonObject:
    schema = parameter.get("schema", {})
    is_file = resolve(document, schema).get("format") == "binary"
    default = BYTES if is_file else JSON
    body = {name: parameter[name] for name in ("description", "required") if name in parameter}
    return body | {"content": {each: {"schema": schema} for each in media_types or [default]}}


def _form(fields: dict[str, JsonObject], media_types: list[str]) -> JsonObject:
    properties = {}
    encoding = {}
    has_file = False
    for name, field in fields.items():
        schema = properties[name] = _schema(field)
        if "description" in field:
            schema["description"] = field["description"]
        if "binary" in (schema.get("format"), as_object(schema.get("items")).get("format")):
            has_file = True
        elif style := _style(field):
            encoding[name] = style
    required = [name for name, field in fields.items() if field.get("required") is True]
    schema = {"type": "object", "properties": properties}
    if required:
        schema["required"] = required
    media = {"schema": schema, "encoding": encoding}
    media_type = _form_type(media_types, has_file=has_file)
    return {"required": bool(required), "content": {media_type: media}}


def _form_type(media_types: list[str], *, has_file: bool) -> str:
    stated = set(map(essence, media_types))
    if has_file and FORM in stated and MULTIPART not in stated:
        raise Unmappable(f"it takes a file, but only as {FORM}, which cannot carry one")
    is_multipart = has_file or (MULTIPART in stated and FORM not in stated)
    return MULTIPART if is_multipart else FORM
