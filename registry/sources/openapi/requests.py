"""Building the HTTP request of an OpenAPI operation from a tool's arguments and its recipe."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import quote, urlsplit

from yarl import URL

from registry.lib.jsontext import JsonObject
from registry.sources.http_tools import ToolRequest, UnsendableArguments
from registry.sources.openapi.operations import PATH_VARIABLE
from registry.sources.openapi.request_bodies import encode_body, header_text, unwritable_members
from registry.sources.openapi.styles import Escape, Styled, refuse_shared_names

_escape = partial(quote, safe="")
_escape_own_path = partial(quote, safe="%/:@!$&'()*+,;=")
# Many servers do not decode a cookie, so only what must be is encoded.
_escape_cookie = partial(quote, safe="!#$&'()*+/:<=>?@[]^`{|}")
_STRAY_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")

# Each parameter's entry in the recipe, with the value of its argument or None.
_Values = list[tuple[JsonObject, Any]]


def build_request(
    recipe: JsonObject, endpoint: str, headers: dict[str, str], arguments: JsonObject
) -> ToolRequest:
    """Build the request. `headers` are the bundle's own. Raises UnsendableArguments."""
    # What the parameters leave of the arguments goes in the body.
    rest = dict(arguments)
    values = [(each, rest.pop(each["argument"], None)) for each in recipe["parameters"]]
    headers = {name: value for name, value in headers.items() if name != "content-type"}
    try:
        url = _url(endpoint, values)
        headers |= dict(_headers(values))
        if cookies := _fields(values, "cookie", headers.get("cookie", ""), "; "):
            headers["cookie"] = cookies
        body = encode_body(recipe["body"], rest) if recipe.get("body") else None
    except UnicodeEncodeError as error:
        raise UnsendableArguments(f"a value cannot be written in {error.encoding}") from None
    if body is None:
        return ToolRequest(recipe["method"], url, headers, None)
    return ToolRequest(recipe["method"], url, headers | {"content-type": body.type}, body.content)


def unused_arguments(recipe: JsonObject, arguments: JsonObject) -> list[str]:
    """Name the arguments that have no place in the request."""
    used = {each["argument"] for each in recipe["parameters"]}
    if body := recipe.get("body"):
        if body["argument"] is None:
            return []
        used |= {body["argument"], body.get("binary", {}).get("typeArgument")}
    return [name for name in arguments if name not in used and arguments[name] not in (None, {})]


def empty_form_members(recipe: JsonObject, arguments: JsonObject) -> list[str]:
    """Name the form's members that are not sent because they are empty lists or objects."""
    parameters = {each["argument"] for each in recipe["parameters"]}
    rest = {name: value for name, value in arguments.items() if name not in parameters}
    return unwritable_members(recipe["body"], rest) if recipe.get("body") else []


def _url(endpoint: str, values: _Values) -> URL:
    """Build the URL. It is marked as encoded, or yarl would turn a value's %2C into a comma."""
    variables = {
        parameter["name"]: _path_value(parameter, value)
        for parameter, value in values
        if parameter["in"] == "path"
    }
    parts = urlsplit(endpoint)
    path = _filled(parts.path, variables, _escape_own_path)
    if {".", ".."} & (set(path.split("/")) - set(parts.path.split("/"))):
        raise UnsendableArguments(
            "the values would put '.' or '..' into the path, and so change it"
        )
    own_query = _filled(parts.query, variables, partial(quote, safe="%/:@!$&'()*+,;=?"))
    query = _fields(values, "query", own_query, "&")
    origin = URL(f"{parts.scheme}://{parts.netloc}")
    return URL(f"{origin}{path}?{query}" if query else f"{origin}{path}", encoded=True)


def _filled(template: str, variables: dict[str, str], escape: Escape) -> str:
    # Every second piece is a variable's name.
    pieces = PATH_VARIABLE.split(template)
    return "".join(
        variables.get(piece, _escape(f"{{{piece}}}")) if index % 2 else escape(piece)
        for index, piece in enumerate(pieces)
    )


def _path_value(parameter: JsonObject, value: Any) -> str:
    text = "" if value is None else Styled(parameter, _escape).text(value)
    # No encoding keeps these from changing the path.
    if text in ("", ".", ".."):
        raise UnsendableArguments(f"{parameter['argument']} cannot be {text!r} in a path")
    return text


def _escape_unless_reserved(text: str) -> str:
    """For allowReserved. What would end the value, or read as a space, is still encoded."""
    return quote(_STRAY_PERCENT.sub("%25", text), safe="%:/?@!$'()*,;=")


def _fields(values: _Values, place: str, own: str, separator: str) -> str:
    """Write a query or a Cookie header: the bundle's `own` text, and then the parameters."""
    own_names = {field.partition("=")[0].strip() for field in own.split(separator.strip())}
    names = {"a setting of the bundle": own_names}
    fields = [own] if own else []
    for parameter, value in values:
        if parameter["in"] != place or value is None:
            continue
        escape: Escape = _escape_cookie if place == "cookie" else _escape
        if parameter.get("allowReserved"):
            escape = _escape_unless_reserved
        pairs = Styled(parameter, escape).pairs(value)
        if any("=" in name for name, _ in pairs):
            raise UnsendableArguments(f"a member of {parameter['argument']} has = in its name")
        # The document's own path may already have the parameter's name in its query.
        may_repeat = own_names & {parameter["name"]}
        names[parameter["argument"]] = {name for name, _ in pairs} - may_repeat
        fields += [f"{name}={text}" for name, text in pairs]
    refuse_shared_names(names)
    return separator.join(fields)


def _headers(values: _Values) -> Iterator[tuple[str, str]]:
    for parameter, value in values:
        if parameter["in"] == "header" and value is not None:
            yield parameter["name"].lower(), header_text(parameter, value)
