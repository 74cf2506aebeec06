"""The settings for which commands the portal may run as stdio servers."""

import os
import re
from collections.abc import Mapping
from typing import Any

from portal.config import storage
from registry.lib.documents import InvalidDocument, read_document
from registry.lib.environment import StartError, read_file
from registry.outbound.sandbox.settings import SandboxHost
from registry.outbound.stdio_policy import MODES, StdioPolicy
from registry.protocol import is_list_of_strings

_SECRET_FILE = re.compile(r"(PORTAL|DATABASE|REDIS|TOOL|MCP)_\w+_FILE")


def read_stdio_policy(env: Mapping[str, str], *, is_local: bool) -> StdioPolicy:
    default_mode = "admins" if is_local else "listed"
    mode = env.get("PORTAL_STDIO") or default_mode
    if mode not in MODES:
        raise StartError(f"PORTAL_STDIO must be admins, listed or off, not {mode!r}.")
    path = env.get("PORTAL_STDIO_COMMANDS")
    if not path:
        return StdioPolicy(mode, sandbox_host=read_sandbox_host(env))
    try:
        commands = read_document(read_file("PORTAL_STDIO_COMMANDS", path), allow_yaml=False)
    except InvalidDocument as error:
        raise StartError(f"PORTAL_STDIO_COMMANDS: {path} is {error}.") from None
    if not isinstance(commands, list) or not all(map(_is_entry, commands)):
        example = '[["uvx", "mcp-server-time"], {"command": ["node", "a.js"], "cwd": "/srv/a"}]'
        raise StartError(
            f"PORTAL_STDIO_COMMANDS: {path} must hold a JSON list of commands, like {example}."
        )
    bare = [tuple(entry) for entry in commands if isinstance(entry, list)]
    with_folder = [
        (tuple(entry["command"]), entry["cwd"]) for entry in commands if isinstance(entry, dict)
    ]
    return StdioPolicy(mode, frozenset(bare), frozenset(with_folder), read_sandbox_host(env))


def read_sandbox_host(env: Mapping[str, str]) -> SandboxHost:
    data_dir = storage.data_dir(env)
    secret_files = [path for name, path in env.items() if path and _SECRET_FILE.fullmatch(name)]
    private_paths = (str(data_dir), *storage.read_secret_folders(env), *secret_files)
    return SandboxHost(data_dir / "sandboxes", private_paths)


def _is_entry(value: Any) -> bool:
    if not isinstance(value, dict):
        return _is_command(value)
    if value.keys() != {"command", "cwd"} or not isinstance(value["cwd"], str):
        return False
    return _is_command(value["command"]) and os.path.isabs(value["cwd"])


def _is_command(value: Any) -> bool:
    return is_list_of_strings(value) and bool(value)
