"""Filling an entry's placeholders, from given values or else from the row that is stored."""

import glob
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from django.conf import settings

from registry.lib import addresses
from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject
from registry.protocol import as_list, as_object
from registry.transfer import placeholder_syntax
from registry.transfer.entries import split_command
from registry.transfer.placeholder_syntax import Placeholder, placeholders_in

# By member, the column that stores it.
_SECRETS = {
    "apiKey": "api_key",
    "endpointKey": "endpoint_key",
    "oauthClientSecret": "oauth_client_secret",
}
_SETTINGS = {
    "oauthClientId": "oauth_client_id",
    "oauthIssuer": "oauth_issuer",
    "oauthScopes": "oauth_scopes",
}
_OBJECTS = {"oauthOptions": "oauth_options", "arguments": "arguments"}
_URLS = {"url": "url", "baseUrl": "base_url", "endpointUrl": "endpoint_url"}
# VS Code's and Cursor's names for what is the same on every system that the portal runs on.
_CONSTANTS = {"/": "/", "pathSeparator": "/"}
# Text that may be meant as a placeholder: $token, or a guide's YOUR_API_KEY or <token>.
_DOUBTFUL = re.compile(r"\$[A-Za-z_]\w*|(Bearer )?(<?YOUR[_-][\w-]+>?|<[\w -]+>)", re.IGNORECASE)

# Tells whether a match counts as a placeholder, or is text that only looks like one.
_Counts = Callable[[Placeholder], bool]


def _always(placeholder: Placeholder) -> bool:
    return True


def _has_kind(placeholder: Placeholder) -> bool:
    return placeholder.is_braced and bool(placeholder.kind)


class PlaceholderFiller:
    """Fills the placeholders of one entry.

    A placeholder with no value keeps the secret of the stored bundle or route. If none is stored
    either, its name is added to `needed`.
    """

    def __init__(self, values: Mapping[str, str], stored: Any, *, is_from_export: bool) -> None:
        self._values = values
        self._stored = stored
        self._is_from_export = is_from_export
        # An export writes values that are not secret literally, so a ${NAME} in one is only text.
        self._counts_in_plain_text: _Counts = _has_kind if is_from_export else _always
        self.needed: list[str] = []
        # Those without a value whose kind the portal cannot look up, such as ${vault:x}.
        self.unknown: list[str] = []
        self.warnings: list[str] = []
        # Whether a placeholder has supplied a secret that the stored row lacked.
        self.has_new_secret = False

    def fill(self, members: JsonObject) -> JsonObject:
        """Return the members filled. A needed secret is None, or a mask within a longer text."""
        filled = dict(members)
        for name, column in (_SECRETS | _SETTINGS | _URLS).items():
            if not isinstance(value := members.get(name), str):
                continue
            stored = getattr(self._stored, column, "")
            if name in _SECRETS:
                filled[name] = self._fill_secret(name, value, stored, _always)
            elif name in _SETTINGS:
                filled[name] = self._fill_setting(value, stored)
            else:
                filled[name] = self._fill_url(value, stored)
        filled |= self._fill_mappings(members)
        filled |= self._fill_endpoints(members)
        for name, column in _OBJECTS.items():
            if isinstance(members.get(name), dict):
                filled[name] = self._fill_setting(members[name], getattr(self._stored, column, {}))
        if isinstance(command := members.get("command"), list | str):
            filled["command"] = self._fill_command(command, as_object(members.get("env")))
        if isinstance(members.get("cwd"), str):
            filled["cwd"], _ = self._substitute(members["cwd"], self._counts_in_plain_text)
        return filled

    def _substitute(self, text: str, counts: _Counts) -> tuple[str, list[str]]:
        """Return the filled text, and the names that have no value. Those leave a mask in it."""
        pieces: list[str] = []
        missing: list[str] = []
        position = 0
        for placeholder in filter(counts, placeholders_in(text)):
            name = placeholder.name
            value = self._values.get(name) or _CONSTANTS.get(name)
            if value is None and placeholder.is_of_unknown_kind:
                self.unknown.append(name)
            elif value is None and placeholder.default is not None:
                value, missing_in_default = self._substitute(placeholder.default, counts)
                missing += missing_in_default
            if value is None:
                missing.append(name)
            pieces += [text[position : placeholder.start], MASK if value is None else value]
            position = placeholder.end
        return "".join([*pieces, text[position:]]), missing

    def _except_files(self, counts: _Counts) -> _Counts:
        """In a secret, a ${file:PATH} that the portal may read stays as it is."""

        def counts_unless_file(placeholder: Placeholder) -> bool:
            path = placeholder.name.removeprefix("file:")
            is_file = placeholder.is_braced and placeholder.kind == "file"
            if not is_file or placeholder.name in self._values:
                return counts(placeholder)
            if refusal := settings.SECRET_FOLDERS.refusal(path):
                self.warnings.append(f"The file {path[:200]!r} {refusal}.")
                return counts(placeholder)
            if not self._is_from_export:
                self.warnings.append(
                    f"It will be given the secret in the file {path}, on the portal's machine."
                )
            return False

        return counts_unless_file

    def _fill_mappings(self, members: JsonObject) -> JsonObject:
        plain_names = members.get("plainValues", getattr(self._stored, "plain_values", None))
        plain = {str(key).lower() for key in plain_names} if isinstance(plain_names, list) else ()
        filled: JsonObject = {}
        for name in ("env", "headers"):
            if not isinstance(members.get(name), dict):
                continue
            stored = getattr(self._stored, name, {})
            filled[name] = {}
            for key, value in members[name].items():
                counts = self._counts_in_plain_text if key.lower() in plain else _always
                filled[name][key] = self._fill_secret(key, value, stored.get(key), counts)
        return filled

    def _fill_secret(self, name: str, value: Any, stored: str | None, counts: _Counts) -> Any:
        if not isinstance(value, str):
            return value
        text, missing = self._substitute(value, self._except_files(counts))
        if missing and stored:
            # As in the API, a mask keeps what is stored.
            return MASK
        if missing:
            self.needed += missing
            return None
        if text != value and not stored:
            self.has_new_secret = True
        if text == value and counts is _always and _DOUBTFUL.fullmatch(value):
            self.warnings.append(
                f"The value of {name} is taken as it is written. If it stands for another value, "
                "write it as ${env:NAME}."
            )
        return text

    def _fill_setting(self, value: Any, stored: Any) -> Any:
        """Fill a value that is not secret. In an object or a list, each value is filled."""
        if isinstance(value, dict):
            return {
                key: self._fill_setting(item, as_object(stored).get(key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            kept = dict(enumerate(as_list(stored)))
            return [self._fill_setting(item, kept.get(place)) for place, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        text, missing = self._substitute(value, self._counts_in_plain_text)
        if missing and not stored:
            self.needed += missing
        # A variable holds text, but may stand for a number that is stored.
        is_stored_number = text != value and type(stored) in (int, float) and text == str(stored)
        return (stored or None) if missing or is_stored_number else text

    def _fill_command(self, command: list[Any] | str, env: JsonObject) -> list[Any] | str:
        if isinstance(command, str):
            # The API would split it the same way, and a value must not be split with it.
            if not any(map(self._counts_in_plain_text, placeholders_in(command))):
                return command
            command = split_command(command)
        stored_command = getattr(self._stored, "command", [])
        if len(stored_command) != len(command):
            # Its arguments cannot be matched with these, so none of them is kept.
            stored_command = [None] * len(command)
        runs_mcp_remote = any(str(word).partition("@")[0] == "mcp-remote" for word in command)
        filled = []
        for position, (word, stored) in enumerate(zip(command, stored_command, strict=True)):
            if not isinstance(word, str):
                filled.append(word)
                continue
            counts = self._counts_in_plain_text
            if placeholder_syntax.is_script(command, position):
                counts = self._counts_in_script(word, env)
            elif runs_mcp_remote and command[position - 1] == "--header":
                counts = self._counts_in_header_option(env)
            filled.append(self._stored_if_missing(*self._substitute(word, counts), stored))
        return filled

    def _counts_in_script(self, script: str, env: JsonObject) -> _Counts:
        """A shell expands its own variables. Only what it would not know is the client's."""
        known = placeholder_syntax.variables_of_script(script) | env.keys()
        lacking = [
            placeholder.name
            for placeholder in filter(self._counts_in_plain_text, placeholders_in(script))
            if placeholder.is_bare and placeholder.name not in known
        ]
        if lacking:
            names = ", ".join(dict.fromkeys(lacking))
            self.warnings.append(f"Its script reads variables that are not in its env: {names}.")
        return lambda placeholder: (
            self._counts_in_plain_text(placeholder)
            and not placeholder.is_bare
            and (placeholder.kind in ("env", "input") or placeholder.variable not in known)
        )

    def _counts_in_header_option(self, env: JsonObject) -> _Counts:
        """mcp-remote itself fills a header's ${NAME}, which keeps a secret out of `ps`."""
        return lambda placeholder: (
            self._counts_in_plain_text(placeholder)
            and not (placeholder.is_braced and placeholder.name in env)
        )

    def _stored_if_missing(self, text: str, missing: list[str], stored: str | None) -> str:
        """Keep a stored text, if it differs from this one only where a value is missing."""
        if not missing:
            return text
        if stored and fnmatchcase(stored, "*".join(map(glob.escape, text.split(MASK)))):
            return stored
        self.needed += missing
        return text

    def _fill_endpoints(self, members: JsonObject) -> JsonObject:
        stored = getattr(self._stored, "tool_endpoints", {})
        filled: JsonObject = {}
        if isinstance(members.get("endpoints"), dict):
            filled["endpoints"] = {
                name: self._fill_url(url, stored.get(name))
                for name, url in members["endpoints"].items()
            }
        if isinstance(members.get("tools"), list):
            filled["tools"] = [
                tool | {"endpoint": self._fill_url(tool["endpoint"], stored.get(str(tool["name"])))}
                if {"name", "endpoint"} <= as_object(tool).keys()
                else tool
                for tool in members["tools"]
            ]
        return filled

    def _fill_url(self, url: Any, stored: str | None) -> Any:
        if not isinstance(url, str):
            return url
        # An export writes a query's values only as placeholders.
        query_start = len(url.partition("?")[0])
        text, missing = self._substitute(
            url,
            self._except_files(
                lambda found: found.start > query_start or self._counts_in_plain_text(found)
            ),
        )
        if missing and stored and _has_masks_only_as_secrets(text):
            # The API restores these one by one, so the rest of the URL may change.
            return text
        return self._stored_if_missing(text, missing, stored)


def _has_masks_only_as_secrets(url: str) -> bool:
    try:
        return MASK not in addresses.masked(url, lambda value: "" if value == MASK else value)
    except ValueError:
        return False
