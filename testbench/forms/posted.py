"""Turning a posted form back into a value, with no need of the schema.

Every input has the same name, so a form arrives as one list in the order of the page. Each field
is a header, then what to send if it is blank, then its text. An object or an array has its fields
and an end mark in place of text. So the browser can add or drop a row without renaming anything.
"""

import json
from collections.abc import Iterable
from typing import Any

from registry.lib import limits
from registry.lib.jsontext import JsonPath
from registry.secrets.redaction import REDACTED
from testbench.forms.values import ABSENT, read_json, read_number
from testbench.refusals import Refused

END = "end"
IF_BLANK = {"omit": ABSENT, "empty": "", "null": None, "ask": REDACTED}


def header(kind: str, key: str | None) -> str:
    # In ASCII, so that any key survives the page.
    return json.dumps([kind, key])


class Reading:
    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = iter(tokens)
        self._count = 0
        # The position of each value's field among the form's fields.
        self.positions: dict[JsonPath, int] = {}
        try:
            kind, _ = json.loads(next(self._tokens))
            self.value = self._field(kind, ())
        except (StopIteration, KeyError, TypeError, ValueError, RecursionError):
            raise Refused("The form arrived incomplete. Reload the page.") from None

    def _field(self, kind: str, path: JsonPath) -> Any:
        if len(path) > limits.JSON_DEPTH:
            raise ValueError
        self.positions[path] = self._count
        self._count += 1
        if_blank = next(self._tokens)
        if kind in ("object", "array"):
            value = self._container(kind, path)
            return value if if_blank == "send" else IF_BLANK[if_blank]
        text = next(self._tokens).replace("\r\n", "\n")
        if not (text if kind == "text" else text.strip()):
            return IF_BLANK[if_blank]
        return (
            text if kind == "text" else read_number(text) if kind == "number" else read_json(text)
        )

    def _container(self, kind: str, path: JsonPath) -> Any:
        found: dict[str | int, Any] = {}
        while (token := next(self._tokens)) != END:
            inner_kind, key = json.loads(token)
            key = len(found) if kind == "array" else str(key)
            if (value := self._field(inner_kind, (*path, key))) is not ABSENT:
                found[key] = value
        return list(found.values()) if kind == "array" else found
