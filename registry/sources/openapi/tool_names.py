"""Naming a document's operations, so that a tool's name never passes to another operation.

A name depends on the whole document, and not on which operations are picked or can be sent today.
Where two want one name, those that release 1 made tools of go first, in the document's order.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.outbound.http import HEADER_NAME
from registry.protocol import as_list, as_object
from registry.sources.openapi.operations import StatedOperation, tool_name
from registry.sources.openapi.schemas import Unmappable, resolve

# These describe release 1, so they must not follow what the portal learns to send.
_RELEASE_1_METHODS = ("get", "head", "options", "post", "patch", "put", "delete")
_RELEASE_1_JSON_TYPES = re.compile(r"application/([\w.-]+\+)?json\b|\*/\*")
_RELEASE_1_OTHER_TYPES = ("application/x-www-form-urlencoded", "text/")
_RELEASE_1_SCHEMA_KEYWORDS = (
    *("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "prefixItems"),
)
_RELEASE_1_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")


def assign_names(
    document: JsonObject,
    operations: list[StatedOperation],
    had_endpoint: Callable[[StatedOperation], bool],
) -> dict[tuple[str, str], str]:
    """Give each operation a name of its own, by its method and path."""
    wanted = {
        (method, path): [tool_name(method, path, operation), tool_name(method, path, {})]
        for method, path, operation, _ in operations
    }
    claims = Counter(name for choices in wanted.values() for name in set(choices))
    first: list[tuple[str, str]] = []
    later: list[tuple[str, str]] = []
    for each in operations:
        # The test takes time, and matters only if another operation could get one of these names.
        is_contested = any(claims[name] > 1 for name in wanted[each.key])
        goes_first = not is_contested or (had_endpoint(each) and _was_a_tool(document, each))
        (first if goes_first else later).append(each.key)

    owners: dict[str, tuple[str, str]] = {}
    unnamed = []
    for key in first + later:
        if name := next((name for name in wanted[key] if name not in owners), None):
            owners[name] = key
        else:
            unnamed.append(key)
    numbers = count(2)
    for key in unnamed:
        numbered = (f"{wanted[key][1]}_{number}" for number in numbers)
        owners[next(name for name in numbered if name not in owners)] = key
    return {key: name for name, key in owners.items()}


def _was_a_tool(document: JsonObject, operation: StatedOperation) -> bool:
    """Whether release 1 could send this operation's method, parameters and body."""
    try:
        _follow_references(document, list(_release_1_schemas(document, operation)))
    except Unmappable:
        return False
    return operation.method in _RELEASE_1_METHODS


def _release_1_schemas(document: JsonObject, operation: StatedOperation) -> Iterator[Any]:
    """Yield the schemas that release 1 read. Raises Unmappable where it gave up."""
    _, _, stated, item = operation
    listed = [*as_list(item.get("parameters")), *as_list(stated.get("parameters"))]
    resolved = [resolve(document, each) for each in listed]
    parameters = {(str(each.get("in")), str(each.get("name"))): each for each in resolved}
    for (place, name), parameter in parameters.items():
        if place in ("path", "query") or (place == "header" and HEADER_NAME.fullmatch(name)):
            media = as_object(next(iter(as_object(parameter.get("content")).values()), None))
            yield parameter.get("schema", media.get("schema"))
        elif parameter.get("required") is True:
            raise Unmappable
    if "requestBody" in stated:
        content = as_object(resolve(document, stated["requestBody"]).get("content"))
        usable = [each for each in content if _RELEASE_1_JSON_TYPES.match(each)]
        usable += [each for each in content if each.startswith(_RELEASE_1_OTHER_TYPES)]
        if not usable:
            raise Unmappable
        yield as_object(content[usable[0]]).get("schema")


def _follow_references(document: JsonObject, schemas: list[Any]) -> None:
    """Raise Unmappable if any $ref in these schemas leads out of the document, or nowhere."""
    seen = set()
    while schemas:
        schema = as_object(schemas.pop())
        if "$ref" in schema and str(schema["$ref"]) not in seen:
            seen.add(str(schema["$ref"]))
            schemas.append(resolve(document, {"$ref": schema["$ref"]}))
        for keyword, value in schema.items():
            if keyword in _RELEASE_1_NAMED_SCHEMAS:
                schemas += as_object(value).values()
            elif keyword in _RELEASE_1_SCHEMA_KEYWORDS:
                schemas += value if isinstance(value, list) else [value]
