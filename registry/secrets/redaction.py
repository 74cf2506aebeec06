"""Redaction: taking secrets out of replies, records and logs, by known value and by pattern."""

import json
import re
from collections.abc import Callable, Iterable
from html import escape
from typing import Any
from urllib.parse import quote, quote_plus

from registry.lib import jsontext
from registry.lib.large_json.packed import LargeMember, PackedCollection, PackedText
from registry.lib.pacing import Pace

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
# The non-ASCII letters that IGNORECASE matches to ASCII ones, but lower() does not.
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


def _spellings_longest_first(secrets: set[str], min_length: int) -> list[str]:
    forms: set[str] = set()
    for secret in secrets:
        if len(secret) >= min_length:
            forms |= _spellings(secret)
    return sorted(forms, key=len, reverse=True)


def _replace(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, REDACTED)
    return text


def _has_hint(text: str) -> bool:
    if _HINT.search(text.lower()):
        return True
    return not text.isascii() and _LOOKALIKES.search(text) is not None


def without_patterns(text: str) -> str:
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\1{REDACTED}", text)
    return text


def _map_strings(value: Any, change: Callable[[str], str], identifiers: frozenset[str]) -> Any:
    """Copy JSON with each string changed. See Redactor.reply() for `identifiers`."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [_map_strings(item, change, identifiers) for item in value]
    if isinstance(value, jsontext.Deferred):
        return _map_strings(value.plain(), change, identifiers)
    if not isinstance(value, dict):
        return value
    changed = {}
    for key, item in value.items():
        new_key = key if identifiers else change(key)
        if key in identifiers and not isinstance(item, dict):
            changed[new_key] = item
        else:
            changed[new_key] = _map_strings(item, change, identifiers)
    return changed


class _PackedRedaction:
    """Copies a packed value without the secrets, a part at a time."""

    def __init__(self, secrets: list[str]) -> None:
        self._secrets = secrets
        # The portal has encoded each part itself, so a secret can be spelled in only one way there.
        self._encoded = [jsontext.encode(secret)[1:-1] for secret in secrets]
        self._pace = Pace()

    async def redact(self, value: Any) -> Any:
        if isinstance(value, PackedText):
            return await self._redact_text(value)
        if isinstance(value, PackedCollection):
            return await self._redact_collection(value)
        return _map_strings(value, self._replace, frozenset())

    async def _redact_collection(self, packed: PackedCollection) -> PackedCollection:
        redacted = PackedCollection(is_object=packed.is_object)
        async for part in self._pace.over(packed.parts):
            if isinstance(part, LargeMember):
                name = await self.redact(part.name)
                redacted.parts.append(LargeMember(name, await self.redact(part.value)))
            elif any(secret in part for secret in self._encoded):
                redacted.append(await self.redact(packed.decode(part)))
            else:
                redacted.parts.append(part)
        return redacted

    async def _redact_text(self, packed: PackedText) -> PackedText:
        redacted = PackedText()
        longest = len(self._secrets[0])
        rest = ""
        async for text in self._pace.over(packed.texts()):
            rest += text
            # The end is held back, since it may be the start of a secret.
            cut = len(rest) - longest
            if cut > 0 and not self._would_split_secret(rest, cut):
                redacted.append(self._replace(rest[:cut]))
                rest = rest[cut:]
        redacted.append(self._replace(rest))
        return redacted

    def _would_split_secret(self, text: str, cut: int) -> bool:
        return any(
            secret in text[max(0, cut - len(secret) + 1) : cut + len(secret) - 1]
            for secret in self._secrets
        )

    def _replace(self, text: str) -> str:
        return _replace(text, self._secrets)


class Redactor:
    """Replaces secrets with [REDACTED]. Each destination has a method, as strict as it can be."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._fixed_secrets = set(secrets)
        self._token = ""
        self._set_secrets(self._fixed_secrets)

    def add_token(self, token: str) -> None:
        """Redact a token that is renewed now and then. The previous one may still be in a reply."""
        if token != self._token:
            self._set_secrets(self._fixed_secrets | {self._token, token})
            self._token = token

    def _set_secrets(self, secrets: set[str]) -> None:
        self.secrets = secrets
        self._in_replies = _spellings_longest_first(secrets, MIN_SECRET_LENGTH_IN_REPLIES)
        self._in_records = _spellings_longest_first(secrets, MIN_SECRET_LENGTH_IN_RECORDS)

    def including(self, secrets: frozenset[str]) -> "Redactor":
        return Redactor(self.secrets | secrets) if secrets else self

    def reply(self, value: Any, *, identifiers: frozenset[str] = frozenset()) -> Any:
        """Redact live traffic, by known values only, since a pattern could spoil a real answer.

        If `identifiers` names any members, their values stay as they are, and so do all keys.
        """
        if not self._in_replies:
            return value
        return _map_strings(value, lambda text: _replace(text, self._in_replies), identifiers)

    async def large_reply(self, value: Any) -> Any:
        """Like reply(), in short steps for a packed value, which stays packed."""
        if not self._in_replies:
            return value
        return await _PackedRedaction(self._in_replies).redact(value)

    def text(self, text: str) -> str:
        """Redact a text that is logged or stored, by known values and by patterns."""
        if self._in_records:
            text = _replace(text, self._in_records)
        return without_patterns(text) if _has_hint(text) else text

    def may_change(self, json_text: str) -> bool:
        """Tell quickly whether record() could change this JSON. If False, it would not."""
        if _has_hint(json_text):
            return True
        if not self._in_records:
            return False
        # An escape may hide a known secret.
        return "\\" in json_text or any(secret in json_text for secret in self._in_records)

    def for_pages(self, value: Any) -> Any:
        """Redact what the portal's own pages show: like reply(), but short secrets too."""
        if not self._in_records:
            return value
        return _map_strings(value, lambda text: _replace(text, self._in_records), frozenset())

    def record(self, value: Any) -> Any:
        """Redact JSON that is stored: like text(), and members with names like "password" too."""
        if isinstance(value, dict):
            redacted = {}
            for key, item in value.items():
                is_secret = item and _SECRET_KEY.search(key)
                new_key = _replace(key, self._in_records)
                redacted[new_key] = REDACTED if is_secret else self.record(item)
            return redacted
        if isinstance(value, list):
            return [self.record(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, jsontext.Deferred):
            return self.record(value.plain())
        if type(value) in (int, float) and str(value) in self._in_records:
            return REDACTED
        return value
