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
from registry.lib.newlines import with_unix_newlines
from registry.secrets.redaction import REDACTED
from testbench.forms.values import ABSENT, read_json, read_number
from testbench.refusals import Refused

END_MARK = "end"
VALUE_IF_BLANK = {"omit": ABSENT, "empty": "", "null": None, "ask": REDACTED}


def field_header(kind: str, key: str | None) -> str:
    # In ASCII, so that any key survives the page.
    return json.dumps([kind, key])


class PostedForm:
    """The value that a form's inputs describe. Raises Refused if they describe none."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self._tokens = iter(tokens)
        self._fields_read = 0
        # The index of each value's field among the form's fields.
        self.positions: dict[JsonPath, int] = {}
        try:
            kind, _ = json.loads(next(self._tokens))
            self.value = self._read_field(kind, ())
        except (StopIteration, KeyError, TypeError, ValueError, RecursionError):
            raise Refused("The form arrived incomplete. Reload the page.") from None

    def _read_field(self, kind: str, path: JsonPath) -> Any:
        if len(path) > limits.JSON_DEPTH:
            raise ValueError("The form is nested too deeply")
        self.positions[path] = self._fields_read
        self._fields_read += 1
        if_blank = next(self._tokens)
        if kind in ("object", "array"):
            value = self._read_container(kind, path)
            return value if if_blank == "send" else VALUE_IF_BLANK[if_blank]
        text = with_unix_newlines(next(self._tokens))
        if kind == "text":
            return text or VALUE_IF_BLANK[if_blank]
        if not text.strip():
            return VALUE_IF_BLANK[if_blank]
        return read_number(text) if kind == "number" else read_json(text)

    def _read_container(self, kind: str, path: JsonPath) -> Any:
        values: dict[str | int, Any] = {}
        while (header := next(self._tokens)) != END_MARK:
            child_kind, name = json.loads(header)
            key = len(values) if kind == "array" else str(name)
            value = self._read_field(child_kind, (*path, key))
            if value is not ABSENT:
                values[key] = value
        return list(values.values()) if kind == "array" else values
