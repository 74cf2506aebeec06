"""What a client declares about itself: its name, its capabilities and its log level."""

from typing import Any

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.events.live_log import log
from registry.lib.jsontext import JsonObject
from registry.protocol import LOG_LEVELS, RpcError, as_object, tasks


def relayed_capabilities(declared: Any) -> JsonObject:
    """The client's capabilities without tasks, which the gateway agrees on with each side."""
    if not declared:
        return {}
    capabilities = {k: v for k, v in as_object(declared).items() if k != "tasks" and v is not None}
    if tasks.EXTENSION in (extensions := as_object(capabilities.get("extensions"))):
        capabilities["extensions"] = {k: v for k, v in extensions.items() if k != tasks.EXTENSION}
    return capabilities


def check_can_answer(capabilities: JsonObject, method: str) -> None:
    if (needed := protocol.QUESTIONS.get(method)) and needed not in capabilities:
        raise RpcError(METHOD_NOT_FOUND, f"The client does not support {needed}")


def checked_log_level(level: Any) -> str:
    if level not in LOG_LEVELS:
        raise RpcError(INVALID_PARAMS, f"The log level must be one of: {', '.join(LOG_LEVELS)}")
    return str(level)


def is_wanted(method: str, params: JsonObject, lowest_level: str | None) -> bool:
    """Whether a notification passes the client's log level. None lets no log message through."""
    if method != "notifications/message":
        return not method.startswith("notifications/tasks")
    return (
        lowest_level is not None
        and params.get("level") in LOG_LEVELS[LOG_LEVELS.index(lowest_level) :]
    )


def stated_name(info: Any) -> str:
    """The client's name without its version, as call records have it."""
    name = as_object(info).get("name")
    return name[:100] if isinstance(name, str) else ""


def client_name(info: Any) -> str:
    info = as_object(info)
    stated = [
        word[:100] for word in (info.get("name"), info.get("version")) if isinstance(word, str)
    ]
    return " ".join(stated) or "without a name"


def log_connection(catalog: Catalog, name: str, event: str) -> None:
    message = f"Client {name} of {catalog.caller.name} {event}."
    log.write("INFO", "connection", message, caller_id=catalog.caller.id)
