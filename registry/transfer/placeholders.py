"""Filling placeholders such as ${input:token}, in the members that can hold a secret."""

import re
from collections.abc import Mapping
from typing import Any

from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject

PLACEHOLDER = re.compile(r"\$\{([^{}]+)\}")
# The export writes only these, so that a shell's own ${NAME} in a command stays as it is.
EXPORT_PLACEHOLDER = re.compile(r"\$\{(env:\w+)\}")


def environment_values(environment: Mapping[str, str]) -> dict[str, str]:
    """Offer each variable that is not empty as both ${NAME} and ${env:NAME}."""
    values = {name: value for name, value in environment.items() if value}
    return values | {f"env:{name}": value for name, value in values.items()}


class PlaceholderFiller:
    """Fills the placeholders of one entry.

    A placeholder with no value keeps the secret of the stored bundle or route. If none is stored
    either, its name is added to `needed`.
    """

    def __init__(self, values: Mapping[str, str], pattern: re.Pattern[str], stored: Any) -> None:
        self._values = values
        self._pattern = pattern
        self._stored = stored
        self.needed: list[str] = []
        # Whether a placeholder has supplied a secret that the stored row lacked.
        self.has_new_secret = False

    def fill(self, members: JsonObject) -> JsonObject:
        """Return the members filled. A needed secret is None, or a mask within a longer text."""
        filled = dict(members)
        for name, column in (("apiKey", "api_key"), ("endpointKey", "endpoint_key")):
            if name in members:
                filled[name] = self._fill_secret(members[name], getattr(self._stored, column, ""))
        filled |= self._fill_mappings(members)
        for name in ("url", "baseUrl", "endpointUrl", "endpoints", "tools"):
            if name in members:
                filled[name] = self._fill_urls(members[name], is_url=name != "tools")
        if isinstance(members.get("command"), list):
            filled["command"] = self._fill_command(members["command"])
        if isinstance(members.get("cwd"), str):
            filled["cwd"], _ = self._substitute(members["cwd"])
        return filled

    def _fill_mappings(self, members: JsonObject) -> JsonObject:
        filled = {}
        for name in ("env", "headers"):
            if isinstance(members.get(name), dict):
                stored = getattr(self._stored, name, {})
                filled[name] = {
                    key: self._fill_secret(value, stored.get(key))
                    for key, value in members[name].items()
                }
        return filled

    def _substitute(self, text: str) -> tuple[str, list[str]]:
        """Return the filled text, and the names that have no value. Those leave a mask in it."""
        missing = []

        def value_of(match: re.Match[str]) -> str:
            # As in a shell: ${NAME:-default}.
            name, has_default, default = match[1].partition(":-")
            if value := self._values.get(name):
                return value
            if has_default:
                return default
            missing.append(name)
            return MASK

        return self._pattern.sub(value_of, text), missing

    def _fill_secret(self, value: Any, stored: str | None) -> Any:
        if not isinstance(value, str):
            return value
        text, missing = self._substitute(value)
        if missing and stored:
            # As in the API, a mask keeps what is stored.
            return MASK
        if missing:
            self.needed += missing
            return None
        if text != value and not stored:
            self.has_new_secret = True
        return text

    def _fill_command(self, command: list[Any]) -> list[Any]:
        stored_command = getattr(self._stored, "command", [])
        if len(stored_command) != len(command):
            # Its arguments cannot be matched with these, so none of them is kept.
            stored_command = [MASK] * len(command)
        return [
            self._fill_argument(argument, stored)
            for argument, stored in zip(command, stored_command, strict=True)
        ]

    def _fill_argument(self, value: Any, stored: str) -> Any:
        if not isinstance(value, str):
            return value
        text, missing = self._substitute(value)
        if stored == MASK:
            self.needed += missing
        return stored if missing else text

    def _fill_urls(self, value: Any, *, is_url: bool) -> Any:
        """Fill a URL, a mapping of URLs, or the "endpoint" of each object in a list."""
        if isinstance(value, list):
            return [self._fill_urls(item, is_url=False) for item in value]
        if isinstance(value, dict):
            return {
                key: self._fill_urls(item, is_url=True) if is_url or key == "endpoint" else item
                for key, item in value.items()
            }
        if not (is_url and isinstance(value, str)):
            return value
        text, missing = self._substitute(value)
        if not self._stored:
            self.needed += missing
        return text
