"""Arguments and replies as they are stored: redacted, and cut to a size."""

import re
from typing import Any

from registry.lib import jsontext
from registry.secrets.redaction import REDACTED, Redactor

BODY_CHARACTERS = 64 * 1024
# Long strings are cut to the first of these lengths at which the whole fits.
STRING_CHARACTERS = (48 * 1024, 8 * 1024, 512)
# Redacted beyond a cut, so that the cut cannot leave half a secret behind.
MARGIN = 16 * 1024

CUT = re.compile(r"… \[cut from [\d,]+ characters\]")


class _DoesNotFit(Exception):
    pass


def has_gap(text: str) -> bool:
    """Whether something in the text was redacted or cut."""
    return REDACTED in text or CUT.search(text) is not None


def stored_body(value: Any, redactor: Redactor) -> tuple[str, bool]:
    """Return the text to store, and whether it is whole.

    It stays JSON unless it has too many values.
    """
    text = jsontext.to_text(value)
    if len(text) <= BODY_CHARACTERS:
        redacted = redactor.record(value) if redactor.may_change(text) else value
        if redacted == value:
            return text, True
        return jsontext.to_text(redacted), False
    for length in STRING_CHARACTERS:
        try:
            shortened = _Shortener(length, redactor).shorten(value)
        except _DoesNotFit:
            continue
        return jsontext.to_text(redactor.record(shortened)), False
    return _cut(text, BODY_CHARACTERS, redactor), False


class _Shortener:
    """Gives up as soon as the result would not fit, so a huge value is not walked to its end."""

    def __init__(self, length: int, redactor: Redactor) -> None:
        self._length = length
        self._redactor = redactor
        self._characters_left = BODY_CHARACTERS

    def shorten(self, value: Any) -> Any:
        if isinstance(value, dict):
            self._spend(2 + len(jsontext.to_text(list(value))) + len(value))
            return {key: self.shorten(member) for key, member in value.items()}
        if isinstance(value, list):
            self._spend(2 + len(value))
            return list(map(self.shorten, value))
        if isinstance(value, str) and len(value) > self._length:
            value = _cut(value, self._length, self._redactor)
        self._spend(len(jsontext.to_text(value)))
        return value

    def _spend(self, characters: int) -> None:
        self._characters_left -= characters
        if self._characters_left < 0:
            raise _DoesNotFit


def _cut(text: str, length: int, redactor: Redactor) -> str:
    kept = redactor.text(text[: length + MARGIN])[:length]
    return f"{kept}… [cut from {len(text):,} characters]"
