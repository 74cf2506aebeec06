"""Bringing a bundle's rows of tools or prompts into line with a snapshot, and naming new ones."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, TypeVar

from django.db import connection
from django.utils import timezone

from registry.catalog import names
from registry.lib.jsontext import JsonObject, canonical
from registry.models import Bundle, Prompt, Tool

T = TypeVar("T")

# Every build of SQLite takes this many variables in one statement, with room for a few more.
MAX_VARIABLES = 900


def batches(items: list[T], size: int = MAX_VARIABLES) -> Iterator[list[T]]:
    for start in range(0, len(items), size):
        yield items[start : start + size]


class RowUpdate:
    """The changes that a snapshot makes to a bundle's rows of tools or of prompts.

    The constructor compares and encodes the definitions, and needs no lock. write() needs the
    portal's lock. An update stays valid until the bundle is edited, or publishes something else.
    """

    def __init__(
        self, model: type[Tool | Prompt], bundle: Bundle, listed: list[JsonObject]
    ) -> None:
        self._model = model
        self._bundle = bundle
        self._rows = model.objects.filter(bundle=bundle).order_by()
        prefix = bundle.tool_name_prefix
        published = self._rows.published().only("name", "prefix", "definition")
        stored = {row.name: row for row in published}
        self._fields = [
            field for field in model._meta.fields if field.name not in ("id", "exposed_name")
        ]
        # The values of those fields, as the database takes them, by the row's name.
        self._changed: dict[str, list[Any]] = {}
        for definition in listed:
            old = stored.pop(definition["name"], None)
            is_same = old is not None and canonical(old.definition) == canonical(definition)
            if old is None or old.prefix != prefix or not is_same:
                row = model(bundle_id=bundle.pk, name=definition["name"], prefix=prefix)
                row.define(definition)
                self._changed[row.name] = [
                    field.get_db_prep_save(field.value_from_object(row), connection)
                    for field in self._fields
                ]
        self._unlisted_ids = [row.pk for row in stored.values()]

    def write(self) -> None:
        """Create, update and retire rows. A retired row keeps its exposed name for its return."""
        self._give_up_stale_names()
        if self._changed:
            exposed_names = self._exposed_names()
            self._upsert([[*values, exposed_names[name]] for name, values in self._changed.items()])
        for batch in batches(self._unlisted_ids):
            self._model.objects.filter(pk__in=batch).update(retired_at=timezone.now())

    def _give_up_stale_names(self) -> None:
        """Free the names that were made with another prefix."""
        prefix = self._bundle.tool_name_prefix
        stale = self._rows.exclude(prefix=prefix)
        if stale.exists():
            stale.exclude(retired_at=None).delete()
            stale.update(exposed_name=None, prefix=prefix)

    def _upsert(self, rows: list[list[Any]]) -> None:
        """Insert or update the rows. bulk_create() would encode them only now, under the lock."""
        quote = connection.ops.quote_name
        columns = [*(str(field.column) for field in self._fields), "exposed_name"]
        insert = f"INSERT INTO {self._model._meta.db_table} ({', '.join(map(quote, columns))})"
        updates = [f"{name} = EXCLUDED.{name}" for name in map(quote, self._model.defined_fields)]
        on_conflict = f"ON CONFLICT (bundle_id, name) DO UPDATE SET {', '.join(updates)}"
        one_row = f"({', '.join(['%s'] * len(columns))})"
        with connection.cursor() as cursor:
            for batch in batches(rows, MAX_VARIABLES // len(columns)):
                sql = f"{insert} VALUES {', '.join([one_row] * len(batch))} {on_conflict}"
                cursor.execute(sql, list(chain.from_iterable(batch)))

    def _exposed_names(self) -> dict[str, str | None]:
        """The exposed name of each row, with new ones for the changed rows that have none."""
        stored = dict(self._rows.values_list("name", "exposed_name"))
        unnamed = [name for name in self._changed if not stored.get(name)]
        return stored | self._assign_names(unnamed)

    def _assign_names(self, unnamed: list[str]) -> dict[str, str]:
        """Ask the database only about the names that are wanted, until none of them is taken."""
        bundle = self._bundle
        taken: set[str] = set()
        while True:
            assigned = names.assign_names(bundle.bundle_id, bundle.tool_name_prefix, unnamed, taken)
            clashes = names_in_use(self._model, list(assigned.values()))
            if not clashes:
                return assigned
            taken |= clashes


def names_in_use(model: type[Tool | Prompt], exposed_names: list[str]) -> set[str]:
    """Find which of these exposed names a row of any bundle has."""
    in_use: set[str] = set()
    for batch in batches(exposed_names):
        rows = model.objects.filter(exposed_name__in=batch).order_by()
        in_use.update(filter(None, rows.values_list("exposed_name", flat=True)))
    return in_use
