"""Which rows a load of the directory has to read again."""

from collections import defaultdict
from typing import Any, Self, TypeVar

from django.db.models import QuerySet

from registry.models import DirectoryChange
from registry.models.change_log import LogPosition

Rows = TypeVar("Rows", bound=QuerySet[Any, Any])
# The IDs of some rows. None stands for all of them.
RowIds = set[int] | None

# Beyond this many rows, reading a whole table is as quick as naming them.
MAX_NAMED_ROWS = 2000


class Changes:
    """The IDs of the changed rows of each kind, or else that everything may have changed."""

    def __init__(self, *, is_everything: bool = False) -> None:
        self.is_everything = is_everything
        self._ids: dict[str, set[int]] = defaultdict(set)

    @classmethod
    def after(cls, position: LogPosition | None) -> Self:
        if position is None:
            return cls(is_everything=True)
        changes = cls()
        for kind, row_id in DirectoryChange.objects.after(position):
            changes.add(kind, {row_id})
        return changes

    def add(self, kind: str, row_ids: set[int]) -> None:
        self._ids[kind] |= row_ids
        if kind == DirectoryChange.Kind.EVERYTHING or len(self._ids[kind]) > MAX_NAMED_ROWS:
            self.is_everything = True

    def has(self, *kinds: str) -> bool:
        return self.is_everything or any(self._ids[kind] for kind in kinds)

    def of(self, kind: str) -> RowIds:
        return None if self.is_everything else self._ids[kind]


def among(rows: Rows, row_ids: RowIds, column: str = "pk") -> Rows:
    """Select the rows with these IDs. For an empty set, Django makes no query."""
    return rows if row_ids is None else rows.filter(**{f"{column}__in": row_ids})
