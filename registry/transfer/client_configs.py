"""Reading a server as Claude, Cursor, Windsurf, Cline and VS Code configure it."""

import shlex
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.transfer.entries import BadEntry, Entry, as_text

URL_KEYS = ("url", "serverUrl", "httpUrl")

# Clients say "http" for either HTTP transport, so that is left to detection.
_TRANSPORTS = {"": "auto", "http": "auto", "streamablehttp": "streamable-http", "sse": "sse"}
# No client has these, but an admin may add them to a client's file.
_OWN_MEMBERS = ("plainValues", "maxProcesses")
_UNSUPPORTED = {
    "envFile": "Its envFile is not read. Add those variables to the bundle.",
    "disabledTools": "Its disabledTools are left out. Deny them on a route.",
}


def is_server(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    return any(isinstance(value.get(key), str | list) for key in ("command", *URL_KEYS))


def fill(entry: Entry, server: Any) -> None:
    """Set the entry's members from the server's configuration."""
    if not is_server(server):
        raise BadEntry("It has neither a command nor a url.")
    entry.warnings += [warning for key, warning in _UNSUPPORTED.items() if server.get(key)]
    if isinstance(server.get("disabled"), bool):
        entry.members["enabled"] = not server["disabled"]
    entry.members |= {name: server[name] for name in _OWN_MEMBERS if name in server}
    if server.get("command"):
        entry.members |= {
            "transport": "stdio",
            "command": _command(server),
            "url": None,
            "env": _mapping(server, "env"),
        }
        if server.get("cwd"):
            entry.members["cwd"] = as_text(server["cwd"], "Its cwd")
    else:
        if server.get("cwd"):
            entry.warnings.append("Its cwd is left out, since it has no command.")
        url = next((server[key] for key in URL_KEYS if server.get(key)), "")
        entry.members |= {"transport": _transport(server), "url": url, "command": None}
        entry.members["headers"] = _mapping(server, "headers")


def _transport(server: JsonObject) -> str:
    stated = str(server.get("type") or server.get("transportType") or server.get("transport") or "")
    normalized = stated.lower().replace("-", "").replace("_", "")
    if normalized not in _TRANSPORTS:
        raise BadEntry(f"Its type {stated[:40]!r} is not a transport for a URL.")
    return _TRANSPORTS[normalized]


def _command(server: JsonObject) -> list[str]:
    command = server["command"]
    arguments = server.get("args") or []
    if not isinstance(arguments, list):
        raise BadEntry("Its args must be a list.")
    if isinstance(command, str):
        # Some clients take a whole command line, but a path may have spaces too.
        is_line = not arguments and not command.startswith("/") and "\\" not in command
        try:
            command = shlex.split(command) if is_line else [command]
        except ValueError as error:
            raise BadEntry(f"Its command cannot be split: {error}.") from None
    words = [as_text(word, "Each argument") for word in (*command, *arguments)]
    # Windows needs this in front of npx, and no other system has it.
    if [word.lower() for word in words[:2]] == ["cmd", "/c"]:
        return words[2:]
    return words


def _mapping(server: JsonObject, key: str) -> dict[str, str]:
    values = server.get(key) or {}
    if not isinstance(values, dict):
        raise BadEntry(f"Its {key} must be an object.")
    return {
        name: as_text(value, f"The value of {name}")
        for name, value in values.items()
        if value is not None
    }
