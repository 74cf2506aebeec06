"""From a tool's arguments to its operation's request."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound.http import Response
from registry.sources.base import Item
from registry.sources.http_tools import HttpTools, Request, UnsendableArguments
from registry.sources.openapi.operations import FORM, PATH_VARIABLE, is_json

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


class OperationTools(HttpTools):
    def _request(self, tool: Item, endpoint: str, arguments: JsonObject) -> Request:
        recipe, rest = tool.body["request"], dict(arguments)
        given = [(each, rest.pop(each["argument"], None)) for each in recipe["parameters"]]
        headers = {name: value for name, value in self._headers.items() if name != "content-type"}
        try:
            url = _url(endpoint, given)
            headers |= dict(_headers(given))
            body = _body(recipe["body"], rest) if recipe.get("body") else None
        except UnicodeEncodeError:
            raise UnsendableArguments("a value is not valid text") from None
        described = {} if body is None else {"content-type": recipe["body"]["type"]}
        return recipe["method"], url, headers | described, body

    def _result(self, response: Response, body: bytes) -> JsonObject:
        result = super()._result(response, body)
        if not result["content"]:
            result["content"] = [{"type": "text", "text": f"Done (HTTP {response.status})."}]
        return result


def _text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.to_text(value)


def _joined(parameter: JsonObject, value: Any) -> str:
    if parameter["style"] == "json":
        return jsontext.to_text(value)
    if isinstance(value, dict):
        between = "=" if parameter["explode"] else ","
        value = [f"{key}{between}{_text(inner)}" for key, inner in value.items()]
    delimiter = _DELIMITERS.get(parameter["style"], ",")
    return delimiter.join(map(_text, value)) if isinstance(value, list) else _text(value)


def _pairs(parameter: JsonObject, value: Any) -> list[tuple[str, str]]:
    name, style = parameter["name"], parameter["style"]
    if isinstance(value, dict) and style == "deepObject":
        return [(f"{name}[{key}]", _text(inner)) for key, inner in value.items()]
    if isinstance(value, dict | list) and parameter["explode"]:
        items = value.items() if isinstance(value, dict) else ((name, inner) for inner in value)
        return [(key, _text(inner)) for key, inner in items]
    return [(name, _joined(parameter, value))]


def _url(endpoint: str, given: list[tuple[JsonObject, Any]]) -> str:
    segments = {
        each["name"]: _segment(each, value) for each, value in given if each["in"] == "path"
    }
    address, _, own_query = endpoint.partition("?")
    address = PATH_VARIABLE.sub(lambda found: segments.get(found[1], found[0]), address)
    in_query = (
        (each, value) for each, value in given if each["in"] == "query" and value is not None
    )
    query = urlencode([pair for each in in_query for pair in _pairs(*each)], quote_via=quote)
    return "?".join(filter(None, (address, "&".join(filter(None, (own_query, query))))))


def _segment(parameter: JsonObject, value: Any) -> str:
    text = "" if value is None else _joined(parameter, value)
    # No encoding keeps these from changing the path.
    if text in ("", ".", ".."):
        raise UnsendableArguments(f"{parameter['argument']} cannot be {text!r} in a path")
    prefix = {"label": ".", "matrix": f";{parameter['name']}="}.get(parameter["style"], "")
    return prefix + quote(text, safe="")


def _headers(given: list[tuple[JsonObject, Any]]) -> Iterator[tuple[str, str]]:
    for parameter, value in given:
        if parameter["in"] == "header" and value is not None:
            if not ((text := _joined(parameter, value)).isascii() and text.isprintable()):
                raise UnsendableArguments(f"{parameter['argument']} must be printable ASCII")
            yield parameter["name"].lower(), text


def _body(recipe: JsonObject, rest: JsonObject) -> bytes | None:
    argument = recipe["argument"]
    if argument not in rest if argument else not (rest or recipe["required"]):
        return None
    value = rest[argument] if argument else rest
    if is_json(recipe["type"]):
        return jsontext.encode(value)
    if recipe["type"].startswith(FORM) and isinstance(value, dict):
        each = {"style": "form", "explode": True}
        members = ((name, inner) for name, inner in value.items() if inner is not None)
        return urlencode(
            [p for name, inner in members for p in _pairs(each | {"name": name}, inner)]
        ).encode()
    return _text(value).encode()
