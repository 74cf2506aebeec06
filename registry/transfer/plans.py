"""What importing one entry would change. Making a plan only reads, and writing it is quick."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy, deepcopy
from typing import Any

from django.db import connection

from registry.api.bundles import BundleSerializer
from registry.api.routes import RouteSerializer, narrowing_of
from registry.api.serializing import RowSerializer
from registry.changes.exposed_rows import batches
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, Route, RouteBundle
from registry.models.routes import SELECTION_FIELDS
from registry.transfer import differences, tool_rows
from registry.transfer.differences import Difference

_SELECTION_COLUMNS = ("bundle_id", *SELECTION_FIELDS)


class Plan(ABC):
    """Making one raises the API's validation errors."""

    # The bundle or route as it will be.
    row: Bundle | Route
    has_changes: bool

    @abstractmethod
    def differences(self) -> list[Difference]:
        """Say what it changes in the stored row. Of a new row, only a route's bundles count."""

    @abstractmethod
    def is_current(self) -> bool:
        """Whether nobody has changed what the plan was made from. Ask with the portal's lock."""

    @abstractmethod
    def write(self) -> None:
        """Store the entry, with the portal's lock held."""

    def write_rest(self) -> None:  # noqa: B027
        """Store what was too much for one short transaction. Call it outside any."""


class BundlePlan(Plan):
    row: Bundle

    def __init__(
        self,
        stored: Bundle | None,
        members: JsonObject,
        *,
        is_partial: bool = False,
        is_applied: bool = False,
    ) -> None:
        self._version = stored.version if stored else None
        self._before = copy(stored)
        columns_before = _columns_of(stored)
        # The API does not know these members.
        tool_members = {name: members.pop(name) for name in tool_rows.MEMBERS if name in members}
        self.row = stored or Bundle()
        context = {"is_applied": is_applied}
        edit_row(
            self.row, BundleSerializer(stored, data=members, partial=is_partial, context=context)
        )
        self._tool_rows = tool_rows.ImportedRows(self.row, tool_members, resets_hints=is_applied)
        self.has_changes = _columns_of(self.row) != columns_before or self._tool_rows.has_changes

    def differences(self) -> list[Difference]:
        return self.all_differences() if self._before else []

    def all_differences(self) -> list[Difference]:
        """As differences(), but a new bundle is compared with the defaults."""
        of_columns = differences.of_rows(self._before or Bundle(), self.row)
        return [*of_columns, *self._tool_rows.differences()]

    def is_current(self) -> bool:
        rows = Bundle.objects.filter(bundle_id=self.row.bundle_id)
        now = rows.values_list("pk", "version").first() or (None, None)
        return now == (self.row.pk, self._version)

    def write(self) -> None:
        self.row.save()
        self._tool_rows.write()

    def write_rest(self) -> None:
        self._tool_rows.write_remaining_hints()


class RoutePlan(Plan):
    row: Route

    def __init__(
        self,
        stored: Route | None,
        members: JsonObject,
        bundles: Mapping[str, Bundle],
        *,
        is_partial: bool = False,
        is_applied: bool = False,
    ) -> None:
        """`bundles` has, by ID, each one that the route may select."""
        self._before = copy(stored)
        self._bundles = bundles
        self._columns_before = _columns_of(stored)
        self._selections_before = _selections_of(stored)
        self.row = stored or Route()
        serializer = RouteSerializer(
            stored,
            data=members,
            partial=is_partial,
            context={"bundles": bundles, "is_applied": is_applied},
        )
        edit_row(self.row, serializer)
        self._selections: list[RouteBundle] = serializer.validated_data.get("selected", [])
        self._has_new_selections = self._selections_before != [
            tuple(getattr(selection, column) for column in _SELECTION_COLUMNS)
            for selection in self._selections
        ]
        self.has_changes = _columns_of(self.row) != self._columns_before or self._has_new_selections

    def differences(self) -> list[Difference]:
        names = {bundle.pk: name for name, bundle in self._bundles.items()}
        before = {names.get(pk, ""): narrowing_of(*rest) for pk, *rest in self._selections_before}
        after = {
            each.bundle.bundle_id: narrowing_of(
                each.allow, each.deny, each.overrides, each.read_only
            )
            for each in self._selections
        }
        of_bundles = list(
            differences.of_mappings("bundles", "Bundles", before, after, before, after)
        )
        if self._before is None:
            return of_bundles
        if self._has_new_selections and not of_bundles:
            sentence = "Its bundles change their order."
            of_bundles = [Difference("bundles", list(before), list(after), sentence)]
        return [*differences.of_rows(self._before, self.row), *of_bundles]

    def is_current(self) -> bool:
        stored = Route.objects.filter(route_key=self.row.route_key).first()
        bundle_ids = [selection.bundle_id for selection in self._selections]
        found = sum(Bundle.objects.filter(pk__in=batch).count() for batch in batches(bundle_ids))
        return (
            found == len(bundle_ids)
            and _columns_of(stored) == self._columns_before
            and _selections_of(stored) == self._selections_before
        )

    def write(self) -> None:
        # Saving the route announces the change of its selections too.
        self.row.save()
        if self._has_new_selections:
            self._write_selections()

    def _write_selections(self) -> None:
        """Replace all the stored rows, since their IDs give the order."""
        # Django's delete() sends a signal for each row, which would hold the lock for too long.
        with connection.cursor() as cursor:
            table = RouteBundle._meta.db_table
            cursor.execute(f"DELETE FROM {table} WHERE route_id = %s", [self.row.pk])
        for selection in self._selections:
            selection.route = self.row
        RouteBundle.objects.bulk_create(self._selections)


def edit_row(row: Any, serializer: RowSerializer) -> None:
    """Change and validate the row in memory, by the API's own rules."""
    serializer.is_valid(raise_exception=True)
    # Only admins import and apply.
    row.may_name_files = True
    serializer.edit(row, serializer.validated_data)


def _columns_of(row: Bundle | Route | None) -> list[object] | None:
    """Copy the columns that an import can change, for comparing. A new secret is a change too."""
    if row is None:
        return None
    return deepcopy(
        [getattr(row, column.attname) for column in row._meta.fields if column.editable]
    )


def _selections_of(route: Route | None) -> list[tuple[Any, ...]]:
    return list(route.selections.values_list(*_SELECTION_COLUMNS)) if route else []
