"""Turning a client's tool filters into a route's `allow` and `deny`."""

import re
from fnmatch import fnmatchcase
from typing import Any

from registry.protocol import as_object
from registry.transfer.entries import Entry, ToolFilter, as_text
from registry.transfer.members import Members, listed

_ALLOW_KEYS = ("includeTools", "enabled_tools")
_DENY_KEYS = ("excludeTools", "disabledTools")
_NOT_IN_OPENCODE_NAMES = re.compile(r"[^A-Za-z0-9_-]")


def read_lists(entry: Entry, server: Members) -> None:
    """Read the lists of tools in a server's own settings."""
    tool_filter = entry.tool_filter
    # Copilot's `tools` is a list of allowed tools. Codex's is an object, and no filter.
    allow_keys = (*_ALLOW_KEYS, "tools") if isinstance(server.peek("tools"), list) else _ALLOW_KEYS
    if key := server.key_of(*allow_keys):
        allowed = server.take_list(key)
        if allowed is not None and "*" not in allowed:
            tool_filter.allow = _globs(allowed, key)
            tool_filter.sources.append(key)
    for key in filter(None, map(server.key_of, _DENY_KEYS)):
        if denied := server.take_list(key):
            tool_filter.deny = [*(tool_filter.deny or []), *_globs(denied, key)]
            tool_filter.sources.append(key)


def _globs(names: list[Any], key: str) -> list[str]:
    # Gemini lets a name have arguments after it, in parentheses, and ignores them.
    bare = (as_text(name, f"Each name in {key}").partition("(")[0].strip() for name in names)
    return [_escaped(name) for name in bare if name]


def _escaped(pattern: str) -> str:
    """Clients know at most * and ?, while a route's globs have brackets too."""
    return pattern.replace("[", "[[]")


def read_opencode_rules(entry: Entry, server_name: str, document: Members) -> None:
    """Read opencode's `tools` and `permission`, whose patterns match "SERVER_TOOL"."""
    for key in ("tools", "permission"):
        for pattern, setting in as_object(document.peek(key)).items():
            globs = _tool_globs(pattern, server_name)
            if globs and setting not in (True, False, "allow", "deny"):
                entry.left_out.append(f"{key}.{pattern}")
            for glob in globs:
                _apply_rule(entry, glob, is_allowed=setting not in (False, "deny"))
            if globs and key not in entry.tool_filter.sources:
                entry.tool_filter.sources.append(key)
    if entry.tool_filter.allow is None and not entry.tool_filter.deny:
        entry.tool_filter = ToolFilter()
    for name, agent in as_object(document.peek("agent")).items():
        for key in ("tools", "permission"):
            patterns = as_object(as_object(agent).get(key))
            if any(_tool_globs(pattern, server_name) for pattern in patterns):
                entry.left_out.append(f"agent.{name}.{key}")


def _apply_rule(entry: Entry, glob: str, *, is_allowed: bool) -> None:
    """In opencode the last rule that matches wins, but on a route `deny` always does."""
    tool_filter = entry.tool_filter
    denied = tool_filter.deny or []
    if glob == "*":
        tool_filter.allow, tool_filter.deny = (None if is_allowed else []), None
    elif not is_allowed:
        tool_filter.deny = [*denied, glob]
    else:
        tool_filter.deny = [other for other in denied if not fnmatchcase(other, glob)] or None
        if tool_filter.allow is not None:
            tool_filter.allow.append(glob)
        if any(fnmatchcase(glob, other) for other in tool_filter.deny or []):
            entry.warnings.append(
                f"Its filter allows {listed([glob])} as an exception. That is left out, since on "
                "a route deny always wins over allow."
            )


def _tool_globs(pattern: str, server_name: str) -> list[str]:
    """Find what is left of a pattern to match a tool's own name, after the server's prefix."""
    if pattern == server_name:
        return ["*"]
    pattern = re.sub(r"\*+", "*", pattern)
    rests = {pattern}
    for character in _NOT_IN_OPENCODE_NAMES.sub("_", server_name) + "_":
        # A star matches this character and stays, or matches nothing.
        starred = {rest for rest in rests if rest.startswith("*")}
        candidates = rests | {rest[1:] for rest in starred}
        rests = starred | {rest[1:] for rest in candidates if rest[:1] in (character, "?")}
    return ["*"] if "*" in rests else sorted(_escaped(rest) for rest in rests if rest)
