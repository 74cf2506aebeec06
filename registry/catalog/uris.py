"""The URIs under which resources are exposed. A URI is opaque, and never normalised."""

import re
from collections.abc import Callable
from typing import Any

from registry.lib.jsontext import JsonObject

# Names a file that an HTTP tool answered with. It is only in that result, and cannot be read.
REPLY_SCHEME = "toolwharf-reply://"

_EXPOSED = re.compile(r"(mcp|ui)://([^/]+)/(.*)", re.DOTALL)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:/*")


def prefixed(bundle_id: str, uri: str) -> str:
    # Hosts of MCP Apps recognise a page by this scheme, so it stays in front.
    if uri.startswith("ui://"):
        return f"ui://{bundle_id}/{uri.removeprefix('ui://')}"
    return f"mcp://{bundle_id}/{uri}"


def split(uri: str) -> tuple[str, str] | None:
    """The bundle ID and the original URI, if this is a prefixed URI."""
    if (match := _EXPOSED.fullmatch(uri)) is None:
        return None
    scheme, bundle_id, rest = match.groups()
    return bundle_id, f"ui://{rest}" if scheme == "ui" else rest


def scheme_of(uri: str) -> str:
    """The URI's scheme, with its colon and slashes."""
    match = _SCHEME.match(uri)
    return match[0] if match else ""


def with_pages_exposed(holder: JsonObject, expose: Callable[[str], str]) -> JsonObject:
    """Rewrite each reference to an MCP App's page (ui://) in the holder's _meta."""
    return holder | {"_meta": _rewritten(holder["_meta"], expose)} if "_meta" in holder else holder


def _rewritten(value: Any, expose: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _rewritten(entry, expose) for key, entry in value.items()}
    if isinstance(value, list):
        return [_rewritten(entry, expose) for entry in value]
    return expose(value) if isinstance(value, str) and value.startswith("ui://") else value
