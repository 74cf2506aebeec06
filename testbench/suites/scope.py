"""The variables of one run of a suite: those that were given, and those that cases have saved."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import regex

from registry.lib.jsontext import JsonPath
from registry.lib.references import REFERENCE
from testbench.json_values import as_plain_text
from testbench.variables import Variables, map_strings, sole_variable


class Scope:
    def __init__(self, given: Variables) -> None:
        self._variables = given
        # The saved values with their JSON types. `_variables` has them as text.
        self._saved: dict[str, Any] = {}

    def save(self, name: str, value: Any) -> None:
        """Keep a value for later cases. It replaces any variable of that name."""
        self._saved[name] = value
        plain = {**self._variables.plain, name: as_plain_text(value)}
        secret = dict(self._variables.secret)
        secret.pop(name, None)
        self._variables = replace(self._variables, plain=plain, secret=secret)

    def resolve(
        self, value: Any, takes_text: Callable[[JsonPath], bool] = lambda path: True
    ) -> Any:
        """Replace the variables in a JSON value. A saved value that stands alone keeps its type."""

        def resolve_string(text: str, path: JsonPath) -> Any:
            name = sole_variable(text)
            if name is not None and name in self._saved:
                return self._saved[name]
            return self._variables.in_json(text, lambda _: takes_text(path))

        return map_strings(value, resolve_string)

    def resolve_pattern(self, pattern: str) -> str:
        """Replace the variables in a regular expression, so that each value matches only itself."""
        return REFERENCE.sub(lambda match: regex.escape(self._variables.in_text(match[0])), pattern)
