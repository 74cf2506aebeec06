"""Redaction: taking secrets out of replies, records and logs, by known value and by pattern."""

import json
import re
from collections.abc import Callable, Iterable
from html import escape
from typing import Any
from urllib.parse import quote, quote_plus, urlsplit

from registry.lib import addresses, jsontext
from registry.lib.large_json.packed import LargeMember, PackedCollection, PackedText
from registry.lib.pacing import Pace
from registry.secrets.patterns import REDACTED as REDACTED
from registry.secrets.patterns import SECRET_NAME, has_hint, without_patterns

# Shorter values, such as "true" or "json", occur in ordinary text by chance.
MIN_SECRET_LENGTH_IN_REPLIES = 8
MIN_SECRET_LENGTH_IN_RECORDS = 5

_SECRET_KEY = re.compile(rf"{SECRET_NAME}$", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]{1,300}(\.[0-9]+)?")
# In a definition, these members must stay numbers, or clients would refuse the whole list.
_LIMIT = re.compile(r"(?:min|max|exclusiveM)[A-Za-z]+|multipleOf|size|priority")


def is_secret_member(name: str, value: Any) -> bool:
    """Whether a member's name says that its value is a secret. True and empty values are not."""
    return bool(value and value is not True and _SECRET_KEY.search(name))


def _numbers_among(secrets: set[str], min_length: int) -> frozenset[float]:
    """The numbers that a server may make of the secrets, as an integer or rounded to a float."""
    numbers: set[float] = set()
    for secret in filter(_NUMBER.fullmatch, secrets):
        number = float(secret) if "." in secret else int(secret)
        # "00001" must not make a secret of every 1.
        if len(str(number).removesuffix(".0")) >= min_length:
            numbers |= {number, float(number)}
    return frozenset(numbers)


def _number_spellings(numbers: frozenset[float]) -> list[str]:
    """For each number, give a text that its JSON contains, as an integer or as a float."""
    return [jsontext.to_text(number).removesuffix(".0").partition("e")[0] for number in numbers]


def _without_numbers(value: Any, numbers: frozenset[float], *, keeps_limits: bool = False) -> Any:
    """Copy JSON without these numbers. It is a pass of its own, since few secrets are numbers."""
    if isinstance(value, list):
        return [_without_numbers(item, numbers, keeps_limits=keeps_limits) for item in value]
    if not isinstance(value, dict):
        return REDACTED if type(value) in (int, float) and value in numbers else value
    redacted = {}
    for key, member in value.items():
        if keeps_limits and type(member) in (int, float) and _LIMIT.fullmatch(key):
            redacted[key] = member
        else:
            redacted[key] = _without_numbers(member, numbers, keeps_limits=keeps_limits)
    return redacted


def _spellings(secret: str) -> set[str]:
    """The forms in which a server tends to echo a value. JSON in a text is escaped twice."""
    in_json = {json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]}
    return {
        secret,
        *in_json,
        *(json.dumps(each, ensure_ascii=False)[1:-1] for each in in_json),
        # PHP, for one, escapes the slashes in JSON.
        *(each.replace("/", "\\/") for each in in_json),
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

    def __init__(self, secrets: list[str], numbers: frozenset[float]) -> None:
        self._secrets = secrets
        self._numbers = numbers
        # The portal has encoded each part itself, so a secret can be spelled in only one way there.
        self._encoded = [jsontext.encode(secret)[1:-1] for secret in secrets]
        self._encoded += [spelling.encode() for spelling in _number_spellings(numbers)]
        self._pace = Pace()

    async def redact(self, value: Any) -> Any:
        if isinstance(value, PackedText):
            return await self._redact_text(value)
        if isinstance(value, PackedCollection):
            return await self._redact_collection(value)
        value = _map_strings(value, self._replace, frozenset())
        return _without_numbers(value, self._numbers) if self._numbers else value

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
        self._token_spellings: set[str] = set()
        self._set_secrets(self._fixed_secrets)

    @classmethod
    def of_url(cls, url: str) -> "Redactor":
        """For a URL that is a secret as a whole, as a webhook's is."""
        return cls({urlsplit(url).path, *addresses.secrets_in(url)})

    def add_token(self, token: str, spellings: Iterable[str] = ()) -> None:
        """Redact a token that is renewed now and then. The previous one may still be in a reply."""
        if token != self._token:
            previous = self._token_spellings
            self._token_spellings = {token, *spellings}
            self._set_secrets(self._fixed_secrets | previous | self._token_spellings)
            self._token = token

    def _set_secrets(self, secrets: set[str]) -> None:
        self.secrets = secrets
        self._in_replies = _spellings_longest_first(secrets, MIN_SECRET_LENGTH_IN_REPLIES)
        self._in_records = _spellings_longest_first(secrets, MIN_SECRET_LENGTH_IN_RECORDS)
        self._numbers_in_replies = _numbers_among(secrets, MIN_SECRET_LENGTH_IN_REPLIES)
        self._numbers_in_records = _numbers_among(secrets, MIN_SECRET_LENGTH_IN_RECORDS)
        self._signs_in_json = self._in_records + _number_spellings(self._numbers_in_records)

    @property
    def spellings_in_replies(self) -> list[str]:
        """What reply() replaces, longest first."""
        return self._in_replies

    def including(self, secrets: frozenset[str]) -> "Redactor":
        return Redactor(self.secrets | secrets) if secrets else self

    def reply(self, value: Any, *, identifiers: frozenset[str] = frozenset()) -> Any:
        """Redact live traffic, by known values only, since a pattern could spoil a real answer.

        If `identifiers` names any members, their values stay as they are, and so do all keys and
        the limits in schemas.
        """
        if not self._in_replies:
            return value
        value = _map_strings(value, lambda text: _replace(text, self._in_replies), identifiers)
        if self._numbers_in_replies:
            return _without_numbers(value, self._numbers_in_replies, keeps_limits=bool(identifiers))
        return value

    async def large_reply(self, value: Any) -> Any:
        """Like reply(), in short steps for a packed value, which stays packed."""
        if not self._in_replies:
            return value
        return await _PackedRedaction(self._in_replies, self._numbers_in_replies).redact(value)

    def text(self, text: str) -> str:
        """Redact a text that is logged or stored, by known values and by patterns."""
        if self._in_records:
            text = _replace(text, self._in_records)
        return without_patterns(text, follows_hints=True) if has_hint(text) else text

    def may_change(self, json_text: str) -> bool:
        """Tell quickly whether record() could change this JSON. If False, it would not."""
        if has_hint(json_text):
            return True
        if not self._in_records:
            return False
        # An escape may hide a known secret.
        return "\\" in json_text or any(sign in json_text for sign in self._signs_in_json)

    def for_pages(self, value: Any) -> Any:
        """Redact what the portal's own pages show: like reply(), but short secrets too."""
        if not self._in_records:
            return value
        value = _map_strings(value, lambda text: _replace(text, self._in_records), frozenset())
        if self._numbers_in_records:
            return _without_numbers(value, self._numbers_in_records)
        return value

    def record(self, value: Any) -> Any:
        """Redact JSON that is stored: like text(), and members with names like "password" too."""
        if isinstance(value, dict):
            redacted = {}
            for key, item in value.items():
                is_secret = is_secret_member(key, item)
                new_key = _replace(key, self._in_records)
                redacted[new_key] = REDACTED if is_secret else self.record(item)
            return redacted
        if isinstance(value, list):
            return [self.record(item) for item in value]
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, jsontext.Deferred):
            return self.record(value.plain())
        if type(value) in (int, float) and value in self._numbers_in_records:
            return REDACTED
        return value
