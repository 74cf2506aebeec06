"""Importing a file. Each entry is applied by itself, through the API's own rules."""

import os
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from django.db import transaction
from rest_framework.exceptions import ValidationError

from registry.api.bundles import BundleSerializer
from registry.api.errors import camel_case, messages
from registry.api.routes import RouteSerializer
from registry.events.audit_trail import Author
from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject, storable, to_text
from registry.models import Bundle, PortalState, Route
from registry.protocol import as_object
from registry.transfer import files, tool_rows
from registry.transfer.entries import BadEntry, Entry
from registry.transfer.formats import entries_of
from registry.transfer.placeholders import EXPORT_PLACEHOLDER, PLACEHOLDER, PlaceholderFiller

OUTCOMES = ("created", "updated", "skipped")
# A secret inside one of these cannot be left out, to be added later.
_ADDRESS_MEMBERS = ("url", "baseUrl", "endpointUrl", "command", "endpoints")


@dataclass
class EntryResult:
    """What became of one entry."""

    entry: Entry
    outcome: str = "skipped"
    # The placeholders that have no value.
    needed: list[str] = field(default_factory=list)
    # Each is a severity, "warning" or "error", and a message.
    problems: list[tuple[str, str]] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return any(severity == "error" for severity, _ in self.problems)


def as_json(results: list[EntryResult]) -> JsonObject:
    problems = [
        {"severity": severity, "name": result.entry.name, "message": message}
        for result in results
        for severity, message in result.problems
    ]
    return {
        **_names_by_outcome(results, "bundle"),
        "routes": _names_by_outcome(results, "route"),
        "problems": problems,
    }


def _names_by_outcome(results: list[EntryResult], kind: str) -> JsonObject:
    names: JsonObject = {outcome: [] for outcome in OUTCOMES}
    for result in results:
        if result.entry.kind == kind:
            names[result.outcome].append(result.entry.name)
    return names


def import_file(
    raw: bytes, values: Mapping[str, str], author: Author, *, dry_run: bool
) -> list[EntryResult]:
    """Create or update the file's bundles and routes. Raises UnreadableFile.

    `values` fills placeholders, by names such as "env:TOKEN".
    """
    results = [EntryResult(entry) for entry in entries_of(files.read(raw))]
    with transaction.atomic():
        PortalState.lock()
        for result in results:
            result.problems += [("warning", warning) for warning in result.entry.warnings]
            try:
                with transaction.atomic():
                    _apply(result, values, author)
                    transaction.set_rollback(result.outcome == "skipped")
            except (BadEntry, ValidationError, ModelValidationError) as error:
                result.problems.append(("error", storable(_message_of(error))))
        transaction.set_rollback(dry_run)
    return results


def _apply(result: EntryResult, values: Mapping[str, str], author: Author) -> None:
    entry = result.entry
    if entry.error:
        raise BadEntry(entry.error)
    stored = _find_stored(entry)
    if isinstance(stored, Bundle) and not entry.is_from_export and stored.kind != "mcp":
        raise BadEntry(f"A bundle of the kind {stored.kind} has that ID. Rename one of them.")
    state_before = _state_of(stored) if stored else None
    row = _save(entry, _filled_members(result, values, stored), stored)
    if stored is None:
        result.outcome = "created"
        author.added(row)
    elif _state_of(type(row).objects.get(pk=row.pk)) != state_before:
        result.outcome = "updated"
        author.changed(row, "Changed")


def _find_stored(entry: Entry) -> Bundle | Route | None:
    name = storable(entry.name)
    if entry.kind == "bundle":
        return Bundle.objects.filter(bundle_id=name).first()
    return Route.objects.filter(route_key=name).first()


def _save(entry: Entry, members: JsonObject, stored: Any) -> Any:
    is_partial = stored is not None and not entry.is_from_export
    if entry.kind == "route":
        return _validate_and_save(RouteSerializer(stored, data=members, partial=is_partial))
    # The API does not know these members.
    tool_members = {name: members.pop(name) for name in tool_rows.MEMBERS if name in members}
    bundle = _validate_and_save(BundleSerializer(stored, data=members, partial=is_partial))
    tool_rows.import_members(bundle, tool_members)
    return bundle


def _validate_and_save(serializer: BundleSerializer | RouteSerializer) -> Any:
    serializer.is_valid(raise_exception=True)
    return serializer.save()


def _filled_members(result: EntryResult, values: Mapping[str, str], stored: Any) -> JsonObject:
    """Fill the entry's placeholders, and add those that have no value to the result."""
    entry = result.entry
    pattern = EXPORT_PLACEHOLDER if entry.is_from_export else PLACEHOLDER
    filler = PlaceholderFiller(values, pattern, stored)
    members = filler.fill(entry.members)
    result.needed = list(dict.fromkeys(filler.needed))
    if entry.is_from_export and isinstance(stored, Bundle):
        for name in ("env", "headers"):
            # The API merges these, and removes only the names that are null.
            removals = dict.fromkeys(getattr(stored, name))
            members[name] = removals | as_object(members.get(name))

    _drop_unknown_folder(result, members)

    is_bundle = entry.kind == "bundle"
    if is_bundle and result.needed:
        _drop_plain_names_without_value(members)
    if result.needed:
        placeholders = ", ".join(f"${{{name}}}" for name in result.needed)
        message = f"{placeholders} needs a value."
        if MASK in to_text([members.get(name) for name in _ADDRESS_MEMBERS]):
            raise BadEntry(message)
        if is_bundle and (stored is None or not stored.enabled):
            members["enabled"] = False
            message += " The bundle is disabled until it has one."
        result.problems.append(("warning", message))
    if is_bundle and filler.has_new_secret:
        members.setdefault("enabled", True)
    return members


def _drop_unknown_folder(result: EntryResult, members: JsonObject) -> None:
    """Leave out a cwd that depends on the client's project or home folder, with a warning."""
    cwd = members.get("cwd")
    if not isinstance(cwd, str):
        return
    if MASK in cwd:
        cause = "a placeholder in it has no value"
    elif not result.entry.is_from_export and not os.path.isabs(cwd):
        cause = "it is no absolute path"
    else:
        return
    del members["cwd"]
    result.problems.append(("warning", f"Its cwd is left out, since {cause}."))


def _drop_plain_names_without_value(members: JsonObject) -> None:
    """An entry whose placeholder has no value is left out, so it cannot be named as plain."""
    if isinstance(members.get("plainValues"), list):
        entries = as_object(members.get("headers")) | as_object(members.get("env"))
        left_out = [name for name, value in entries.items() if value is None]
        members["plainValues"] = [name for name in members["plainValues"] if name not in left_out]


def _state_of(row: Bundle | Route) -> list[object]:
    """Collect all that an import can change, for comparing. A new secret is a change too."""
    columns = [getattr(row, column.attname) for column in row._meta.fields if column.editable]
    if isinstance(row, Bundle):
        return [*deepcopy(columns), tool_rows.export_members(row)]
    selections = [
        (selection.bundle_id, selection.allow, selection.deny, selection.overrides)
        for selection in row.selections.all()
    ]
    return [*columns, selections]


def _message_of(error: Exception) -> str:
    if isinstance(error, ModelValidationError):
        by_member = {camel_case(name): texts for name, texts in error.message_dict.items()}
        return " ".join(messages(by_member))
    if isinstance(error, ValidationError):
        return " ".join(messages(error.detail))
    return str(error)
