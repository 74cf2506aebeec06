"""Arguments and replies as they are stored: redacted, and cut to a size."""

import re
import time
from typing import Any

from registry.lib import jsontext
from registry.lib.large_json.packed import PackedCollection, PackedText
from registry.lib.large_json.writing import pieces, start_of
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
    text = start_of(value, BODY_CHARACTERS + MARGIN)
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
    return _cut(text, BODY_CHARACTERS, _json_length(value), redactor), False


class _Shortener:
    """Gives up as soon as the result would not fit, so a huge value is not walked to its end."""

    def __init__(self, length: int, redactor: Redactor) -> None:
        self._length = length
        self._redactor = redactor
        self._characters_left = BODY_CHARACTERS

    def shorten(self, value: Any) -> Any:
        if isinstance(value, PackedCollection):
            return self._shorten_packed(value)
        if isinstance(value, dict):
            self._spend(2 + 2 * len(value))
            self._spend(sum(len(jsontext.to_text(key)) for key in value))
            return {key: self.shorten(member) for key, member in value.items()}
        if isinstance(value, list):
            self._spend(2 + len(value))
            return list(map(self.shorten, value))
        if isinstance(value, PackedText):
            value = self._shorten_text(_start_of_text(value, self._length), value.characters)
        elif isinstance(value, str):
            value = self._shorten_text(value, len(value))
        self._spend(len(jsontext.to_text(value)))
        return value

    def _shorten_packed(self, packed: PackedCollection) -> Any:
        parts = [self.shorten(packed.decode(part)) for part in packed.parts]
        if packed.is_object:
            return {key: member for part in parts for key, member in part.items()}
        return [item for part in parts for item in part]

    def _shorten_text(self, start: str, whole_length: int) -> str:
        if whole_length <= self._length:
            return start
        return _cut(start, self._length, whole_length, self._redactor)

    def _spend(self, characters: int) -> None:
        self._characters_left -= characters
        if self._characters_left < 0:
            raise _DoesNotFit


def _start_of_text(packed: PackedText, length: int) -> str:
    start = ""
    for text in packed.texts():
        start += text
        if len(start) >= length + MARGIN:
            break
    return start


def _json_length(value: Any) -> int:
    length = 0
    for piece in pieces(value):
        length += len(piece.decode())
        _let_the_event_loop_run()
    return length


def _let_the_event_loop_run() -> None:
    """Give up the interpreter's lock, or the event loop would wait 5 ms at a time for it."""
    time.sleep(0)


def _cut(start: str, length: int, whole_length: int, redactor: Redactor) -> str:
    kept = redactor.text(start[: length + MARGIN])[:length]
    return f"{kept}… [cut from {whole_length:,} characters]"
