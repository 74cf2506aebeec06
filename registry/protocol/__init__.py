"""The vocabulary of MCP and JSON-RPC, on plain dicts."""

from importlib.metadata import version
from typing import Any, Literal, Self, TypeGuard

from registry.lib.jsontext import JsonObject

Era = Literal["legacy", "modern"]
RequestId = str | int
OBJECT_OR_NULL = (dict, type(None))

# Not imported from the SDK, whose types take longer to load than the checker takes to run.
LEGACY_REVISIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
LATEST_LEGACY = LEGACY_REVISIONS[-1]
MODERN = "2026-07-28"
METHOD_NOT_FOUND, INVALID_PARAMS, RESOURCE_NOT_FOUND = -32601, -32602, -32002

IDENTITY = {"name": "Toolwharf", "version": version("toolwharf")}

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
ENVELOPE_KEYS = frozenset({VERSION_KEY, CAPABILITIES_KEY, CLIENT_INFO_KEY, LOG_LEVEL_KEY})

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

# The requests that reach a tool, prompt or resource. Only these may ask the client something.
CALLS = frozenset({"tools/call", "prompts/get", "resources/read"})

# Each list's method, and the member of its result that holds the entries.
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}

# Some servers list more tools to a more capable client.
EVERY_CAPABILITY: JsonObject = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}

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
        relayed = cls(error["code"], error["message"])
        relayed.error = error
        return relayed


def is_id(value: Any) -> TypeGuard[RequestId]:
    return type(value) in (str, int)


def is_error(value: Any) -> TypeGuard[JsonObject]:
    return (
        isinstance(value, dict)
        and type(value.get("code")) is int
        and isinstance(value.get("message"), str)
    )


def as_object(value: Any) -> JsonObject:
    """For optional members that the other side may have filled with anything."""
    return value if isinstance(value, dict) else {}


def request(request_id: RequestId, method: str, params: JsonObject) -> JsonObject:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def initialize_params(revision: str, capabilities: JsonObject) -> JsonObject:
    """The params of initialize."""
    return {"protocolVersion": revision, "capabilities": capabilities, "clientInfo": IDENTITY}


def envelope(capabilities: JsonObject) -> JsonObject:
    """What a modern request has in its _meta."""
    return {VERSION_KEY: MODERN, CAPABILITIES_KEY: capabilities, CLIENT_INFO_KEY: IDENTITY}


def notification(method: str, params: JsonObject | None = None) -> JsonObject:
    return {"jsonrpc": "2.0", "method": method} | ({"params": params} if params else {})


def response(request_id: RequestId | None, outcome: JsonObject | RpcError) -> JsonObject:
    if isinstance(outcome, RpcError):
        return {"jsonrpc": "2.0", "id": request_id, "error": outcome.error}
    return {"jsonrpc": "2.0", "id": request_id, "result": outcome}


def resource_not_found(uri: str, era: Era) -> RpcError:
    code = RESOURCE_NOT_FOUND if era == "legacy" else INVALID_PARAMS
    return RpcError(code, f"Resource not found: {uri[:500]}", {"uri": uri})


def tool_error(text: str) -> JsonObject:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def first_text(result: JsonObject) -> str | None:
    for member in ("content", "contents"):
        for block in map(as_object, found if isinstance(found := result.get(member), list) else []):
            if isinstance(text := as_object(block.get("resource", block)).get("text"), str):
                return text
    return None
