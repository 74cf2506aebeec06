"""{{name}} in what a user types, and the values that stand behind it."""

import re
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from registry.lib import jsontext
from registry.lib.jsontext import JsonPath
from registry.secrets.redaction import Redactor
from testbench.refusals import Refused

NAME = r"[A-Za-z_][A-Za-z0-9_.-]*"
# A backslash in front makes it plain text.
REFERENCE = re.compile(rf"(\\?)(\{{\{{ *(\$?{NAME}) *\}}\}})")

_BUILT_IN: dict[str, Callable[[], object]] = {
    "$uuid": uuid.uuid4,
    "$timestamp": lambda: int(time.time()),
}


@dataclass(frozen=True, repr=False)
class Variables:
    plain: Mapping[str, str] = field(default_factory=dict)
    secret: Mapping[str, str] = field(default_factory=dict)
    # Completes "There is no variable {{x}} …".
    source: str = "because no environment is chosen"

    @property
    def secrets(self) -> frozenset[str]:
        return frozenset(self.secret.values())

    @property
    def redactor(self) -> Redactor:
        return Redactor(self.secrets)

    def in_text(self, text: str) -> str:
        """In one pass, so a value is never taken for a reference."""
        return REFERENCE.sub(lambda found: found[2] if found[1] else self._value(found[3]), text)

    def in_json(
        self, value: Any, takes_text: Callable[[JsonPath], bool] = lambda path: True
    ) -> Any:
        """A string that is one reference becomes a number, say, where no text is taken."""

        def resolve(text: str, path: JsonPath) -> Any:
            resolved = self.in_text(text)
            if (whole := REFERENCE.fullmatch(text)) and not whole[1] and not takes_text(path):
                with suppress(jsontext.InvalidJson):
                    return jsontext.parse(resolved)
            return resolved

        return map_strings(value, resolve)

    def _value(self, name: str) -> str:
        if name in _BUILT_IN:
            return str(_BUILT_IN[name]())
        if name in (known := {**self.plain, **self.secret}):
            return known[name]
        near = get_close_matches(name, [*known, *_BUILT_IN], n=1)
        advice = f"Did you mean {{{{{near[0]}}}}}?" if near else "A \\ before it keeps it as text."
        raise Refused(f"There is no variable {{{{{name}}}}} {self.source}. {advice}")


def escaped(value: Any) -> Any:
    """What resolves to the value itself."""
    return map_strings(value, lambda text, path: REFERENCE.sub(r"\1\\\2", text))


def map_strings(value: Any, change: Callable[[str, JsonPath], Any], path: JsonPath = ()) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(inner, change, (*path, key)) for key, inner in value.items()}
    if isinstance(value, list):
        return [map_strings(inner, change, (*path, n)) for n, inner in enumerate(value)]
    return change(value, path) if isinstance(value, str) else value
