"""What applying and exporting need to know of each kind of object."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from django.db.models import QuerySet

from registry.catalog.names import is_legal
from registry.events.audit_trail import Author
from registry.lib.jsontext import JsonObject
from registry.models import Bundle
from registry.transfer.differences import Difference
from registry.transfer.exporting import ListWriter


@dataclass
class FileContext:
    """What the entries of one file share while they are written."""

    author: Author
    list_names: frozenset[str]
    # By ID, for the routes to select from. It is read once the file's bundles are written.
    bundles: dict[str, Bundle] | None = None


@dataclass
class Written:
    row: Any
    # None if the entry has changed nothing.
    differences: list[Difference] | None
    # By the member that each is about.
    warnings: list[tuple[str, str]] = field(default_factory=list)


class Kind(ABC):
    name: ClassVar[str]
    list_name: ClassVar[str]
    model: ClassVar[Any]
    # The member that identifies an entry, and the column that holds it.
    name_member: ClassVar[str] = "name"
    name_column: ClassVar[str] = "name"

    def rows(self) -> QuerySet[Any]:
        rows: QuerySet[Any] = self.model.objects.all()
        return rows

    def stored(self) -> dict[Hashable, Any]:
        """The stored rows, by the keys that keys_of() gives their entries."""
        return {getattr(row, self.name_column): row for row in self.rows()}

    def keys_of(self, entries: Sequence[JsonObject]) -> list[Hashable]:
        return [members[self.name_member] for members in entries]

    def faults_together(self, entries: Sequence[JsonObject]) -> Iterator[tuple[int, str, str]]:
        """Find the entries that contradict earlier ones: each one's place, member and fault."""
        return iter(())

    def reserve(self, name: str) -> None:
        """Create an empty row with this name if there is none, so that entries can refer to it."""
        if is_legal(name):
            self.model.objects.get_or_create(**{self.name_column: name})

    @abstractmethod
    def write(self, stored: Any, members: JsonObject, context: FileContext) -> Written:
        """Make the row what the entry says, by the API's rules. Raises their ValidationErrors."""

    def audit(self, written: Written, author: Author, *, is_new: bool) -> None:
        if is_new:
            author.added(written.row)
        else:
            names = dict.fromkeys(each.path.partition(".")[0] for each in written.differences or ())
            author.changed(written.row, f"Set {', '.join(names) or 'the order of its entries'}")

    @abstractmethod
    def read_for_export(self) -> ListWriter: ...
