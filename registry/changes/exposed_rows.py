"""Bringing a bundle's rows of tools or prompts into line with a snapshot, and naming new ones."""

from collections.abc import Iterator
from typing import TypeVar

from django.utils import timezone

from registry.catalog import names
from registry.lib.jsontext import JsonObject, canonical
from registry.models import Bundle, Prompt, Tool

T = TypeVar("T")

# Well below the number of variables that SQLite takes in one statement.
BATCH_SIZE = 500


def batches(items: list[T]) -> Iterator[list[T]]:
    for start in range(0, len(items), BATCH_SIZE):
        yield items[start : start + BATCH_SIZE]


class RowUpdate:
    """Making one compares the definitions, and needs no lock. Writing it does.

    It stays valid until the bundle is edited, or publishes something else.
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
        self._changed: list[Tool | Prompt] = []
        for definition in listed:
            old = stored.pop(definition["name"], None)
            is_same = old is not None and canonical(old.definition) == canonical(definition)
            if old is None or old.prefix != prefix or not is_same:
                row = model(bundle_id=bundle.pk, name=definition["name"], prefix=prefix)
                row.define(definition)
                self._changed.append(row)
        self._unlisted_ids = [row.pk for row in stored.values()]

    def write(self) -> None:
        """Create, update and retire rows. A retired row keeps its exposed name for its return."""
        self._give_up_stale_names()
        if self._changed:
            self._name_changed_rows()
            self._model.objects.bulk_create(
                self._changed,  # type: ignore[arg-type]
                batch_size=BATCH_SIZE,
                update_conflicts=True,
                unique_fields=["bundle", "name"],
                update_fields=self._model.defined_fields,
            )
        for batch in batches(self._unlisted_ids):
            self._model.objects.filter(pk__in=batch).update(retired_at=timezone.now())

    def _give_up_stale_names(self) -> None:
        """Free the names that were made with another prefix."""
        prefix = self._bundle.tool_name_prefix
        stale = self._rows.exclude(prefix=prefix)
        if stale.exists():
            stale.exclude(retired_at=None).delete()
            stale.update(exposed_name=None, prefix=prefix)

    def _name_changed_rows(self) -> None:
        exposed_names = dict(self._rows.values_list("name", "exposed_name"))
        unnamed = [row.name for row in self._changed if not exposed_names.get(row.name)]
        exposed_names |= self._assign_names(unnamed)
        for row in self._changed:
            row.exposed_name = exposed_names[row.name]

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
