"""The variables of one run: those that were given, and those that its cases have saved."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import regex

from registry.lib import jsontext
from registry.lib.jsontext import JsonPath
from testbench.variables import REFERENCE, Variables, map_strings


class Scope:
    def __init__(self, given: Variables) -> None:
        self._variables = given
        self._saved: dict[str, Any] = {}

    def save(self, name: str, value: Any) -> None:
        self._saved[name] = value
        text = value if isinstance(value, str) else jsontext.to_text(value)
        known = self._variables
        secret = {other: each for other, each in known.secret.items() if other != name}
        self._variables = replace(known, plain={**known.plain, name: text}, secret=secret)

    def resolve(
        self, value: Any, takes_text: Callable[[JsonPath], bool] = lambda path: True
    ) -> Any:
        """A saved value that stands alone keeps its type."""

        def one(text: str, path: JsonPath) -> Any:
            if (whole := REFERENCE.fullmatch(text)) and not whole[1] and whole[3] in self._saved:
                return self._saved[whole[3]]
            return self._variables.in_json(text, lambda inner: takes_text(path))

        return map_strings(value, one)

    def in_pattern(self, pattern: str) -> str:
        """A value matches only itself."""
        return REFERENCE.sub(lambda found: regex.escape(self._variables.in_text(found[0])), pattern)
