"""Masking an MCP message so that it stays valid. The protocol's own members keep their shape."""

import base64
from typing import Any

from registry.masking.masker import Masker
from registry.protocol import apps, as_object

# Their values are the protocol's own words and numbers.
_KEPT = frozenset(
    {
        "audience",
        "cacheScope",
        "code",
        "elicitationId",
        "hasMore",
        "isError",
        "lastModified",
        "level",
        "maxTokens",
        "method",
        "mimeType",
        "mode",
        "priority",
        "progress",
        "progressToken",
        "requestState",
        "resultType",
        "role",
        "size",
        "total",
        "ttlMs",
        "type",
    }
)
# A mask's `members` are about the server's data, and never mean these.
_STRUCTURE = frozenset(
    {
        "annotations",
        "completion",
        "content",
        "contents",
        "description",
        "inputSchema",
        "logger",
        "message",
        "messages",
        "name",
        "params",
        "requestedSchema",
        "resource",
        "text",
        "title",
        "tools",
        "uri",
        "url",
        "values",
    }
)
# In these, a member's name is that of a question or of a property.
_MAPS = frozenset({"inputRequests", "properties"})
# These hold the server's own data, in which no name is the protocol's.
_DATA = frozenset({"structuredContent", "data", "input"})
_OWN_META = ("toolwharf/", "io.modelcontextprotocol/")
_TEXT_TYPES = ("text/", "json", "xml", "yaml", "csv", "rfc822")


def mask_message(masker: Masker, value: Any) -> Any:
    """Copy a result, an error, or the params of a notification or of a server's request."""
    if isinstance(value, list):
        return [mask_message(masker, item) for item in value]
    if not isinstance(value, dict):
        return masker.value(value)
    return {name: _member(masker, value, name) for name in value}


def _member(masker: Masker, owner: dict[str, Any], name: str) -> Any:
    value = owner[name]
    if name in _KEPT and not isinstance(value, dict):
        return value
    if name == "text" and apps.has_app_type(owner):
        page = masker.unpacked(value)
        return masker.code(page) if isinstance(page, str) else masker.value(page)
    if name in _STRUCTURE:
        return mask_message(masker, value)
    if name in _MAPS and isinstance(value, dict):
        return {key: mask_message(masker, member) for key, member in value.items()}
    if name == "blob":
        return _blob(masker, value, owner)
    if name == "data" and owner.get("type") in ("image", "audio"):
        return value
    if name == "_meta" and isinstance(value, dict):
        own = {key: value[key] for key in value if key.startswith(_OWN_META)}
        return as_object(masker.value({key: value[key] for key in value if key not in own})) | own
    return masker.value(value) if name in _DATA else masker.member(name, value)


def _blob(masker: Masker, blob: Any, resource: dict[str, Any]) -> Any:
    """Mask a file in base64, if its type says that it is text."""
    mime_type = str(resource.get("mimeType"))
    if not any(word in mime_type.lower() for word in _TEXT_TYPES) or "openxml" in mime_type:
        return blob
    try:
        # Bytes that are no UTF-8 come back as they were.
        text = base64.b64decode(masker.unpacked(blob)).decode(errors="surrogateescape")
    except (TypeError, ValueError):
        return masker.value(blob)
    masked = masker.code(text) if apps.has_app_type(resource) else masker.text(text)
    if masked == text:
        return blob
    return base64.b64encode(masked.encode(errors="surrogateescape")).decode()
