"""Deleting old rows, so that no table grows without end and no other writer waits for long."""

from typing import Any

from django.db import connection
from django.db.models import QuerySet

from registry.lib.lifecycle import stopping

# One step is one transaction. It holds SQLite's only write lock, and must fit in its log.
STEP_ROWS = 500
# A writer that waits for SQLite tries again every 0.1 s, so it cannot miss a longer pause.
PAUSE_SECONDS = 0.12
# A pause after each step would make clean-up slower than a busy gateway's records arrive.
STEPS_BETWEEN_PAUSES = 4


def delete_in_steps(rows: QuerySet[Any]) -> None:
    """Delete any number of rows, a few at a time. Call this outside a transaction.

    It returns early if the process is stopping. The next clean-up deletes the rest.
    """
    steps = 0
    while ids := list(rows.order_by().values_list("pk", flat=True)[:STEP_ROWS]):
        rows.filter(pk__in=ids).delete()
        steps += 1
        if len(ids) < STEP_ROWS or stopping.is_set():
            return
        if steps % STEPS_BETWEEN_PAUSES == 0:
            _leave_room()


def _leave_room() -> None:
    if connection.vendor == "sqlite":
        # The log can start over only if it is fully copied at a moment when nobody writes.
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")
        stopping.wait(PAUSE_SECONDS)


def delete_all_but_newest(rows: QuerySet[Any], kept: int) -> None:
    newest_to_delete = rows.order_by("-pk").values_list("pk", flat=True)[kept:].first()
    if newest_to_delete is not None:
        rows.filter(pk__lte=newest_to_delete).only("pk").delete()
