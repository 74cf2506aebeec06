"""${input:token} and its kin, in the members that can hold a secret."""

import re
from collections.abc import Mapping
from typing import Any

from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject

PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")
# The export writes only these, so that a shell's own ${NAME} in a command stays as it is.
OWN_PLACEHOLDER = re.compile(r"\$\{(env:\w+)\}")


def environment_values(environment: Mapping[str, str]) -> dict[str, str]:
    filled = {name: value for name, value in environment.items() if value}
    return filled | {f"env:{name}": value for name, value in filled.items()}


class Filler:
    """What has no value keeps the stored secret. With none stored either, it is `needed`."""

    def __init__(self, values: Mapping[str, str], pattern: re.Pattern[str], stored: Any) -> None:
        self._values, self._pattern, self._stored = values, pattern, stored
        self.needed: list[str] = []
        # Whether a secret has come that the stored row lacked.
        self.has_supplied = False

    def fill(self, members: JsonObject) -> JsonObject:
        """A secret that is needed is left out. In a URL or a command it leaves a mask."""
        filled = dict(members)
        for name, column in (("apiKey", "api_key"), ("endpointKey", "endpoint_key")):
            if name in members:
                filled[name] = self._secret(members[name], getattr(self._stored, column, ""))
        for name in ("env", "headers"):
            if isinstance(values := members.get(name), dict):
                known = getattr(self._stored, name, {})
                filled[name] = {k: self._secret(v, known.get(k)) for k, v in values.items()}
        for name in ("url", "baseUrl", "endpointUrl", "endpoints", "tools"):
            if name in members:
                filled[name] = self._urls(members[name], is_url=name != "tools")
        if isinstance(command := members.get("command"), list):
            known = getattr(self._stored, "command", [])
            kept = known if len(known) == len(command) else [MASK] * len(command)
            filled["command"] = list(map(self._argument, command, kept))
        return filled

    def _try(self, text: str) -> tuple[str, list[str]]:
        """The text, and the names that have no value."""
        lacking = []

        def one(found: re.Match[str]) -> str:
            name, has_default, default = found[1].partition(":-")
            if self._values.get(name) or has_default:
                return self._values.get(name) or default
            lacking.append(name)
            return MASK

        return self._pattern.sub(one, text), lacking

    def _secret(self, value: Any, stored: str | None) -> Any:
        if not isinstance(value, str):
            return value
        text, lacking = self._try(value)
        self.has_supplied |= not lacking and not stored and text != value
        self.needed += [] if stored else lacking
        return (MASK if stored else None) if lacking else text

    def _argument(self, value: Any, stored: str) -> Any:
        if not isinstance(value, str):
            return value
        text, lacking = self._try(value)
        self.needed += lacking if stored == MASK else []
        return stored if lacking else text

    def _urls(self, value: Any, *, is_url: bool) -> Any:
        if isinstance(value, list):
            return [self._urls(each, is_url=False) for each in value]
        if isinstance(value, dict):
            return {
                key: self._urls(each, is_url=True) if is_url or key == "endpoint" else each
                for key, each in value.items()
            }
        if not (is_url and isinstance(value, str)):
            return value
        text, lacking = self._try(value)
        self.needed += [] if self._stored else lacking
        return text
