"""Applying a file's entries, each by itself, through the API's own rules."""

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
from registry.transfer.placeholders import OWN_PLACEHOLDER, PLACEHOLDER, Filler

OUTCOMES = ("created", "updated", "skipped")


@dataclass
class Line:
    """What became of one entry."""

    entry: Entry
    outcome: str = "skipped"
    needed: list[str] = field(default_factory=list)
    problems: list[tuple[str, str]] = field(default_factory=list)

    @property
    def has_failed(self) -> bool:
        return any(severity == "error" for severity, _ in self.problems)


def as_json(lines: list[Line]) -> JsonObject:
    def names(kind: str) -> JsonObject:
        own = [line for line in lines if line.entry.kind == kind]
        return {
            each: [line.entry.name for line in own if line.outcome == each] for each in OUTCOMES
        }

    problems = [
        {"severity": severity, "name": line.entry.name, "message": message}
        for line in lines
        for severity, message in line.problems
    ]
    return names("bundle") | {"routes": names("route"), "problems": problems}


def import_file(
    raw: bytes, values: Mapping[str, str], author: Author, *, dry_run: bool
) -> list[Line]:
    """Raises UnreadableFile. `values` fills placeholders, by names such as "env:TOKEN"."""
    lines = list(map(Line, entries_of(files.read(raw))))
    with transaction.atomic():
        PortalState.lock()
        for line in lines:
            line.problems += [("warning", warning) for warning in line.entry.warnings]
            try:
                with transaction.atomic():
                    _apply(line, values, author)
                    transaction.set_rollback(line.outcome == "skipped")
            except (BadEntry, ValidationError, ModelValidationError) as error:
                line.problems.append(("error", storable(_described(error))))
        transaction.set_rollback(dry_run)
    return lines


def _apply(line: Line, values: Mapping[str, str], author: Author) -> None:
    entry = line.entry
    if entry.error:
        raise BadEntry(entry.error)
    is_bundle = entry.kind == "bundle"
    rows: Any = Bundle.objects if is_bundle else Route.objects
    stored = rows.filter(
        **{"bundle_id" if is_bundle else "route_key": storable(entry.name)}
    ).first()
    if is_bundle and stored and not entry.is_whole and stored.kind != "mcp":
        raise BadEntry(f"A bundle of the kind {stored.kind} has that ID. Rename one of them.")
    before = stored and _state(stored)
    members = _filled(line, values, stored)
    own = {name: members.pop(name) for name in tool_rows.MEMBERS if name in members and is_bundle}
    serializer_type = BundleSerializer if is_bundle else RouteSerializer
    serializer = serializer_type(stored, data=members, partial=bool(stored) and not entry.is_whole)
    serializer.is_valid(raise_exception=True)
    row = serializer.save()
    if is_bundle:
        tool_rows.restore(row, own)
    if stored is None:
        line.outcome = "created"
        author.added(row)
    elif _state(rows.get(pk=row.pk)) != before:
        line.outcome = "updated"
        author.changed(row, "Changed")


def _filled(line: Line, values: Mapping[str, str], stored: Any) -> JsonObject:
    entry = line.entry
    filler = Filler(values, OWN_PLACEHOLDER if entry.is_whole else PLACEHOLDER, stored)
    members, line.needed = filler.fill(entry.members), list(dict.fromkeys(filler.needed))
    for name in ("env", "headers") if entry.is_whole and isinstance(stored, Bundle) else ():
        members[name] = dict.fromkeys(getattr(stored, name)) | as_object(members.get(name))
    needs = f"{', '.join(f'${{{name}}}' for name in line.needed)} needs a value."
    placed = [
        members.get(name) for name in ("url", "baseUrl", "endpointUrl", "command", "endpoints")
    ]
    if line.needed and MASK in to_text(placed):
        raise BadEntry(needs)
    is_off = stored is None or not getattr(stored, "enabled", True)
    if line.needed and entry.kind == "bundle" and is_off:
        members["enabled"], needs = False, f"{needs} The bundle is disabled until it has one."
    elif filler.has_supplied and entry.kind == "bundle":
        members.setdefault("enabled", True)
    line.problems += [("warning", needs)] * bool(line.needed)
    return members


def _state(row: Bundle | Route) -> list[object]:
    """With its secrets, since a new secret is a change too."""
    columns = [getattr(row, each.attname) for each in row._meta.fields if each.editable]
    if isinstance(row, Bundle):
        return [*map(deepcopy, columns), tool_rows.written(row)]
    return [*columns, [(s.bundle_id, s.allow, s.deny, s.overrides) for s in row.selections.all()]]


def _described(error: Exception) -> str:
    if isinstance(error, ModelValidationError):
        return " ".join(messages({camel_case(k): v for k, v in error.message_dict.items()}))
    return " ".join(messages(error.detail)) if isinstance(error, ValidationError) else str(error)
