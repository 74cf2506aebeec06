"""Fitting results to the protocol revision that a client speaks."""

from typing import Any

from mcp_types.methods import CACHEABLE_METHODS

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.large_json.packed import is_object
from registry.lib.large_json.writing import JsonAsText, MappedArray, may_be_large
from registry.protocol import WITH_AUDIO, WITH_STRUCTURE, as_object

# A longer list is fitted while it is written, in steps.
MANY_TOOLS = 500

_MODERN_MEMBERS = ("resultType", "ttlMs", "cacheScope")


def fit_result(method: str, result: JsonObject, revision: str) -> JsonObject:
    """Return a copy that fits the revision. The original belongs to a catalog or a record."""
    if revision == protocol.MODERN:
        return _for_modern(method, result)
    result = {name: value for name, value in result.items() if name not in _MODERN_MEMBERS}
    if protocol.SERVER_INFO_KEY in as_object(result.get("_meta")):
        meta = {k: v for k, v in result.pop("_meta").items() if k != protocol.SERVER_INFO_KEY}
        if meta:
            result["_meta"] = meta
    if method == "tools/list":
        result["tools"] = _legacy_tools(result["tools"], revision)
    elif method == "tools/call":
        _fit_tool_result(result, revision)
    elif method == "prompts/get":
        result = fit_question(result, revision)
    return result


def fit_question(params: JsonObject, revision: str) -> JsonObject:
    """Fit the `messages` of a sampling request or of a prompt."""
    if revision >= WITH_STRUCTURE or not isinstance(messages := params.get("messages"), list):
        return params
    fitted = [
        message | {"content": _fit_block(message["content"], revision)}
        if "content" in as_object(message)
        else message
        for message in messages
    ]
    return params | {"messages": fitted}


def _for_modern(method: str, result: JsonObject) -> JsonObject:
    result = {"resultType": "complete", **result}
    meta = as_object(result.get("_meta"))
    if protocol.SERVER_INFO_KEY in meta:
        result["_meta"] = {**meta, protocol.SERVER_INFO_KEY: protocol.IDENTITY}
    if method in CACHEABLE_METHODS and result["resultType"] == "complete":
        # Private, since what a caller gets depends on its key.
        result = {"ttlMs": 0, **result, "cacheScope": "private"}
    return result


def _legacy_tools(tools: list[JsonObject], revision: str) -> list[JsonObject] | MappedArray:
    if len(tools) > MANY_TOOLS:
        return MappedArray(lambda tool: _legacy_tool(tool, revision), tools)
    return [_legacy_tool(tool, revision) for tool in tools]


def _legacy_tool(tool: JsonObject, revision: str) -> JsonObject:
    tool = tool | {"inputSchema": _legacy_schema(tool["inputSchema"])}
    if (schema := tool.get("outputSchema")) is None:
        return tool
    if schema.get("type") == "object" and revision >= WITH_STRUCTURE:
        return tool | {"outputSchema": _legacy_schema(schema)}
    return {name: value for name, value in tool.items() if name != "outputSchema"}


def _legacy_schema(schema: JsonObject) -> JsonObject:
    """Spell out true and false as schemas, since legacy clients reject a list with them."""
    properties = as_object(schema.get("properties"))
    if not any(isinstance(inner, bool) for inner in properties.values()):
        return schema
    spelled_out = dict(properties)
    for name, inner in properties.items():
        if isinstance(inner, bool):
            spelled_out[name] = {} if inner else {"not": {}}
    return schema | {"properties": spelled_out}


def _fit_tool_result(result: JsonObject, revision: str) -> None:
    content = result.get("content", [])
    if revision < WITH_STRUCTURE:
        result["content"] = [_fit_block(block, revision) for block in content]
    is_carried = revision >= WITH_STRUCTURE and is_object(result.get("structuredContent"))
    if "structuredContent" in result and not is_carried:
        structured = result.pop("structuredContent")
        # A tool that gives text as well has said the same there.
        if not any(as_object(block).get("type") == "text" for block in content):
            as_text = JsonAsText if may_be_large(structured) else jsontext.to_text
            block = {"type": "text", "text": as_text(structured)}
            result["content"] = [*result.get("content", []), block]


def _fit_block(block: Any, revision: str) -> Any:
    """Replace content that the revision lacks by text that says what it was."""
    kind = as_object(block).get("type")
    if kind == "audio" and revision < WITH_AUDIO:
        text = f"[Audio ({block.get('mimeType')}) that protocol revision {revision} cannot carry]"
    elif kind == "resource_link" and revision < WITH_STRUCTURE:
        text = f"Resource {block.get('name')}: {block.get('uri')}"
    else:
        return block
    return {"type": "text", "text": text}
