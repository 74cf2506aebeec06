"""Completing an entry from given values and the stored row, and saying what is missing."""

import os
from collections.abc import Mapping
from typing import Any

from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject, to_text
from registry.models import Bundle
from registry.protocol import as_object
from registry.transfer.entries import BadEntry
from registry.transfer.members import listed
from registry.transfer.placeholders import PlaceholderFiller
from registry.transfer.results import EntryResult

# A secret inside one of these cannot be left out, to be added later.
_ADDRESS_MEMBERS = ("url", "baseUrl", "endpointUrl", "command", "endpoints", "tools")


def filled_members(result: EntryResult, values: Mapping[str, str], stored: Any) -> JsonObject:
    """Fill the entry's placeholders, and add those that have no value to the result."""
    entry = result.entry
    filler = PlaceholderFiller(values, stored, is_from_export=entry.is_from_export)
    members = filler.fill(entry.members)
    result.needed = list(dict.fromkeys(filler.needed))
    for warning in filler.warnings:
        result.warn(warning)
    if filler.unknown:
        unknown = _as_placeholders(filler.unknown)
        result.warn(f"The portal cannot look up this kind of placeholder: {unknown}.")
    if entry.is_from_export and isinstance(stored, Bundle):
        for name in ("env", "headers"):
            # The API merges these, and removes only the names that are null.
            removals = dict.fromkeys(getattr(stored, name))
            members[name] = removals | as_object(members.get(name))
    if not entry.is_from_export and "auth" in members:
        _complete_oauth(result, members, stored)
    if stored and not entry.is_from_export:
        # A registry's description is only for a new bundle, and must not replace an admin's.
        members.pop("description", None)
    _drop_unknown_folder(result, members)

    if result.needed:
        _report_needed(result, members, stored)
    if entry.kind == "bundle" and filler.has_new_secret:
        members.setdefault("enabled", True)
    return members


def _report_needed(result: EntryResult, members: JsonObject, stored: Any) -> None:
    message = f"{_as_placeholders(result.needed)} needs a value."
    if MASK in to_text([members.get(name) for name in _ADDRESS_MEMBERS]):
        raise BadEntry(message)
    if result.entry.kind == "bundle":
        _drop_plain_names_without_value(members)
        if stored is None or not stored.enabled:
            members["enabled"] = False
            message += " The bundle is disabled until it has one."
    result.warn(message)


def _as_placeholders(names: list[str]) -> str:
    return listed([f"${{{name}}}" for name in dict.fromkeys(names)])


def _complete_oauth(result: EntryResult, members: JsonObject, stored: Bundle | None) -> None:
    """A client's file knows less than the portal, so what an admin has added to it stays."""
    if stored and stored.uses_oauth:
        del members["auth"]
        if "oauthOptions" in members:
            members["oauthOptions"] = stored.oauth_options | members["oauthOptions"]
    is_issuer_missing = members.get("oauthIssuer", "") is None
    if is_issuer_missing:
        result.warn(
            "Its OAuth client is left out until the URL of its issuer is known. "
            "Add that URL to the file as issuer, beside the client's ID."
        )
    if is_issuer_missing or not members.get("oauthClientId"):
        for name in ("oauthClientId", "oauthClientSecret"):
            members.pop(name, None)
        if "oauthClientSecret" in result.entry.members and not is_issuer_missing:
            result.warn("Its OAuth client's secret is left out, since the client has no ID.")
    elif stored and stored.oauth_client_id != members["oauthClientId"]:
        # The stored secret is another client's.
        members.setdefault("oauthClientSecret", None)


def _drop_unknown_folder(result: EntryResult, members: JsonObject) -> None:
    """Leave out a cwd that depends on the client's project or home folder, with a warning."""
    cwd = members.get("cwd")
    if not isinstance(cwd, str):
        return
    if MASK in cwd:
        cause = "a placeholder in it has no value"
    elif not result.entry.is_from_export and not os.path.isabs(cwd):
        cause = "it is not an absolute path"
    else:
        return
    del members["cwd"]
    result.warn(f"Its cwd is left out, since {cause}.")


def _drop_plain_names_without_value(members: JsonObject) -> None:
    """An entry whose placeholder has no value is left out, so it cannot be named as plain."""
    if isinstance(members.get("plainValues"), list):
        entries = as_object(members.get("headers")) | as_object(members.get("env"))
        left_out = [name for name, value in entries.items() if value is None]
        members["plainValues"] = [name for name in members["plainValues"] if name not in left_out]
