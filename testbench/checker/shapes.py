"""A JSON Schema for the result of each method. The SDK's models would let too much through."""

from functools import cache
from itertools import islice
from typing import Any

from jsonschema import Draft202012Validator

from registry import protocol
from registry.lib.jsontext import JsonObject
from registry.lib.schemas import describe

MAX_PROBLEMS = 3

_TEXT = {"type": "string"}
_OBJECT = {"type": "object"}
_FLAG = {"type": "boolean"}
_BASE64 = _TEXT | {"pattern": r"\A[A-Za-z0-9+/\r\n]*=?=?\s*\Z"}


def _object(required: JsonObject, /, **optional: JsonObject) -> JsonObject:
    """Describe an object by the schemas of its required and its optional members."""
    return _OBJECT | {"required": list(required), "properties": required | optional}


def _list(item: JsonObject) -> JsonObject:
    return {"type": "array", "items": item}


def _named(required: JsonObject, /, **optional: JsonObject) -> JsonObject:
    return _object({"name": _TEXT, **required}, title=_TEXT, description=_TEXT, **optional)


_CONTENTS = _object({"uri": _TEXT}, mimeType=_TEXT, text=_TEXT, blob=_BASE64) | {
    "if": {"not": {"required": ["blob"]}},
    "then": {"required": ["text"]},
}
_MEDIA = _object({"data": _BASE64, "mimeType": _TEXT})
# Each type of content block, with the revision that introduced it.
_BLOCKS = {
    "text": ("", _object({"text": _TEXT})),
    "image": ("", _MEDIA),
    "resource": ("", _object({"resource": _CONTENTS})),
    "audio": (protocol.WITH_AUDIO, _MEDIA),
    "resource_link": (protocol.WITH_STRUCTURE, _named({"uri": _TEXT})),
}
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_CAPABILITY = _object({}, listChanged=_FLAG, subscribe=_FLAG)
_CAPABILITIES = _object(
    {}, **dict.fromkeys(("tools", "prompts", "resources", "logging", "completions"), _CAPABILITY)
)
_ENTRIES = {
    # A tool's schemas are checked by rules of their own.
    "tools": _named({}, annotations=_object({}, **dict.fromkeys(_HINTS, _FLAG))),
    "prompts": _named({}, arguments=_list(_named({}, required=_FLAG))),
    "resources": _named({"uri": _TEXT}, mimeType=_TEXT),
    "resourceTemplates": _named({"uriTemplate": _TEXT}, mimeType=_TEXT),
}
_CACHING = {
    "ttlMs": {"type": "number", "minimum": 0},
    "cacheScope": {"enum": ["public", "private"]},
}


def _block(revision: str) -> JsonObject:
    """Describe a content block of any type that the revision has."""
    known = {kind: shape for kind, (since, shape) in _BLOCKS.items() if revision >= since}
    cases = [
        {"if": _object({"type": {"const": kind}}), "then": shape} for kind, shape in known.items()
    ]
    return _object({"type": {"enum": list(known)}}) | {"allOf": cases}


def _result(method: str, revision: str) -> JsonObject:
    if member := protocol.LISTS.get(method):
        return _object({member: _list(_ENTRIES[member])}, nextCursor=_TEXT)
    identity = _object({"name": _TEXT, "version": _TEXT})
    greeting = {"capabilities": _CAPABILITIES}
    message = _object({"role": {"enum": ["user", "assistant"]}, "content": _block(revision)})
    structured = {} if revision == protocol.MODERN else _OBJECT
    return {
        "initialize": _object(greeting | {"serverInfo": identity}, instructions=_TEXT),
        "server/discover": _object(greeting | {"supportedVersions": _list(_TEXT)}),
        "tools/call": _object(
            {"content": _list(_block(revision))}, isError=_FLAG, structuredContent=structured
        ),
        "resources/read": _object({"contents": _list(_CONTENTS)}),
        "prompts/get": _object({"messages": _list(message)}, description=_TEXT),
        "completion/complete": _object({"completion": _object({"values": _list(_TEXT)})}),
    }[method]


@cache
def _validator(method: str, revision: str) -> Any:
    shapes = [_result(method, revision)]
    if revision == protocol.MODERN:
        is_cacheable = method in (*protocol.LISTS, "resources/read", "server/discover")
        caching = _CACHING if is_cacheable else {}
        shapes.append(_object({"resultType": _TEXT, **caching}))
    return Draft202012Validator({"allOf": shapes})


def shape_problems(method: str, revision: str, result: JsonObject) -> list[str]:
    """List the first few ways in which a result differs from its schema."""
    errors = islice(_validator(method, revision).iter_errors(result), MAX_PROBLEMS)
    return [f"In the result of {method}, {describe(error)}." for error in errors]
