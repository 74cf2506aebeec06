"""Variables: replacing each {{name}} in what a user types with its value."""

import re
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from gateway.callpath.records import SecretVariable
from registry.lib import jsontext
from registry.lib.jsontext import JsonPath
from registry.lib.references import REFERENCE, escaped_text, names_in, reference_to
from registry.secrets.redaction import Redactor
from testbench.json_values import leaves
from testbench.refusals import Refused

_BUILT_IN: dict[str, Callable[[], object]] = {
    "$uuid": uuid.uuid4,
    "$timestamp": lambda: int(time.time()),
}


@dataclass(frozen=True, repr=False)
class Variables:
    plain: Mapping[str, str] = field(default_factory=dict)
    secret: Mapping[str, str] = field(default_factory=dict)
    # Completes the message "There is no variable {{x}} …".
    source: str = "because no environment is chosen"
    environment_id: int | None = None

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(
            SecretVariable.of(name, value, self.environment_id)
            for name, value in self.secret.items()
        )

    @property
    def redactor(self) -> Redactor:
        return Redactor(self.secrets)

    def __contains__(self, name: str) -> bool:
        return name in self.plain or name in self.secret or name in _BUILT_IN

    def in_text(self, text: str) -> str:
        """Replace the references in a text, in one pass, so that no value is taken for one."""
        return REFERENCE.sub(self._replacement, text)

    def in_json(
        self, value: Any, takes_text: Callable[[JsonPath], bool] = lambda path: True
    ) -> Any:
        """Replace the references in each string of a JSON value.

        A string that is just one reference is read as JSON where `takes_text` is false for its
        path. That is how "{{count}}" sends a number.
        """

        def resolve(text: str, path: JsonPath) -> Any:
            resolved = self.in_text(text)
            if sole_variable(text) and not takes_text(path):
                with suppress(jsontext.InvalidJson):
                    return jsontext.parse(resolved)
            return resolved

        return map_strings(value, resolve)

    def _replacement(self, match: re.Match[str]) -> str:
        if match["escape"]:
            return match["reference"]
        return self._value_of(match["name"])

    def _value_of(self, name: str) -> str:
        if name in _BUILT_IN:
            return str(_BUILT_IN[name]())
        values = {**self.plain, **self.secret}
        if name in values:
            return values[name]
        if similar := get_close_matches(name, [*values, *_BUILT_IN], n=1):
            advice = f"Did you mean {reference_to(similar[0])}?"
        else:
            advice = "To send it as plain text, put a \\ before it."
        raise Refused(f"There is no variable {reference_to(name)} {self.source}. {advice}")


def variables_in(value: Any) -> list[str]:
    """List the variables that the strings of a JSON value refer to, each once."""
    texts = (leaf for _, leaf in leaves(value) if isinstance(leaf, str))
    return list(dict.fromkeys(name for text in texts for name in names_in(text)))


def sole_variable(text: str) -> str | None:
    """Return the variable's name if the text is one reference and nothing else."""
    match = REFERENCE.fullmatch(text)
    return match["name"] if match and not match["escape"] else None


def escaped(value: Any) -> Any:
    """Put a backslash before each reference, so that resolving the result gives the value."""
    return map_strings(value, lambda text, path: escaped_text(text))


def map_strings(value: Any, change: Callable[[str, JsonPath], Any], path: JsonPath = ()) -> Any:
    """Copy a JSON value, with `change(text, path)` in place of each string. Keys stay."""
    if isinstance(value, dict):
        return {key: map_strings(member, change, (*path, key)) for key, member in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change, (*path, index)) for index, item in enumerate(value)]
    return change(value, path) if isinstance(value, str) else value
