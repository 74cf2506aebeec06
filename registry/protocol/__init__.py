"""The constants of MCP and JSON-RPC, and helpers that build and read messages as plain dicts."""

from importlib.metadata import version
from typing import Any, Literal, Self, TypeGuard, get_args

import mcp_types
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY
from mcp_types import INVALID_PARAMS
from mcp_types.methods import INPUT_REQUIRED_METHODS
from mcp_types.version import (
    HANDSHAKE_PROTOCOL_VERSIONS,
    LATEST_HANDSHAKE_VERSION,
    LATEST_MODERN_VERSION,
)

from registry.lib.jsontext import JsonObject

Era = Literal["legacy", "modern"]
RequestId = str | int
OBJECT_OR_NULL = (dict, type(None))

# The SDK's constants, under the project's words.
LEGACY_REVISIONS = HANDSHAKE_PROTOCOL_VERSIONS
LATEST_LEGACY = LATEST_HANDSHAKE_VERSION
MODERN = LATEST_MODERN_VERSION
SESSION_HEADER = MCP_SESSION_ID_HEADER
VERSION_HEADER = MCP_PROTOCOL_VERSION_HEADER
VERSION_KEY = mcp_types.PROTOCOL_VERSION_META_KEY
CAPABILITIES_KEY = mcp_types.CLIENT_CAPABILITIES_META_KEY
CLIENT_INFO_KEY = mcp_types.CLIENT_INFO_META_KEY
SERVER_INFO_KEY = mcp_types.SERVER_INFO_META_KEY
LOG_LEVEL_KEY = mcp_types.LOG_LEVEL_META_KEY
SUBSCRIPTION_KEY = SUBSCRIPTION_ID_META_KEY
LOG_LEVELS: tuple[str, ...] = get_args(mcp_types.LoggingLevel)
# Only the legacy era has this code, and the SDK has no name for it.
RESOURCE_NOT_FOUND = -32002

# The first revision that has each feature. Revisions are dates, so they compare as text.
WITH_AUDIO = "2025-03-26"
WITH_STRUCTURE = "2025-06-18"
WITH_VERSION_HEADER = "2025-06-18"
WITH_ORIGIN_STATUS = "2025-11-25"

# How the portal names itself, as a client and as a server.
IDENTITY = {"name": "Toolwharf", "version": version("toolwharf")}

# The members of a modern request's _meta that describe its client.
ENVELOPE_KEYS = frozenset({VERSION_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY})

# The requests that reach a tool, prompt or resource. Only these may ask the client something.
CALLS = INPUT_REQUIRED_METHODS

# Each list's method, and the member of its result that holds the entries.
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}

APPS_EXTENSION = "io.modelcontextprotocol/ui"
APP_TYPE = "text/html;profile=mcp-app"
SHOWS_APPS: JsonObject = {"extensions": {APPS_EXTENSION: {"mimeTypes": [APP_TYPE]}}}

# Some servers list more tools to a more capable client.
EVERY_CAPABILITY: JsonObject = {
    "elicitation": {"form": {}, "url": {}},
    "sampling": {},
    "roots": {},
    **SHOWS_APPS,
}

# What a server may ask its client, and the capability that the client needs for it.
QUESTIONS = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}


class RpcError(Exception):
    """A JSON-RPC error, kept as the object that goes on the wire."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.error: JsonObject = {"code": code, "message": message}
        if data is not None:
            self.error["data"] = data

    @classmethod
    def relayed(cls, error: JsonObject) -> Self:
        """Wrap an error object from the other side, keeping all of its members."""
        relayed = cls(error["code"], error["message"])
        relayed.error = error
        return relayed


def is_id(value: Any) -> TypeGuard[RequestId]:
    """Whether the value can be a request's ID. A boolean cannot."""
    return type(value) in (str, int)


def is_error(value: Any) -> TypeGuard[JsonObject]:
    """Whether the value is a well-formed JSON-RPC error object."""
    return (
        isinstance(value, dict)
        and type(value.get("code")) is int
        and isinstance(value.get("message"), str)
    )


def as_object(value: Any) -> JsonObject:
    """Return the value if it is an object, or else {}. The other side may have sent anything."""
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    """Return the value if it is a list, or else []."""
    return value if isinstance(value, list) else []


def is_list_of_strings(value: Any) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def request(request_id: RequestId, method: str, params: JsonObject) -> JsonObject:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def initialize_params(revision: str, capabilities: JsonObject) -> JsonObject:
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": IDENTITY}


def envelope(capabilities: JsonObject) -> JsonObject:
    """Build the members that every modern request has in its _meta."""
    return {VERSION_KEY: MODERN, CAPABILITIES_KEY: capabilities, CLIENT_INFO_KEY: IDENTITY}


def notification(method: str, params: JsonObject | None = None) -> JsonObject:
    message: JsonObject = {"jsonrpc": "2.0", "method": method}
    if params:
        message["params"] = params
    return message


def response(request_id: RequestId | None, outcome: JsonObject | RpcError) -> JsonObject:
    if isinstance(outcome, RpcError):
        return {"jsonrpc": "2.0", "id": request_id, "error": outcome.error}
    return {"jsonrpc": "2.0", "id": request_id, "result": outcome}


def not_found_code(era: Era) -> int:
    """Give the error code for an unknown resource."""
    return RESOURCE_NOT_FOUND if era == "legacy" else INVALID_PARAMS


def resource_not_found(uri: str, era: Era) -> RpcError:
    return RpcError(not_found_code(era), f"Resource not found: {uri[:500]}", {"uri": uri})


def tool_error(text: str) -> JsonObject:
    """Build the result of a tool call that failed."""
    return {"content": [{"type": "text", "text": text}], "isError": True}


def text_in(block: object) -> str | None:
    """The text of a content block, or of the resource in it."""
    members = as_object(block)
    text = as_object(members.get("resource", members)).get("text")
    return text if isinstance(text, str) else None


def first_text(result: JsonObject) -> str | None:
    """Find the first text in the result of a tool call or a resource read, if it has any."""
    for member in ("content", "contents"):
        for text in map(text_in, as_list(result.get(member))):
            if text is not None:
                return text
    return None
