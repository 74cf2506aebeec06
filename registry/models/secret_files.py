"""Secrets that are written as ${file:PATH}.

When an admin writes a reference, clean() puts a random *stand-in* in its place, and notes the
stand-in's path. Only stand-ins are ever resolved. So the same text means nothing if anyone else
has written it, or release 1 has stored it.
"""

import copy
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self
from urllib.parse import quote

from django.conf import settings

from registry.lib import addresses
from registry.lib.addresses import MASK
from registry.lib.jsontext import to_text
from registry.models.fields import JsonTextField
from registry.models.validation import url_fault
from registry.secrets.folders import UnusableSecretFile
from registry.secrets.masks import SecretField, SecretsMixin, Shape

_REFERENCE = re.compile(r"\$\{file:([^{}]*)\}")
# The start of anything that was meant as a reference, even if it is misspelt.
_ATTEMPT = re.compile(r"\$\{\s*file\s*:", re.IGNORECASE)
# Letters and digits, which are valid in any header and any part of a URL.
STAND_IN = re.compile(r"twfile[0-9a-f]{32}")
_ONLY_A_STAND_IN = re.compile(rf"(?:(?:Bearer|Basic|Token) )?{STAND_IN.pattern}", re.IGNORECASE)

_ONLY_ADMINS = "Only an admin may write ${file:…}."
_ONLY_SECRETS = (
    "${file:…} can stand only in a secret, and not in a plain value or in a URL's host or path."
)


class FileSecretsMixin(SecretsMixin):
    """A subclass's clean() must call take_file_references() first, and restore_secrets() later."""

    # By stand-in, the file's path.
    secret_files = JsonTextField(default=dict, blank=True, editable=False)

    # Set by whoever is about to validate an admin's edit.
    may_name_files = False

    class Meta:
        abstract = True

    @property
    def secret_paths(self) -> list[str]:
        return sorted(self.secret_files.values())

    def secret_paths_in(self, name: str) -> list[str]:
        text = to_text(getattr(self, name))
        return sorted(path for key, path in self.secret_files.items() if key in text)

    def take_file_references(self, stored: Self | None) -> list[tuple[str, str]]:
        """Put a stand-in for each reference. Returns each fault with its field's name."""
        # The stored ones are needed for the masks that are yet to be restored.
        self.secret_files = (stored.secret_files if stored else {}) | self.secret_files
        faults: list[tuple[str, str]] = []
        for field in self.secret_fields:
            take = partial(self._with_stand_ins, field, stored, faults)
            setattr(self, field.name, field.rewritten(self, take))
        return faults

    def restore_secrets(self, stored: Self | None) -> list[tuple[str, str]]:
        faults = super().restore_secrets(stored)
        if self.secret_files:
            texts = to_text([getattr(self, field.name) for field in self.secret_fields])
            self.secret_files = {
                key: path for key, path in self.secret_files.items() if key in texts
            }
        return faults

    def read_secret_files(self) -> dict[str, str]:
        """By stand-in, the file's text. Raises UnusableSecretFile."""
        return {key: settings.SECRET_FOLDERS.read(path) for key, path in self.secret_files.items()}

    def with_file_texts(self, texts: Mapping[str, str] | None = None) -> Self:
        """Make a resolved copy, which must never be saved. Raises UnusableSecretFile."""
        if not self.secret_files:
            return self
        found = self.read_secret_files() if texts is None else texts

        def resolve(text: str, shape: Shape) -> str:
            def text_for(match: re.Match[str]) -> str:
                if shape == "plain" or match[0] not in self.secret_files:
                    return match[0]
                return _fitted(found.get(match[0], ""), shape, self.secret_files[match[0]])

            return STAND_IN.sub(text_for, text)

        resolved = copy.copy(self)
        for field in self.secret_fields:
            setattr(resolved, field.name, field.rewritten(self, resolve))
        return resolved

    def masked_but_for_references(self) -> dict[str, Any]:
        """By field, its masked value, in which a secret that is only a reference is spelt out."""

        def hide(secret: str) -> str:
            stand_in = STAND_IN.search(secret) if _ONLY_A_STAND_IN.fullmatch(secret) else None
            if stand_in is None or stand_in[0] not in self.secret_files:
                return MASK
            return secret.replace(stand_in[0], f"${{file:{self.secret_files[stand_in[0]]}}}")

        return {each.name: replace(each, hide=hide).masked_in(self) for each in self.secret_fields}

    def _with_stand_ins(
        self,
        field: SecretField,
        stored: Self | None,
        faults: list[tuple[str, str]],
        text: str,
        shape: Shape,
    ) -> str:
        paths = _REFERENCE.findall(text)
        has_stand_in = any(key in text for key in self.secret_files)
        if not (_ATTEMPT.search(text) or has_stand_in):
            return text
        if stored and _is_left_alone(field, self, stored, text, shape):
            return text
        if not self.may_name_files:
            faults.append((field.name, _ONLY_ADMINS))
            return text
        for path in paths:
            if refusal := settings.SECRET_FOLDERS.refusal(path):
                faults.append((field.name, f"The file {path[:200]!r} {refusal}."))
        text = _REFERENCE.sub(lambda match: self._stand_in_for(match[1]), text)
        if _ATTEMPT.search(text):
            faults.append((field.name, "Write a reference exactly as ${file:/path/of/the/file}."))
        # A URL that cannot be parsed is reported by its own rule.
        with suppress(ValueError):
            if shape == "plain" or (shape == "url" and STAND_IN.search(addresses.masked(text))):
                faults.append((field.name, _ONLY_SECRETS))
        return text

    def _stand_in_for(self, path: str) -> str:
        """A path keeps its stand-in, so that writing it again changes nothing."""
        known = next((key for key, each in self.secret_files.items() if each == path), None)
        stand_in = known or f"twfile{secrets.token_hex(16)}"
        self.secret_files[stand_in] = path
        return stand_in


def _is_left_alone(
    field: SecretField, row: SecretsMixin, stored: SecretsMixin, text: str, shape: Shape
) -> bool:
    """Whether the edit only keeps what is stored, which needs no admin."""
    if _ATTEMPT.search(text):
        # Release 1 allowed this text in a URL's path, and a client may send back what it has read.
        return shape == "url" and to_text(text) in to_text(field.masked_in(stored))
    # A script may clean a row that it has not masked.
    is_same = getattr(row, field.name) == getattr(stored, field.name)
    return is_same and shape != "plain" and not field.has_moved(row, stored)


def _fitted(text: str, shape: Shape, path: str) -> str:
    """Encode or check a file's text for the place where it is used."""
    if shape == "url":
        return quote(text, safe="")
    if shape == "line" and not (text.isascii() and text.isprintable()):
        raise UnusableSecretFile(path, "must hold printable ASCII on one line")
    if "\0" in text:
        raise UnusableSecretFile(path, "cannot contain NUL")
    return text


def secret_url_fault(url: str) -> str | None:
    """For a URL that is secret as a whole. One from a file is checked when it is used."""
    return None if STAND_IN.match(url) else url_fault(url)


def read_secret_url(row: Any) -> str:
    """Resolve the `url` of a row that has it as one secret. Raises UnusableSecretFile."""
    url: str = row.with_file_texts().url
    if row.secret_files and addresses.url_problem(url):
        raise UnusableSecretFile(row.secret_paths[0], "gives no valid URL")
    return url
