"""The one redactor: by known secret value, and by pattern."""

import json
import re
from collections.abc import Callable, Iterable
from html import escape
from typing import Any
from urllib.parse import quote, quote_plus

REDACTED = "[REDACTED]"

# Shorter values, such as "true" or "json", occur in ordinary text by chance.
MIN_SECRET_LENGTH_IN_REPLIES = 8
MIN_SECRET_LENGTH_IN_RECORDS = 5

_SECRET_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|(?:api|access|private|secret)[_-]?key|authorization"
    r"|cookie|credentials?|(?<!progress)(?<!page)(?<!page_)token)"
)
_SECRET_KEY = re.compile(rf"{_SECRET_NAME}$", re.IGNORECASE)
# In each pattern, group 1 is kept and the rest of the match is the secret.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        r"(\b(?:Bearer|Basic) +)(?![a-z]{1,15}\b(?![\w.~+/=-]*\w))[\w.~+/=-]{6,}",
        rf'({_SECRET_NAME}\\?" *[=:] *\\?")(?:[^"\\]|\\[^"])+',
        rf"({_SECRET_NAME}'? *[=:] *\\?[\"']?)(?!\[REDACTED|Bearer |Basic )[^\s\"'\\&,;}}]+",
        r"(://[^\s/:@\"]{0,200}:)[^\s/@\"]{1,200}(?=@)",
        r"()\b(?:twk_|sk-|gh[pousr]_|github_pat_|glpat-|xox[abprs]-)[\w-]{16,}",
        r"()\b(?-i:AKIA[0-9A-Z]{16})\b",
        r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
    )
]
# Every match of a pattern holds one of these. Most text has none, and is spared the patterns.
_HINT = re.compile(
    r"bearer |basic |pass|secret|key|authorization|cookie|credential|token|://"
    r"|twk_|sk-|gh[pousr]_|github_pat_|glpat-|xox|akia|eyj"
)
# The letters beyond ASCII that IGNORECASE takes for ASCII ones.
_LOOKALIKES = re.compile("[\u0130\u0131\u017f\u212a]")


def _spellings(secret: str) -> set[str]:
    """The forms in which a server tends to echo a value. JSON in a text is escaped twice."""
    in_json = {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
    return {
        secret,
        *in_json,
        *(json.dumps(each, ensure_ascii=False)[1:-1] for each in in_json),
        escape(secret),
        quote(secret, safe="", errors="replace"),
        quote_plus(secret, errors="replace"),
    }


def _longest_first(secrets: set[str], shortest: int) -> list[str]:
    forms = {form for secret in secrets if len(secret) >= shortest for form in _spellings(secret)}
    return sorted(forms, key=len, reverse=True)


def _replace(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, REDACTED)
    return text


def _has_hint(text: str) -> bool:
    return bool(_HINT.search(text.lower()) or (not text.isascii() and _LOOKALIKES.search(text)))


def without_patterns(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def _map_strings(value: Any, change: Callable[[str], str], keep: frozenset[str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_strings(item, change, keep) for item in value]
    if isinstance(value, dict):
        return {
            key if keep else change(key): (
                item
                if key in keep and not isinstance(item, dict)
                else _map_strings(item, change, keep)
            )
            for key, item in value.items()
        }
    return value


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._lasting = set(secrets)
        self._token = ""
        self._know(self._lasting)

    def note_token(self, token: str) -> None:
        """A secret that is replaced now and then. Its forerunner may still be in a reply."""
        if token != self._token:
            self._know(self._lasting | {self._token, token})
            self._token = token

    def _know(self, secrets: set[str]) -> None:
        self.secrets = secrets
        self._in_replies = _longest_first(self.secrets, MIN_SECRET_LENGTH_IN_REPLIES)
        self._in_records = _longest_first(self.secrets, MIN_SECRET_LENGTH_IN_RECORDS)

    def including(self, secrets: frozenset[str]) -> "Redactor":
        return Redactor(self.secrets | secrets) if secrets else self

    def reply(self, value: Any, *, identifiers: frozenset[str] = frozenset()) -> Any:
        """For live traffic: known values only, since a pattern could spoil a real answer.

        With identifiers, object keys and the values of those keys stay as they are.
        """
        if not self._in_replies:
            return value
        return _map_strings(value, lambda text: _replace(text, self._in_replies), identifiers)

    def text(self, text: str) -> str:
        """For anything that is logged or stored."""
        if self._in_records:
            text = _replace(text, self._in_records)
        return without_patterns(text) if _has_hint(text) else text

    def may_change(self, json_text: str) -> bool:
        """False only if record() leaves the value as it is. An escape may hide a known secret."""
        secrets = self._in_records and ["\\", *self._in_records]
        return _has_hint(json_text) or any(map(json_text.__contains__, secrets))

    def known(self, value: Any) -> Any:
        """As reply(), but with short secrets too. For what the portal's own pages show."""
        if not self._in_records:
            return value
        return _map_strings(value, lambda text: _replace(text, self._in_records), frozenset())

    def record(self, value: Any) -> Any:
        """As text(), for JSON. A member with a name like "password" loses its value."""
        if isinstance(value, dict):
            return {
                _replace(key, self._in_records): (
                    REDACTED if item and _SECRET_KEY.search(key) else self.record(item)
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.record(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        return REDACTED if type(value) in (int, float) and str(value) in self._in_records else value
