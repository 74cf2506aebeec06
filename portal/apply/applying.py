"""Applying a file: all of it in one transaction, with the portal's lock.

A plan does the same and rolls it back, so it meets every rule that applying would.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from django.db import transaction
from rest_framework.exceptions import ValidationError

from portal.apply import effects, entry_warnings, files, pruning
from portal.apply.changes import Change, redactor_of
from portal.apply.files import Entry, File, Path, Problem
from portal.apply.kinds import KINDS, BundleKind, Kind, TeamKind
from portal.apply.kinds.base import FileContext, Written
from registry.admin.deletions import effects_of_deleting
from registry.api.errors import by_member
from registry.directory.loading import Loader
from registry.events.audit_trail import Author
from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject, storable
from registry.models import Bundle, PortalState
from registry.models.file_managed import MAX_FILE_NAME
from registry.secrets.redaction import Redactor
from registry.transfer.entries import BadEntry
from registry.transfer.placeholders import PlaceholderFiller

_REFUSALS = (ValidationError, ModelValidationError)


@dataclass(frozen=True)
class Options:
    # What the admin calls the file that manages a row.
    file_name: str
    # For placeholders, by names such as "env:TOKEN".
    values: Mapping[str, str] = field(default_factory=dict)
    dry_run: bool = False
    prune: bool = False
    # If somebody was asked: the deletions that they have agreed to, as "KIND NAME".
    agreed: list[str] | None = None


def apply_file(source: bytes | str, options: Options, author: Author) -> JsonObject:
    """Apply the file, and return the API's answer. If that has an error, nothing has changed."""
    file = files.read(source)
    answer: JsonObject = {"changes": [], "losses": [], "policyTrials": []}
    redactor = redactor_of(source, options.values)
    if file.entries:
        answer |= _Applier(file, options, author).carry_out(redactor)
    problems = [problem.as_json() for problem in file.problems_by_line()]
    return answer | {"problems": redactor.for_pages(problems)}


class _Applier:
    def __init__(self, file: File, options: Options, author: Author) -> None:
        self._file = file
        self._options = options
        self._context = FileContext(author, frozenset(kind.list_name for kind in file.entries))
        self._changes: list[Change] = []
        self._changed_entries: list[Entry] = []
        self._written: dict[tuple[Kind, int], Entry] = {}
        # By a bundle's ID, the state in which it was found to be as the file has it.
        self._unchanged: dict[str, object] = {}

    def carry_out(self, redactor: Redactor) -> JsonObject:
        # These two take longest, so they come before the lock.
        self._find_unchanged_bundles()
        loader = Loader()
        loader.load()
        with transaction.atomic():
            PortalState.lock()
            before = loader.load()
            self._write_all()
            if self._file.has_errors:
                transaction.set_rollback(True)
                return {}
            after = loader.load()
            transaction.set_rollback(self._options.dry_run)
        for entry in self._changed_entries:
            self._warn(entry, entry_warnings.about_change(entry, after))
        policies = [each.name for each in self._changes if each.kind.name == "policy"]
        return {
            "changes": [each.as_json(redactor, self._options.values) for each in self._changes],
            "losses": effects.losses(before, after) if self._changes else [],
            "policyTrials": effects.policy_trials(policies, after) if self._options.dry_run else [],
        }

    def _find_unchanged_bundles(self) -> None:
        for kind, entries in self._file.entries.items():
            if isinstance(kind, BundleKind):
                stored = kind.stored()
                for entry in entries:
                    self._try_bundle(kind, entry, stored.get(entry.key))

    def _try_bundle(self, kind: BundleKind, entry: Entry, stored: Bundle | None) -> None:
        state = _state_of(stored)
        members, faults = self._filled(entry, stored)
        # Whatever is wrong is found again, and reported, under the lock.
        with suppress(*_REFUSALS):
            if not (kind.plan(stored, members, self._context).has_changes or faults):
                self._unchanged[entry.name] = state
        if "document" in members:
            entry.members["document"] = members["document"]

    def _write_all(self) -> None:
        entries = self._file.entries
        stored = {kind: kind.stored() for kind in KINDS if kind in entries}
        for kind in stored:
            if isinstance(kind, TeamKind):
                for entry in entries[kind]:
                    kind.reserve(entry.name)
        for kind, rows in stored.items():
            for entry in entries[kind]:
                self._write(entry, rows.get(entry.key))
        if self._options.prune:
            self._prune(stored)
        self._mark_as_managed()

    def _write(self, entry: Entry, stored: Any) -> None:
        kind = entry.kind
        if (
            kind.name == "bundle"
            and stored
            and self._unchanged.get(entry.name) == _state_of(stored)
        ):
            self._written[kind, stored.pk] = entry
            return
        written = self._write_or_note_faults(entry, stored)
        if written is None:
            # Nothing will be kept. This spares the entries that name it an error of their own.
            if kind.name in ("bundle", "route"):
                kind.reserve(entry.name)
            return
        self._written[kind, written.row.pk] = entry
        for member, warning in written.warnings:
            self._file.note(entry, (member,), warning, is_error=False)
        if (differences := written.differences) is not None:
            kind.audit(written, self._context.author, is_new=stored is None)
            if stored is None:
                set_members = (each for each in differences if each.path != kind.name_member)
                differences = [replace(each, before=None) for each in set_members]
            action = "update" if stored else "create"
            self._changes.append(Change(kind, entry.name, action, differences, entry.members))
            self._changed_entries.append(entry)

    def _warn(self, entry: Entry, found: Iterable[entry_warnings.EntryWarning]) -> None:
        for place, message in found:
            self._file.note(entry, place, message, is_error=False)

    def _write_or_note_faults(self, entry: Entry, stored: Any) -> Written | None:
        """Write the entry, or note all of its faults and return None.

        Validation stops at the first stage that fails. So a refused entry is tried again without
        its faulty members, to find the faults of the later stages too.
        """
        members, faults = self._filled(entry, stored)
        self._warn(entry, entry_warnings.unfilled_placeholders(members))
        given = set(members)
        while True:
            dropped = given.intersection(place[0] for place, _ in faults if place)
            members = {name: value for name, value in members.items() if name not in dropped}
            try:
                with transaction.atomic():
                    written = entry.kind.write(stored, members, self._context)
                    transaction.set_rollback(bool(faults))
                if not faults:
                    return written
                break
            except _REFUSALS as error:
                found = list(_faults_of(error))
            # After the first attempt, a fault outside the remaining members may only be due to
            # those that were dropped.
            new = [
                (place, text)
                for place, text in found
                if not faults or (place and place[0] in members)
            ]
            faults += new
            if not any(place and place[0] in members for place, _ in new):
                break
            # The refused attempt has edited the row.
            stored = stored and entry.kind.rows().get(pk=stored.pk)
        for place, message in faults:
            self._file.note(entry, place, message)
        return None

    def _filled(self, entry: Entry, stored: Any) -> tuple[JsonObject, list[tuple[Path, str]]]:
        """Fill the placeholders. One with no value keeps a stored secret, or else is a fault."""
        filler = PlaceholderFiller(self._options.values, stored, is_from_export=True)
        try:
            members = filler.fill(entry.members)
        except BadEntry as error:
            return dict(entry.members), [(("command",), str(error))]
        faults: list[tuple[Path, str]] = [
            ((member,), f"${{{name}}} needs a value.")
            for name in dict.fromkeys(filler.needed)
            for member, value in entry.members.items()
            if members[member] != value and name.rpartition(":")[2] in str(value)
        ]
        if MASK in str(members.get("cwd")):
            faults.append((("cwd",), "A placeholder in it needs a value."))
        return members, faults

    def _prune(self, stored: Mapping[Kind, Mapping[Hashable, Any]]) -> None:
        to_delete = pruning.unlisted_rows(self._file, stored)
        pruning.note_remaining_uses(self._file, to_delete, self._written)
        agreed = self._options.agreed
        for kind, row in to_delete:
            if agreed is not None and f"{kind.name} {row}" not in agreed:
                message = (
                    f"The {kind.name} {row} has been added since you agreed to the deletions, "
                    "and would be deleted too. Apply the file again."
                )
                self._file.problems.append(Problem(message, (kind.list_name,)))
        if self._file.has_errors:
            return
        for kind, row in to_delete:
            self._changes.append(Change(kind, str(row), "delete", effects=effects_of_deleting(row)))
            self._context.author.deleted(row)
            row.delete()

    def _mark_as_managed(self) -> None:
        """Note on each row which file manages it. No directory holds that, so none reloads."""
        name = storable(self._options.file_name)[:MAX_FILE_NAME]
        for kind in KINDS:
            rows = kind.model.objects.order_by()
            for pk, managed_by in rows.values_list("pk", "managed_by"):
                is_listed = (kind, pk) in self._written
                is_dropped = managed_by == name and kind in self._file.entries and not is_listed
                if is_dropped or (is_listed and managed_by != name):
                    rows.filter(pk=pk).update(managed_by=name if is_listed else "")


def _state_of(bundle: Bundle | None) -> object:
    """Return a value that changes with any edit of the bundle. New hints change `published_at`."""
    return bundle and (bundle.pk, bundle.version, bundle.published_at, str(bundle.team))


def _faults_of(error: ValidationError | ModelValidationError) -> Iterator[tuple[Path, str]]:
    def flatten(detail: Any, place: Path) -> Iterator[tuple[Path, str]]:
        if isinstance(detail, dict):
            for key, inner in detail.items():
                yield from flatten(inner, (*place, key))
        elif isinstance(detail, list):
            for inner in detail:
                yield from flatten(inner, place)
        else:
            yield place, str(detail)

    return flatten(error.detail if isinstance(error, ValidationError) else by_member(error), ())
