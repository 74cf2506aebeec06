"""The settings for which commands the portal may run as stdio servers."""

from collections.abc import Mapping
from typing import Any

from registry.lib.documents import InvalidDocument, read_document
from registry.lib.environment import StartError, read_file
from registry.outbound.stdio_policy import MODES, StdioPolicy


def read_stdio_policy(env: Mapping[str, str], *, is_local: bool) -> StdioPolicy:
    default_mode = "admins" if is_local else "listed"
    mode = env.get("PORTAL_STDIO") or default_mode
    if mode not in MODES:
        raise StartError(f"PORTAL_STDIO must be admins, listed or off, not {mode!r}.")
    path = env.get("PORTAL_STDIO_COMMANDS")
    if not path:
        return StdioPolicy(mode)
    try:
        commands = read_document(read_file("PORTAL_STDIO_COMMANDS", path), allow_yaml=False)
    except InvalidDocument as error:
        raise StartError(f"PORTAL_STDIO_COMMANDS: {path} is {error}.") from None
    if not isinstance(commands, list) or not all(map(_is_command, commands)):
        example = '[["uvx", "mcp-server-time"]]'
        raise StartError(
            f"PORTAL_STDIO_COMMANDS: {path} must hold argument arrays, like {example}."
        )
    return StdioPolicy(mode, frozenset(tuple(command) for command in commands))


def _is_command(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(word, str) for word in value)
