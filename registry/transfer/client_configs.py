"""Reading one server as MCP clients configure it.

One reader takes every client's names for a setting, since people paste a server without the file
around it, and move it from one client's file into another's.
"""

from typing import Any

from registry.lib import limits
from registry.outbound.process import INHERITED
from registry.transfer import client_oauth, tool_filters
from registry.transfer.entries import BadEntry, Entry, as_text, split_command
from registry.transfer.members import Members, folded

URL_KEYS = ("httpUrl", "url", "serverUrl")

# Clients say "http" for either HTTP transport, so that is left to detection.
_TRANSPORTS = {
    "": "auto",
    "http": "auto",
    "remote": "auto",
    "streamablehttp": "streamable-http",
    "sse": "sse",
}
_TYPE_KEYS = ("type", "transportType", "transport")
# No client has these, but an admin may add them to a client's file.
_OWN_MEMBERS = ("plainValues", "maxProcesses", "identity", "sandbox")
# Cline and its forks have these, and count `timeout` in seconds.
_CLINE_MEMBERS = ("autoApprove", "alwaysAllow", "transportType")
# Claude Code ignores a shorter time-out in milliseconds, and an hour is long for one in seconds.
_MIN_MILLISECONDS = 1000
_MAX_SECONDS = 3600


def is_server(value: Any) -> bool:
    server = Members(value)
    if isinstance(Members(server.peek("command")).peek("path"), str):
        return True
    return any(isinstance(server.peek(key), str | list) for key in ("command", *URL_KEYS))


def fill(entry: Entry, value: Any, *, timeout_unit: str = "") -> None:
    """Set the entry's members. `timeout_unit` is "s" or "ms", if the file's format tells."""
    server = Members(value)
    if not is_server(value):
        raise BadEntry(_why_no_server(server))
    if server.key_of(*_CLINE_MEMBERS):
        timeout_unit = timeout_unit or "s"
    stated_type = server.take_text(*_TYPE_KEYS)
    is_said_to_be_remote = bool(stated_type) and folded(stated_type) in _TRANSPORTS
    has_url = any(map(server.peek, URL_KEYS))
    if server.peek("command") and not (has_url and is_said_to_be_remote):
        _fill_command(entry, server)
    else:
        _fill_remote(entry, server, stated_type)
    _fill_enabled(entry, server)
    _fill_timeout(entry, server, timeout_unit)
    tool_filters.read_lists(entry, server)
    entry.members |= {name: server.take(name) for name in _OWN_MEMBERS if server.key_of(name)}
    if server.peek("name") in (entry.name, entry.members.get("displayName")):
        server.take("name")
    # Zed's word for a server that is no extension.
    if server.peek("source") == "custom":
        server.take("source")
    entry.left_out += server.left_out()


def _why_no_server(server: Members) -> str:
    cause = "It has neither a command nor a url."
    if server.key_of("uses"):
        return f"{cause} It uses a block of Continue's hub, so import that block's own YAML."
    if server.key_of("settings") or server.peek("source") == "extension":
        return f"{cause} An extension of Zed supplies its command, so add that to the file."
    return cause


def _fill_command(entry: Entry, server: Members) -> None:
    # Earlier versions of Zed have the path, the arguments and the variables in one object.
    nested = server.take_part("command")
    holder = nested or server
    command = [nested.take_text("path")] if nested else server.take("command")
    entry.members |= {
        "transport": "stdio",
        "command": _words(command, holder.take_list("args") or []),
        "env": _forwarded_variables(server) | holder.take_mapping("env", "environment"),
        "url": None,
        "headers": None,
    }
    if cwd := server.take_text("cwd"):
        entry.members["cwd"] = cwd


def _words(command: Any, arguments: list[Any]) -> list[str]:
    if isinstance(command, str):
        command = command.strip()
        # Some clients take a whole command line, but a path may have spaces too.
        is_line = not arguments and not command.startswith("/") and "\\" not in command
        command = split_command(command) if is_line else [command]
    if not isinstance(command, list):
        raise BadEntry("Its command must be text or a list.")
    words = [as_text(word, "Each argument") for word in (*command, *arguments)]
    # Windows needs this in front of npx, and no other system has it.
    if [word.lower() for word in words[:2]] in (["cmd", "/c"], ["cmd.exe", "/c"]):
        return words[2:]
    return words


def _forwarded_variables(server: Members) -> dict[str, str]:
    """Make a placeholder for each variable that Codex passes on from its own environment."""
    names = [
        as_text(item.get("name") if isinstance(item, dict) else item, "Each name in env_vars")
        for item in server.take_list("env_vars") or []
    ]
    return {name: _placeholder(name) for name in names if name not in INHERITED}


def _placeholder(variable: str) -> str:
    if not variable.isidentifier():
        # People put the token itself there, so the message must not repeat it.
        raise BadEntry(
            "Its env_vars, env_http_headers and bearer_token_env_var take only names of variables."
        )
    return f"${{env:{variable}}}"


def _fill_remote(entry: Entry, server: Members, stated_type: str) -> None:
    if folded(stated_type) not in _TRANSPORTS:
        raise BadEntry(
            f"Its type {stated_type[:40]!r} is not a transport for a URL. "
            "Use http, streamable-http or sse."
        )
    url_key = next((key for key in URL_KEYS if server.peek(key)), "url")
    headers = _headers(server)
    entry.members |= {
        "transport": _TRANSPORTS[folded(stated_type)],
        "url": server.take_text(url_key),
        "headers": headers,
        "command": None,
        "env": None,
    }
    # With this header a client does not sign in, so any OAuth settings are left out.
    if not _has_authorization(headers):
        client_oauth.fill(entry, server)
    if server.peek("oauth") is False:
        server.take("oauth")


def _headers(server: Members) -> dict[str, str]:
    headers = server.take_mapping("headers", "http_headers")
    if options := server.take_part("requestOptions"):
        headers |= options.take_mapping("headers")
    for name, variable in server.take_mapping("env_http_headers").items():
        headers[name] = _placeholder(variable.strip())
    if variable := server.take_text("bearer_token_env_var"):
        headers = {name: text for name, text in headers.items() if folded(name) != "authorization"}
        headers["Authorization"] = f"Bearer {_placeholder(variable)}"
    if not _has_authorization(headers) and (token := server.take_text("bearer_token", "apiKey")):
        headers["Authorization"] = f"Bearer {token}"
    return headers


def _has_authorization(headers: dict[str, str]) -> bool:
    return "authorization" in map(folded, headers)


def _fill_enabled(entry: Entry, server: Members) -> None:
    is_enabled, is_disabled = server.take_switch("enabled"), server.take_switch("disabled")
    if is_enabled is not None or is_disabled is not None:
        entry.members["enabled"] = is_enabled is not False and not is_disabled


def _fill_timeout(entry: Entry, server: Members, unit: str) -> None:
    key = server.key_of("tool_timeout_sec", "timeout")
    if key is None:
        return
    try:
        number = float(server.peek(key))
    except (TypeError, ValueError, OverflowError):
        return
    if not number > 0:
        return
    server.take(key)
    if folded(key) != "timeout":
        seconds = number
    elif unit == "ms" or number > _MAX_SECONDS:
        seconds = number / 1000
    elif unit == "s" or number < _MIN_MILLISECONDS:
        seconds = number
    else:
        entry.warnings.append(
            f"Its {key} is left out, since some clients read that number as seconds and others as "
            "milliseconds. Set the bundle's time-out."
        )
        return
    entry.members["timeoutSeconds"] = min(max(seconds, 0.1), limits.MAX_CALL_SECONDS)
    if seconds > limits.MAX_CALL_SECONDS:
        entry.warnings.append(f"Its {key} is cut to the limit of {limits.MAX_CALL_SECONDS} s.")
