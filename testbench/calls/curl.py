"""A request as a shell command. Each secret stands in it as a shell variable."""

import re
import secrets
import shlex
from collections.abc import Mapping

from registry import protocol
from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject
from testbench.calls.calling import CALL, GET, READ
from testbench.console.payloads import Payload, hello
from testbench.variables import Variables

_API_PATHS = {CALL: "call", GET: "prompts/get", READ: "resources/read"}
_ACCEPT = {"Accept": "application/json, text/event-stream"}


class Script:
    def __init__(self) -> None:
        self._marks: dict[str, str] = {}

    def variable(self, name: str) -> str:
        """Digits that become the shell variable, so that they can stand for a number too."""
        name = re.sub(r"\W", "_", name, flags=re.ASCII).upper()
        return self._marks.setdefault(name, str(10**30 + secrets.randbelow(10**30)))

    def without_secrets(self, variables: Variables) -> Variables:
        marks = {name: self.variable(f"secret_{name}") for name in variables.secret}
        return Variables(variables.plain, marks, variables.source)

    def for_api(self, public_url: str, method: str, body: JsonObject) -> str:
        headers = {"Authorization": f"Bearer {self.variable('key')}"}
        return self._curl(f"{public_url}/api/test/{_API_PATHS[method]}", headers, body)

    def for_server(
        self, url: str, headers: Mapping[str, str], payload: Payload, routing: Mapping[str, str]
    ) -> str:
        """Over Streamable HTTP. The URL's and the headers' secrets must be masks."""
        numbers = iter(range(1, len(url)))
        url = re.sub(
            re.escape(addresses.MASK),
            lambda mask: self.variable(f"url_secret_{next(numbers)}"),
            url,
        )
        headers = _ACCEPT | {
            name: self.variable(f"header_{name}") if value == addresses.MASK else value
            for name, value in headers.items()
        }
        if payload.revision == protocol.MODERN:
            return self._curl(url, {**headers, **routing}, payload.message)
        opening = self._curl(
            url, headers, protocol.request(0, "initialize", hello(payload.revision))
        )
        session_id = "-D - -o /dev/null | tr -d '\\r' | sed -n 's/^[^:]*[Ss]ession-[Ii][Dd]: //p'"
        headers = {**headers, **routing, "Mcp-Session-Id": self.variable("session")}
        return "\n".join(
            [
                f"SESSION=$({opening} \\\n  {session_id})",
                self._curl(url, headers, protocol.notification("notifications/initialized")),
                self._curl(url, headers, payload.message),
            ]
        )

    def needed(self, command: str) -> list[str]:
        """The variables that the user must set."""
        return [name for name in self._marks if f'"${name}"' in command and name != "SESSION"]

    def _curl(self, url: str, headers: Mapping[str, str], body: JsonObject) -> str:
        headers = {**headers, "Content-Type": "application/json"}
        options = [f"-H {self._quote(f'{name}: {value}')}" for name, value in headers.items()]
        # -g, since curl would take brackets in a URL for a range.
        lines = [f"curl -gsS {self._quote(url)}", *options]
        return " \\\n  ".join([*lines, f"-d {self._quote(jsontext.to_text(body))}"])

    def _quote(self, text: str) -> str:
        names = {mark: name for name, mark in self._marks.items()}
        pieces = re.split(f"({'|'.join(names)})", text) if names else [text]
        return "".join(
            f'"${names[piece]}"' if piece in names else shlex.quote(piece)
            for piece in pieces
            if piece
        )
