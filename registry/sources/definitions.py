"""Checks on what an upstream lists. One bad definition would make a client reject a whole list."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import mcp_types
from pydantic import BaseModel, ValidationError

from registry.lib import limits
from registry.lib.jsontext import JsonObject, storable
from registry.lib.schemas import loose_references, schema_fault
from registry.protocol import MODERN, as_object, is_list_of_strings
from registry.protocol.routing_headers import annotation_fault
from registry.secrets.redaction import Redactor
from registry.sources.base import Problem

MAX_NAME_LENGTH = 500
TOO_MANY_TOOLS = f"it lists more than the limit of {limits.TOOLS_PER_BUNDLE:,} tools"

# An env value such as "repositories" must not be cut out of a name that calls depend on.
_IDENTIFIERS = frozenset({"name", "type", "required", "$ref"})

# The model that checks each kind of entry, and the member that identifies it.
_SHAPES: dict[str, tuple[type[BaseModel], str]] = {
    "tool": (mcp_types.Tool, "name"),
    "prompt": (mcp_types.Prompt, "name"),
    "resource": (mcp_types.Resource, "uri"),
    "template": (mcp_types.ResourceTemplate, "uriTemplate"),
}
_STANDARD_MEMBERS = {
    kind: {member.alias for member in model.model_fields.values()}
    for kind, (model, _) in _SHAPES.items()
}


def without_secrets(
    definitions: list[JsonObject], redactor: Redactor, problems: list[Problem]
) -> list[JsonObject]:
    """Redact the bundle's secrets from definitions, with a warning for each that held one."""
    redacted = list(redactor.reply(definitions, identifiers=_IDENTIFIERS))
    for before, after in zip(definitions, redacted, strict=True):
        if before != after:
            message = f"The definition of {after['name']} held a secret, which was redacted."
            problems.append(Problem("warning", message))
    return redacted


def identifier(kind: str, entry: Any) -> str | None:
    """Find an entry's name, URI or URI template. Returns None if it has no usable one."""
    _, member = _SHAPES[kind]
    value = as_object(entry).get(member)
    return value if isinstance(value, str) and value else None


def is_enabled(tool: JsonObject) -> bool:
    return as_object(tool.get("_meta")).get("enabled") is not False


def faults(kind: str, entry: Any) -> list[str]:
    """List what makes an entry unusable, as clauses."""
    if not isinstance(entry, dict):
        return ["it is not an object"]
    model, member = _SHAPES[kind]
    found = []
    try:
        # The model only judges: its output would lack the members that it does not know.
        model.model_validate(entry, strict=True, by_name=False)
    except ValidationError as error:
        found = [
            _describe(detail["loc"], detail["type"], detail["msg"]) for detail in error.errors()
        ]
    name = entry.get(member)
    if name == "":
        found.append(f"{member} is empty")
    elif member == "name" and isinstance(name, str) and storable(name)[:MAX_NAME_LENGTH] != name:
        found.append(f"name is over {MAX_NAME_LENGTH} characters long, or is not valid text")
    if kind == "tool" and isinstance(entry.get("inputSchema"), dict):
        found += _schema_faults(entry["inputSchema"])
    return found


def _describe(location: tuple[int | str, ...], kind: str, message: str) -> str:
    path = ".".join(map(str, location))
    if kind == "missing":
        return f"{path} is missing"
    if kind in ("dict_type", "model_type"):
        return f"{path} is not an object"
    return f"{path} {message.removeprefix('Input ')}"


def _schema_faults(schema: JsonObject) -> list[str]:
    found = []
    if schema.get("type", "object") != "object":
        found.append("inputSchema.type must be 'object'")
    properties = schema.get("properties") or {}
    if not isinstance(properties, dict):
        found.append("inputSchema.properties is not an object")
    elif not all(isinstance(value, dict | bool) for value in properties.values()):
        found.append("inputSchema.properties holds something that is not a schema")
    required = schema.get("required") or []
    if not is_list_of_strings(required):
        found.append("inputSchema.required is not a list of names")
    return found


def normalized(kind: str, entry: JsonObject, problems: list[Problem]) -> JsonObject:
    """Correct the small mistakes that strict clients reject, such as a null for an absent member.

    The entry must have no faults().
    """
    entry = {
        key: value
        for key, value in entry.items()
        if value is not None or key not in _STANDARD_MEMBERS[kind]
    }
    if kind != "tool":
        return entry
    schema = dict(entry["inputSchema"])
    if not isinstance(schema.get("properties"), dict):
        schema.pop("properties", None)
    if not isinstance(schema.get("required"), list):
        schema.pop("required", None)
    entry["inputSchema"] = schema
    if "type" not in schema:
        entry["inputSchema"] = {"type": "object", **schema}
        message = "inputSchema has no type; it is served with the type 'object'."
        problems.append(Problem("warning", message, entry["name"]))
    if fault := annotation_fault(schema):
        message = (
            f"inputSchema is not valid ({fault}). "
            f"Clients that speak the MCP revision {MODERN} leave the tool out."
        )
        problems.append(Problem("warning", message, entry["name"]))
    if fault := _output_schema_fault(entry.get("outputSchema")):
        message = (
            f"outputSchema is not valid ({fault}). "
            "Because of that, some clients reject the whole list of tools."
        )
        problems.append(Problem("warning", message, entry["name"]))
    return entry


def _output_schema_fault(schema: JsonObject | None) -> str | None:
    if schema is None:
        return None
    if fault := schema_fault(schema):
        return fault
    # Older dialects allow shapes that the search for references does not expect.
    with suppress(AttributeError, TypeError, ValueError):
        for reference in loose_references(schema):
            return f"the $ref {reference[:100]} points outside the schema, or to nothing"
    return None


def usable(
    kind: str, entries: Iterable[Any], problems: list[Problem], *, checks_headers: bool = False
) -> list[JsonObject]:
    """Keep the entries that can be served. Each of the others becomes a warning.

    `checks_headers` is for Streamable HTTP, whose clients must leave out a tool with an invalid
    x-mcp-header.
    """
    kept: dict[str, JsonObject] = {}
    for position, entry in enumerate(entries, 1):
        name = identifier(kind, entry)
        label = repr(name[:MAX_NAME_LENGTH]) if name else f"at position {position}"
        tool = name[:MAX_NAME_LENGTH] if name and kind == "tool" else None
        found = faults(kind, entry)
        if checks_headers and kind == "tool" and not found:
            header_fault = annotation_fault(entry["inputSchema"])
            found = [header_fault] if header_fault else []
        if found:
            message = f"The {kind} {label} is left out: {'; '.join(found)}."
            problems.append(Problem("warning", message, tool))
        elif name in kept:
            message = f"The {kind} {label} is listed twice; the first is served."
            problems.append(Problem("warning", message, tool))
        elif name:
            kept[name] = normalized(kind, entry, problems)
    return list(kept.values())
