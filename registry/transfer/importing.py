"""Importing a file. Each entry is applied by itself, through the API's own rules.

An entry is planned by reading. Only one that changes something is written, in a short transaction
of its own, so a preview writes nothing, and no other change waits for an import.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django.core.exceptions import ValidationError as ModelValidationError
from rest_framework.exceptions import ValidationError

from registry.api.errors import by_member, messages
from registry.events.audit_trail import Author
from registry.forms.stale import stamp_of
from registry.lib.jsontext import storable
from registry.models import Bundle, Route
from registry.models.background_writes import background_write
from registry.transfer import chosen_route, files
from registry.transfer.entries import BadEntry, Entry
from registry.transfer.filling import filled_members
from registry.transfer.formats import entries_of
from registry.transfer.members import listed
from registry.transfer.plans import BundlePlan, Plan, RoutePlan
from registry.transfer.results import EntryResult

# What to do about a member that is left out, where its server would not work without it.
_ADVICE = {
    "envFile": "Its envFile is not read. Add those variables to the bundle.",
    "headersHelper": "Its headersHelper is not run. Add those headers to the bundle.",
}


def import_file(
    raw: bytes,
    values: Mapping[str, str],
    author: Author,
    *,
    dry_run: bool,
    route_key: str = "",
    previewed: Sequence[EntryResult] = (),
) -> list[EntryResult]:
    """Create or update the file's bundles and routes. Raises UnreadableFile.

    `values` fills placeholders, by names such as "env:TOKEN". An entry of `previewed`, which is
    this file's dry run, fails if its row has been edited since. With `route_key`, the bundles are
    put into that route with their clients' tool filters, and the last result is the route's.
    """
    importer = _Importer(values, author, previewed, dry_run=dry_run)
    results = [importer.import_entry(entry) for entry in entries_of(files.read(raw))]
    imported = [each for each in results if each.entry.kind == "bundle" and not each.has_failed]
    if route_key:
        route = chosen_route.entry_for(route_key, [result.entry for result in imported])
        return [*results, importer.import_entry(route)]
    for result in imported:
        if sources := result.entry.tool_filter.sources:
            result.warn(
                f"Its tool filter ({listed(sources)}) is left out. "
                "To keep the filter, import the file into a route."
            )
    return results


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
            result = _new_result(entry)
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
            raise BadEntry(
                "It was changed after the preview, so it is left as it is. Preview the file again."
            )
        if isinstance(stored, Bundle) and not entry.is_from_export and stored.kind != "mcp":
            raise BadEntry(f"A bundle of the kind {stored.kind} has that ID. Rename one of them.")
        is_partial = stored is not None and not entry.is_from_export
        if entry.kind == "route" and is_partial:
            members = chosen_route.merged_members(result, stored)
        else:
            members = filled_members(result, self._values, stored)
        if entry.kind == "route":
            return RoutePlan(stored, members, self._selectable_bundles(), is_partial=is_partial)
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


def _new_result(entry: Entry) -> EntryResult:
    result = EntryResult(entry)
    advice = [_ADVICE[name] for name in entry.left_out if name in _ADVICE]
    for warning in (*entry.warnings, *advice):
        result.warn(warning)
    if others := [name for name in entry.left_out if name not in _ADVICE]:
        result.warn(
            f"The portal cannot use these settings, so they are left out: {listed(others)}."
        )
    return result


def _find_stored(entry: Entry) -> Bundle | Route | None:
    name = storable(entry.name)
    if entry.kind == "bundle":
        return Bundle.objects.filter(bundle_id=name).first()
    return Route.objects.filter(route_key=name).first()


def _stamp(stored: Bundle | Route | None) -> str:
    if stored is None:
        return ""
    return f"{stored.pk} {stored.version if isinstance(stored, Bundle) else stamp_of(stored)}"


def _message_of(error: Exception) -> str:
    if isinstance(error, ModelValidationError):
        return " ".join(messages(by_member(error)))
    if isinstance(error, ValidationError):
        return " ".join(messages(error.detail))
    return str(error)
