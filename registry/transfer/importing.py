"""Importing a file. Each entry is applied by itself, through the API's own rules.

An entry is planned by reading. Only one that changes something is written, in a short transaction
of its own, so a preview writes nothing, and no other change waits for an import.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from rest_framework.exceptions import ValidationError

from registry.api.errors import camel_case, messages
from registry.events.audit_trail import Author
from registry.forms.stale import stamp_of
from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject, storable, to_text
from registry.models import Bundle, Route
from registry.models.background_writes import background_write
from registry.protocol import as_object
from registry.transfer import files
from registry.transfer.entries import BadEntry, Entry
from registry.transfer.formats import entries_of
from registry.transfer.placeholders import EXPORT_PLACEHOLDER, PLACEHOLDER, PlaceholderFiller
from registry.transfer.plans import BundlePlan, Plan, RoutePlan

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
    # What an update changes, in sentences.
    differences: list[str] = field(default_factory=list)
    # Tells whether the stored row has been edited since. Empty if none is stored.
    stamp: str = ""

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
    raw: bytes,
    values: Mapping[str, str],
    author: Author,
    *,
    dry_run: bool,
    previewed: Sequence[EntryResult] = (),
) -> list[EntryResult]:
    """Create or update the file's bundles and routes. Raises UnreadableFile.

    `values` fills placeholders, by names such as "env:TOKEN". An entry of `previewed`, which is
    this file's dry run, fails if its row has been edited since.
    """
    importer = _Importer(values, author, previewed, dry_run=dry_run)
    return [importer.import_entry(entry) for entry in entries_of(files.read(raw))]


class _Importer:
    """Imports the entries of one file, in their order. Its bundles come before its routes."""

    def __init__(
        self,
        values: Mapping[str, str],
        author: Author,
        previewed: Sequence[EntryResult],
        *,
        dry_run: bool,
    ) -> None:
        # By kind and name. A stamp no longer counts once this import has written its row.
        self._stamps = {
            (result.entry.kind, result.entry.name): result.stamp
            for result in previewed
            if not result.entry.error
        }
        self._values = values
        self._author = author
        self._is_dry_run = dry_run
        # The entries that a dry run would have written, by kind and name.
        self._previewed: dict[tuple[str, str], Entry] = {}
        self._bundles: dict[str, Bundle] | None = None

    def import_entry(self, entry: Entry) -> EntryResult:
        while True:
            result = EntryResult(entry, problems=[("warning", text) for text in entry.warnings])
            try:
                plan = self._plan(result)
            except (BadEntry, ValidationError, ModelValidationError) as error:
                result.problems.append(("error", storable(_message_of(error))))
                return result
            if plan.has_changes:
                result.outcome = "updated" if plan.row.pk else "created"
                result.differences = plan.differences()
            if self._is_dry_run:
                self._note_preview(result)
                return result
            if not plan.has_changes or self._write(plan):
                self._stamps.pop((entry.kind, entry.name), None)
                return result
            # Somebody has changed what the plan was made from, so it is made again.
            self._bundles = None

    def _plan(self, result: EntryResult) -> Plan:
        entry = result.entry
        if entry.error:
            raise BadEntry(entry.error)
        stored: Any = _find_stored(entry)
        result.stamp = _stamp(stored)
        if self._stamps.get((entry.kind, entry.name), result.stamp) != result.stamp:
            raise BadEntry("It was changed after the preview, so it is left as it is.")
        if isinstance(stored, Bundle) and not entry.is_from_export and stored.kind != "mcp":
            raise BadEntry(f"A bundle of the kind {stored.kind} has that ID. Rename one of them.")
        members = _filled_members(result, self._values, stored)
        if entry.kind == "route":
            return RoutePlan(stored, members, self._selectable_bundles())
        is_partial = stored is not None and not entry.is_from_export
        return BundlePlan(stored, members, is_partial=is_partial)

    def _selectable_bundles(self) -> dict[str, Bundle]:
        """The bundles that a route may select, by ID. They are read once for all routes."""
        if self._bundles is None:
            previewed = [name for kind, name in self._previewed if kind == "bundle"]
            self._bundles = {name: Bundle(bundle_id=name) for name in previewed}
            self._bundles |= {row.bundle_id: row for row in Bundle.objects.only("bundle_id")}
        return self._bundles

    def _note_preview(self, result: EntryResult) -> None:
        entry = result.entry
        if earlier := self._previewed.get((entry.kind, entry.name)):
            # The file has the name twice, and a real import would find the first one stored.
            result.outcome = "skipped" if earlier.members == entry.members else "updated"
        if result.outcome != "skipped":
            self._previewed[entry.kind, entry.name] = entry

    def _write(self, plan: Plan) -> bool:
        """Returns False, with nothing written, if the plan is out of date."""
        is_new = plan.row.pk is None
        with background_write():
            if not plan.is_current():
                return False
            plan.write()
            if is_new:
                self._author.added(plan.row)
            else:
                self._author.changed(plan.row, "Changed")
        plan.write_rest()
        return True


def _find_stored(entry: Entry) -> Bundle | Route | None:
    name = storable(entry.name)
    if entry.kind == "bundle":
        return Bundle.objects.filter(bundle_id=name).first()
    return Route.objects.filter(route_key=name).first()


def _stamp(stored: Bundle | Route | None) -> str:
    if stored is None:
        return ""
    return f"{stored.pk} {stored.version if isinstance(stored, Bundle) else stamp_of(stored)}"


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


def _message_of(error: Exception) -> str:
    if isinstance(error, ModelValidationError):
        by_member = {camel_case(name): texts for name, texts in error.message_dict.items()}
        return " ".join(messages(by_member))
    if isinstance(error, ValidationError):
        return " ".join(messages(error.detail))
    return str(error)
