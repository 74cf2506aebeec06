"""Copy as cURL: a call as a shell command, with a shell variable in place of each secret."""

import re
import secrets
import shlex
from collections.abc import Mapping
from itertools import count

from registry import protocol
from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject
from testbench.calls.calling import CALL_TOOL, GET_PROMPT, READ_RESOURCE
from testbench.console.payloads import Payload, initialize_params
from testbench.variables import Variables

_API_PATHS = {CALL_TOOL: "call", GET_PROMPT: "prompts/get", READ_RESOURCE: "resources/read"}
# Appended to the command for `initialize`, so that it prints only the session's ID.
_PRINT_SESSION_ID = "-D - -o /dev/null | tr -d '\\r' | sed -n 's/^[^:]*[Ss]ession-[Ii][Dd]: //p'"
# A load balancer may find the session only by its cookie.
_KEEP_COOKIES = '-b "$COOKIES" -c "$COOKIES"'


class CurlBuilder:
    """Builds a command with placeholders, which become shell variables when it is quoted."""

    def __init__(self) -> None:
        # Both are by the shell variable's name.
        self._placeholders: dict[str, str] = {}
        self._original_names: dict[str, str] = {}

    def without_secrets(self, variables: Variables) -> Variables:
        """Return the variables with a placeholder as the value of each secret one."""
        placeholders = {name: self._placeholder(f"secret_{name}") for name in variables.secret}
        return Variables(variables.plain, placeholders, variables.source)

    def for_api(self, public_url: str, method: str, body: JsonObject) -> str:
        """Build the command for the portal's test API."""
        headers = {"Authorization": f"Bearer {self._placeholder('key')}"}
        return self._curl(f"{public_url}/api/test/{_API_PATHS[method]}", headers, body)

    def for_server(
        self,
        masked_url: str,
        masked_headers: Mapping[str, str],
        payload: Payload,
        routing_headers: Mapping[str, str],
    ) -> str:
        """Build the commands for a Streamable HTTP server, with the handshake if it needs one."""
        url = self._url_with_placeholders(masked_url)
        headers = {"Accept": "application/json, text/event-stream"}
        for name, value in masked_headers.items():
            is_secret = value == addresses.MASK
            headers[name] = self._placeholder(f"header_{name}") if is_secret else value
        if payload.revision == protocol.MODERN:
            return self._curl(url, {**headers, **routing_headers}, payload.message)

        initialize = protocol.request(0, "initialize", initialize_params(payload.revision))
        initialized = protocol.notification("notifications/initialized")
        session_header = protocol.SESSION_HEADER.title()
        in_session = {**headers, **routing_headers, session_header: self._placeholder("session")}
        handshake = self._curl(url, headers, initialize, _KEEP_COOKIES)
        commands = [
            "COOKIES=$(mktemp)",
            f"SESSION=$({handshake} \\\n  {_PRINT_SESSION_ID})",
            self._curl(url, in_session, initialized, _KEEP_COOKIES),
            self._curl(url, in_session, payload.message, _KEEP_COOKIES),
        ]
        return "\n".join(commands)

    def variables_to_set(self, command: str) -> list[str]:
        """List the shell variables that the user must set before running the command."""
        return [
            name for name in self._placeholders if f'"${name}"' in command and name != "SESSION"
        ]

    def _placeholder(self, name: str) -> str:
        """Return what stands for a shell variable: digits, which can also be a JSON number."""
        shell_name = self._shell_name(name)
        return self._placeholders.setdefault(shell_name, str(10**30 + secrets.randbelow(10**30)))

    def _shell_name(self, name: str) -> str:
        """Names such as a.b and A-B would come out the same, so the later ones get a number."""
        shell_name = stem = re.sub(r"\W", "_", name, flags=re.ASCII).upper()
        numbers = count(2)
        while self._original_names.setdefault(shell_name, name) != name:
            shell_name = f"{stem}_{next(numbers)}"
        return shell_name

    def _url_with_placeholders(self, masked_url: str) -> str:
        numbers = count(1)
        return re.sub(
            re.escape(addresses.MASK),
            lambda mask: self._placeholder(f"url_secret_{next(numbers)}"),
            masked_url,
        )

    def _curl(self, url: str, headers: Mapping[str, str], body: JsonObject, *options: str) -> str:
        # -g, since curl would take brackets in a URL for a range.
        lines = [f"curl -gsS {self._quote(url)}", *options]
        for name, value in {**headers, "Content-Type": "application/json"}.items():
            lines.append("-H " + self._quote(f"{name}: {value}"))
        lines.append("-d " + self._quote(jsontext.to_text(body)))
        return " \\\n  ".join(lines)

    def _quote(self, text: str) -> str:
        """Quote a text for the shell, and turn each placeholder in it into its variable."""
        names = {placeholder: name for name, placeholder in self._placeholders.items()}
        pieces = re.split(f"({'|'.join(names)})", text) if names else [text]
        quoted = []
        for piece in pieces:
            if piece in names:
                quoted.append(f'"${names[piece]}"')
            elif piece:
                quoted.append(shlex.quote(piece))
        return "".join(quoted)
