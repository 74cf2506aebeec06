"""The log of changed rows, from which each process keeps its directory up to date.

Writers only append to it, in the transaction of their change, so they do not wait for each other.
"""

from datetime import timedelta
from typing import Any, NamedTuple

from django.db import connection, models, transaction
from django.db.models import Func, Max
from django.dispatch import Signal
from django.utils import timezone

configuration_changed = Signal()

# A process that has not read the log for half this long reloads everything.
CHANGES_KEPT = timedelta(hours=2)

# The upper bound is for a database that was copied from a server with higher numbers.
# The last line is for a transaction that loads its own changes, as a plan does.
_IS_LATER_TRANSACTION = """
    transaction_number >= %s AND transaction_number < txid_snapshot_xmax(txid_current_snapshot())
    OR transaction_number = ANY(%s::bigint[])
    OR transaction_number = txid_current_if_assigned()
"""


class LogPosition(NamedTuple):
    """How far a process has read the log.

    SQLite has one writer at a time, so its entries are numbered by their IDs. On PostgreSQL a
    lower ID may be committed later, so entries go by the number of their transaction.
    """

    next_number: int
    # Transactions with a lower number that had not ended yet.
    open_numbers: tuple[int, ...] = ()


class ChangeLog(models.QuerySet["DirectoryChange"]):
    def append(self, kind: str, row_id: int = 0) -> None:
        """Add an entry, which each process finds at its next poll."""
        number = Func(function="txid_current") if connection.vendor == "postgresql" else 0
        self.create(kind=kind, row_id=row_id, transaction_number=number)

    def note(self, kind: str, row_id: int = 0) -> None:
        """Add an entry, and let this process read it as soon as the transaction commits."""
        self.append(kind, row_id)
        transaction.on_commit(lambda: configuration_changed.send(DirectoryChange), robust=True)

    def position(self) -> LogPosition:
        """The position after every entry that the current transaction can see."""
        if connection.vendor != "postgresql":
            return LogPosition(self.aggregate(last=Max("pk", default=0))["last"] + 1)
        with connection.cursor() as cursor:
            cursor.execute("SELECT txid_current_snapshot()::text")
            _, next_number, open_numbers = cursor.fetchone()[0].split(":")
        return LogPosition(int(next_number), tuple(int(n) for n in open_numbers.split(",") if n))

    def after(self, position: LogPosition) -> list[tuple[str, int]]:
        """The kinds and IDs of the rows that have changed since then.

        This is plain SQL, since every process asks twice a second, and at each request to Django.
        """
        query = f"SELECT DISTINCT kind, row_id FROM {DirectoryChange._meta.db_table} WHERE "
        with connection.cursor() as cursor:
            if connection.vendor == "postgresql":
                parameters: list[Any] = [position.next_number, list(position.open_numbers)]
                cursor.execute(query + _IS_LATER_TRANSACTION, parameters)
            else:
                cursor.execute(query + "id >= %s", [position.next_number])
            return list(cursor.fetchall())

    def expired(self) -> "ChangeLog":
        return self.filter(created_at__lt=timezone.now() - CHANGES_KEPT)


class DirectoryChange(models.Model):
    """Says that a row was added, edited or deleted. The reader looks the row up to learn which."""

    class Kind(models.TextChoices):
        EVERYTHING = "everything"
        BUNDLE = "bundle"
        ROUTE = "route"
        POLICY = "policy"
        TEAM = "team"
        # A user's roles and tokens count as part of the user.
        USER = "user"
        KEY = "key"
        # What processes cache beside the directory: accounts at upstreams, and learned queries.
        CACHES = "caches"

    kind = models.CharField(max_length=20)
    row_id = models.BigIntegerField()
    transaction_number = models.BigIntegerField(db_index=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = ChangeLog.as_manager()

    def __str__(self) -> str:
        return f"{self.kind} {self.row_id}"
