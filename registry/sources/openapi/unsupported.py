"""Finding the parts of a document that cannot become tools, so that none is dropped in silence."""

from collections.abc import Iterator
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from registry.sources.base import Problem
from registry.sources.openapi.operations import ANNOTATIONS
from registry.sources.openapi.schemas import Unmappable
from registry.sources.openapi.swagger import LEFT_OUT

# TRACE would echo the bundle's credentials. QUERY came with OpenAPI 3.2.
_UNSENT_METHODS = ("trace", "query")
_FORMATS = {
    "openapi": "OpenAPI",
    "swagger": "Swagger",
    "swaggerVersion": "Swagger",
    "asyncapi": "AsyncAPI",
}


def format_of(document: JsonObject) -> str:
    """Name the format of a document that cannot be read."""
    for member, name in _FORMATS.items():
        if isinstance(document.get(member), str | int | float):
            return f"{name} {str(document[member])[:20]}"
    return "something else"


def operations_of(item: JsonObject) -> Iterator[tuple[str, Any]]:
    """Yield the method and the operation of each of a path's operations, sendable or not."""
    for method, operation in item.items():
        if method.lower() in (*ANNOTATIONS, *_UNSENT_METHODS):
            yield method, operation
    for method, operation in as_object(item.get("additionalOperations")).items():
        yield method[:50].upper(), operation


def require_sendable(method: str, operation: JsonObject) -> None:
    """Raise Unmappable for a method that is never sent, or what Swagger's conversion gave up on."""
    if method.lower() not in ANNOTATIONS:
        raise Unmappable("the portal does not send that method")
    if method not in ANNOTATIONS:
        raise Unmappable(f"the document must spell its method in lower case, as {method.lower()}")
    if LEFT_OUT in operation:
        raise Unmappable(str(operation[LEFT_OUT])[:300])


def warnings(document: JsonObject) -> list[Problem]:
    """Warn of what the document has outside its operations."""
    messages = []
    version = str(document.get("openapi"))[:20]
    if version.split(".")[:2] not in (["3"], ["3", "0"], ["3", "1"]):
        messages.append(
            f"OpenAPI {version} is read as 3.1. What is newer, such as querystring parameters "
            "and itemSchema, is not used."
        )
    if webhooks := as_object(document.get("webhooks")):
        names = ", ".join(webhooks)[:200]
        messages.append(f"The webhooks are left out, since the API sends them itself: {names}.")
    paths = [path for path in as_object(document.get("paths")) if not path.startswith("x-")]
    if not paths:
        messages.append("The document has no paths, so the bundle has no tools.")
    for path in paths:
        if not path.startswith("/"):
            messages.append(f"The path {path[:200]} is left out: it does not start with a slash.")
    return [Problem("warning", message) for message in messages]
