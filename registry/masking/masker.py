"""Applying a mask to a text, or to a JSON value. Any method may raise TooCostly."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from registry.lib import jsontext
from registry.lib.large_json.packed import LargeMember, PackedCollection, PackedText
from registry.masking.budgets import Budget, TooCostly
from registry.masking.json_in_text import Piece, may_hold_json, pieces_of
from registry.masking.mask import DETECTOR_NAMES, MASKED, WITHHELD, Mask, mark_of
from registry.masking.spans import Span
from registry.secrets.patterns import has_hint, key_spans
from registry.secrets.redaction import REDACTED, is_secret_member

# The detectors get a long text in windows of this size. Each has a margin before and after it.
WINDOW = 16 * 1024
BEFORE = 256
# Enough for a private key.
AFTER = 7 * 1024
# A member's name is a hint for a value up to this length, as in "phone" or "version".
MAX_NAMED_CHARACTERS = 100
# How many levels deep a string of JSON may itself hold JSON.
MAX_NESTING = 10
# A pattern that needs longer than this runs again, without the interpreter's lock.
QUICK_PATTERN_SECONDS = 0.002
MAX_SAMPLES = 20

# The start and the end of a piece of a text, and what takes its place.
Replacement = tuple[int, int, str]

SECRET = mark_of("secret")
_MARKS = (*map(mark_of, DETECTOR_NAMES), MASKED, WITHHELD, REDACTED)
_MARK = re.compile("|".join(map(re.escape, _MARKS)))
# Whatever a detector finds has one of these characters, unless it is a secret.
_HINT = re.compile(r"[0-9@]")
# A colour's code, and a line break or a tab as a program prints it. Each ends in a letter or a
# digit, so what follows would look like the rest of a word.
_ESCAPE = re.compile(
    r"(?:\x1b|\\(?:x1[bB]|u001[bB]|033|e))\[[0-9;]{0,40}[A-Za-z]|\\(?:[nrt]|x[0a][0-9a-f])"
)
_LONGEST_MARK = max(map(len, _MARKS))
# The values of the JSON tokens that cannot hold a secret.
_SIMPLE_TOKENS = {"null": None, "true": True, "false": False, "0": 0, '""': ""}


class Masker:
    """Does one piece of work, and counts what it has replaced."""

    def __init__(self, mask: Mask, budget: Budget) -> None:
        self.marks: Counter[str] = Counter()
        # The first texts that were replaced, each with its mark.
        self.samples: dict[str, str] = {}
        self._mask = mask
        self._budget = budget
        self._names: dict[str, str] = {}
        self._uses_of_names: dict[str, int] = {}
        self._nesting = 0
        self._is_in_code = False

    def value(self, value: Any, name: str = "") -> Any:
        """Copy JSON with its strings, numbers and names masked. `name` is that of its member."""
        kind = type(value)
        if kind is str:
            return self.text(value, name)
        if isinstance(value, dict):
            return {self._name(key): self.member(key, member) for key, member in value.items()}
        if kind is list:
            return [self.value(item, name) for item in value]
        if kind is int or kind is float:
            return self._number(str(value), name) or value
        if isinstance(value, PackedCollection):
            return self._packed(value, name)
        if isinstance(value, str | jsontext.Deferred):
            plain = self.unpacked(value)
            return self.text(plain, name) if isinstance(plain, str) else self.value(plain, name)
        return value

    def member(self, name: str, value: Any) -> Any:
        return self._mark_for_member(name, value) or self.value(value, name)

    def text(self, text: str, name: str = "") -> str:
        """Mask a text. Any JSON in it stays valid, and keeps its layout."""
        if not may_hold_json(text):
            return self._prose(text, name)
        if self._nesting >= MAX_NESTING:
            raise TooCostly(f"it has JSON nested in strings, more than {MAX_NESTING} levels deep")
        self._nesting += 1
        masked = _replaced(text, self._replacements_in_json(text))
        self._nesting -= 1
        return masked

    def code(self, source: str) -> str:
        """Mask a program. There, what follows a name such as `token` is code, and not a secret."""
        self._is_in_code = True
        masked = self._prose(source)
        self._is_in_code = False
        return masked

    def unpacked(self, value: Any) -> Any:
        if isinstance(value, PackedText):
            texts = []
            for text in value.texts():
                self._budget.step()
                texts.append(text)
            return "".join(texts)
        return value.plain() if isinstance(value, jsontext.Deferred) else value

    def _packed(self, packed: PackedCollection, name: str) -> PackedCollection:
        masked = PackedCollection(is_object=packed.is_object)
        for part in packed.parts:
            if not isinstance(part, LargeMember):
                masked.append(self.value(packed.decode(part), name))
            elif part.name is None:
                masked.parts.append(LargeMember(None, self.value(part.value, name)))
            else:
                member = self.member(part.name, part.value)
                masked.parts.append(LargeMember(self._name(part.name), member))
        return masked

    def _name(self, name: str) -> str:
        """Mask a member's name. Equal results are numbered, so that no member replaces another."""
        masked = self._names.get(name)
        if masked is None:
            masked = self._prose(name)
            if masked != name:
                uses = self._uses_of_names[masked] = self._uses_of_names.get(masked, 0) + 1
                masked += f" {uses}" if uses > 1 else ""
            self._names[name] = masked
        return masked

    def _mark_for_member(self, name: str, value: Any) -> str | None:
        """The mark for a member's whole value, if its name calls for one."""
        if self._mask.members and value is not None and name.casefold() in self._mask.members:
            mark = MASKED
        elif self._mask.finds_secrets and is_secret_member(name, value):
            mark = SECRET
        else:
            return None
        if isinstance(value, str) and (marked := _MARK.fullmatch(value.strip('"'))):
            return marked[0]
        self._count(mark, f"the value of {name}")
        return mark

    def _replacements_in_json(self, text: str) -> Iterator[Replacement]:
        pieces = pieces_of(text)
        # The name of the member that the piece is in.
        name = ""
        follows_name = False
        for kind, start, end in pieces:
            self._budget.step()
            if start == end:
                continue
            token = text[start:end]
            mark = None
            if follows_name:
                mark = self._mark_for_member(name, _SIMPLE_TOKENS.get(token, token))
            follows_name = kind == "name"
            if not mark:
                if kind == "name":
                    name = _decoded(token) or ""
                masked = self._token(kind, token, name)
            elif kind == "prose":
                # As in `"password": hunter2`. The rest of its line is the value.
                _, line_break, rest = token.partition("\n")
                masked = f" {mark}{line_break}{self._prose(rest)}"
            else:
                if kind == "open":
                    end = self._end_of_collection(pieces, len(text))
                masked = f'"{mark}"'
            if kind in ("close", "prose"):
                name = ""
            if masked != token:
                yield start, end, masked

    def _token(self, kind: str, token: str, name: str) -> str:
        if kind == "prose":
            return self._prose(token, name)
        if kind == "string":
            return self._string(token, name)
        if kind == "name" and self._name(name) != name:
            return _encoded(self._name(name), token)
        if kind == "number" and (masked := self._number(token, name)):
            return _encoded(masked, token)
        return token

    def _number(self, written: str, name: str) -> str | None:
        """Give the text that replaces a number, or None if the number stays."""
        digits = written.removesuffix(".0")
        masked = self._prose(digits, name)
        return None if masked == digits else masked

    def _string(self, token: str, name: str) -> str:
        decoded = _decoded(token)
        if decoded is None:
            return self._prose(token)
        masked = self.text(decoded, name)
        return token if masked == decoded else _encoded(masked, token)

    def _end_of_collection(self, pieces: Iterator[Piece], text_length: int) -> int:
        """Skip to the end of the array or object that has just opened, or else of the text."""
        depth = 1
        for kind, _, end in pieces:
            self._budget.step()
            depth += {"open": 1, "close": -1}.get(kind, 0)
            if depth == 0:
                return end
        return text_length

    def _prose(self, text: str, name: str = "") -> str:
        self._budget.allow_for(len(text))
        self._budget.step()
        found = self._detected(text, name) if len(text) <= WINDOW else self._detected_in_long(text)
        for pattern in self._mask.patterns:
            found += [(start, end, MASKED) for start, end in self._matches(pattern, text)]
        return _replaced(text, self._merged(text, found)) if found else text

    def _detected(self, text: str, name: str = "") -> list[Replacement]:
        label = f"{name[-40:]}: " if name and len(text) <= MAX_NAMED_CHARACTERS else ""
        labelled = label + _ESCAPE.sub(lambda escape: " " * len(escape[0]), text)
        found: list[Replacement] = []
        if not _HINT.search(text) and not (self._mask.finds_secrets and has_hint(labelled)):
            return found
        for mark, detector in self._mask.detectors:
            find = key_spans if self._is_in_code and mark == SECRET else detector
            for start, end in find(labelled):
                self._budget.step()
                if start >= len(label):
                    found.append((start - len(label), end - len(label), mark))
            if len(text) > MAX_NAMED_CHARACTERS:
                self._budget.step()
        return found

    def _detected_in_long(self, text: str) -> list[Replacement]:
        found = []
        for first in range(0, len(text), WINDOW):
            offset = max(0, first - BEFORE)
            for start, end, mark in self._detected(text[offset : first + WINDOW + AFTER]):
                if first <= offset + start < first + WINDOW:
                    found.append((offset + start, offset + end, mark))
        return found

    def _matches(self, pattern: Any, text: str) -> list[Span]:
        try:
            return _spans(pattern, text, QUICK_PATTERN_SECONDS, frees_lock=False)
        except TimeoutError:
            self._budget.step()
        try:
            return _spans(pattern, text, self._budget.seconds_left, frees_lock=True)
        except (TimeoutError, MemoryError):
            raise TooCostly(f"the pattern {pattern.pattern[:100]!r} took too long") from None

    def _merged(self, text: str, found: list[Replacement]) -> Iterator[Replacement]:
        """Sort and count the findings. Those that overlap become one, with the first one's mark."""
        merged: list[Replacement] = []
        for start, end, mark in sorted(found, key=lambda each: each[0]):
            self._budget.step()
            if merged and start < merged[-1][1]:
                first_start, first_end, first_mark = merged[-1]
                merged[-1] = first_start, max(end, first_end), first_mark
            elif not _is_within_a_mark(text, start, end):
                merged.append((start, end, mark))
        for start, end, mark in merged:
            self._budget.step()
            self._count(mark, text[start:end])
            yield start, end, mark

    def _count(self, mark: str, found: str) -> None:
        self.marks[mark] += 1
        if len(self.samples) < MAX_SAMPLES:
            self.samples[found[:MAX_NAMED_CHARACTERS]] = mark


def _spans(pattern: Any, text: str, seconds: float, *, frees_lock: bool) -> list[Span]:
    matches = pattern.finditer(text, concurrent=frees_lock, timeout=seconds)
    return [match.span() for match in matches if match.end() > match.start()]


def _is_within_a_mark(text: str, start: int, end: int) -> bool:
    """A text may be masked twice: by two policies, or for its caller and for its record."""
    opening = text.rfind("[", max(0, start - _LONGEST_MARK), start + 1)
    mark = _MARK.match(text, opening) if opening >= 0 else None
    return mark is not None and end <= mark.end()


def _replaced(text: str, replacements: Iterator[Replacement]) -> str:
    parts = []
    position = 0
    for start, end, replacement in replacements:
        parts += [text[position:start], replacement]
        position = end
    return "".join([*parts, text[position:]]) if parts else text


def _decoded(token: str) -> str | None:
    """Decode a JSON string, also one that was cut off. Returns None if it is malformed."""
    if "\\" not in token:
        return token[1:].removesuffix('"')
    for ending in ("", '"'):
        try:
            return str(json.loads(token + ending, strict=False))
        except ValueError:
            continue
    return None


def _encoded(text: str, original: str) -> str:
    return json.dumps(text, ensure_ascii=original.isascii())
