"""Writing roll-ups: the totals of calls by minute, hour and day, which charts read.

A call is first counted in one *fresh* row, in the transaction that stores its record. `fold()`
later adds the fresh rows to each level and unit, so many calls share the cost of that. Readers add
the fresh rows to those of a level, and so their totals are exact at any moment.

The database does all the adding, so replicas cannot undo each other's. A migration calls
`rebuild()`, which is why this module names its tables and imports no model.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection, transaction
from django.utils import timezone

# An entry of a PostgreSQL index holds about 2,700 bytes, and a character takes up to 4.
NAME_CHARACTERS = 300
# How many fresh rows one transaction folds.
FOLD_ROWS = 2000
# The outcomes that count as errors.
ERROR_OUTCOMES = ("tool_error", "error", "failed", "timeout")

_EPOCH = datetime.fromtimestamp(0, UTC)


class Unit(NamedTuple):
    """A length of time by which calls are totalled."""

    name: str
    length: timedelta
    # How many are read, counting the present one. Older rows are deleted.
    kept: int
    # The end of a time that is rounded down to this unit, as Django writes it on SQLite.
    zeros: str

    def start_of(self, time: datetime) -> datetime:
        return time - (time - _EPOCH) % self.length

    def starts(self) -> list[datetime]:
        """When each of the units that are read begins, the oldest first."""
        present = self.start_of(timezone.now())
        return [present - age * self.length for age in reversed(range(self.kept))]


MINUTE = Unit("minute", timedelta(minutes=1), 60, ":00")
HOUR = Unit("hour", timedelta(hours=1), 24, ":00:00")
DAY = Unit("day", timedelta(days=1), 30, " 00:00:00")
UNITS = (MINUTE, HOUR, DAY)

# The columns that tell rows apart, each with its value in a level that does not use it.
_BLANKS = {
    "bundle_id": "''",
    "caller_id": "''",
    "name": "''",
    "method": "''",
    "caller_name": "''",
    "user_id": "0",
    "team_id": "0",
}
_COLUMNS_OF_LEVEL = {
    "fresh": tuple(_BLANKS),
    "caller": tuple(_BLANKS),
    "tool": ("bundle_id", "name", "method"),
    "bundle": ("bundle_id",),
}
FOLDED_LEVELS = ("caller", "tool", "bundle")

# Records in the shape of roll-ups. A bundle ID with a colon is a connection of the Test Bench.
# An unknown name is left out, since a caller could make up any number of them. So is run_code,
# which has no bundle. The calls that its script makes are counted instead.
_RECORDS = f"""
    SELECT started_at AS start, bundle_id, substr(name, 1, {NAME_CHARACTERS}) AS name, method,
        caller_id, caller_name, coalesce(user_id, 0) AS user_id, coalesce(team_id, 0) AS team_id,
        1 AS calls,
        CASE WHEN outcome IN {ERROR_OUTCOMES} THEN 1 ELSE 0 END AS errors,
        duration_ms, started_at AS last_call_at
    FROM gateway_call WHERE bundle_id NOT LIKE '%%:%%' AND bundle_id <> '' AND outcome <> 'unknown'
"""


def count_calls(call_ids: Sequence[str], *, sign: int = 1) -> None:
    """Count stored calls, by their IDs in hex. A sign of -1 takes them out again.

    Call this in the transaction that stores them.
    """
    source = f"{_RECORDS} AND {_id_is_listed('uuid')}"
    _add("fresh", MINUTE, source, [json.dumps(call_ids)], sign)


@contextmanager
def recounting(call_ids: Sequence[str]) -> Iterator[None]:
    """Enter this, in a transaction, to change calls that are counted already."""
    count_calls(call_ids, sign=-1)
    yield
    count_calls(call_ids)


def fold() -> None:
    """Move the fresh rows into the other levels, in short transactions."""
    while _fold_some() == FOLD_ROWS:
        pass


@transaction.atomic
def rebuild() -> None:
    """Replace all roll-ups by those of the stored records. No portal may be recording meanwhile."""
    _execute("DELETE FROM gateway_callrollup", [])
    for unit in UNITS:
        since = _oldest_start(unit)
        _add("caller", unit, f"{_RECORDS} AND started_at >= %s", [since])
        # Each level has fewer rows to read than the records have.
        finer = "SELECT * FROM gateway_callrollup WHERE level = %s AND unit = %s"
        _add("tool", unit, finer, ["caller", unit.name])
        _add("bundle", unit, finer, ["tool", unit.name])


@transaction.atomic
def _fold_some() -> int:
    # Rows that another replica is writing or folding are left for the next time.
    lock = "FOR UPDATE SKIP LOCKED" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:
        fresh = "SELECT id FROM gateway_callrollup WHERE level = 'fresh'"
        cursor.execute(f"{fresh} LIMIT {FOLD_ROWS} {lock}")
        ids = [row_id for (row_id,) in cursor.fetchall()]
    if ids:
        chosen = f"FROM gateway_callrollup WHERE {_id_is_listed('bigint')}"
        listed_ids = json.dumps(ids)
        for level in FOLDED_LEVELS:
            for unit in UNITS:
                source = f"SELECT * {chosen} AND start >= %s"
                _add(level, unit, source, [listed_ids, _oldest_start(unit)])
        _execute(f"DELETE {chosen}", [listed_ids])
    return len(ids)


def _add(level: str, unit: Unit, source: str, parameters: list[Any], sign: int = 1) -> None:
    """Total the rows that the SQL in `source` selects, and add them to one level and unit."""
    used = _COLUMNS_OF_LEVEL[level]
    values = [column if column in used else blank for column, blank in _BLANKS.items()]
    start = _start_in_sql(unit)
    groups = ", ".join([start, *used])
    key = ", ".join(["level", "unit", "start", *_BLANKS])
    later = "greatest" if connection.vendor == "postgresql" else "max"
    # ORDER BY makes all replicas lock rows in one order, so that they cannot deadlock.
    statement = f"""
        WITH source AS ({source})
        INSERT INTO gateway_callrollup AS stored ({key}, calls, errors, duration_ms, last_call_at)
        SELECT '{level}', '{unit.name}', {start}, {", ".join(values)},
            {sign} * sum(calls), {sign} * sum(errors), {sign} * sum(duration_ms), max(last_call_at)
        FROM source GROUP BY {groups} ORDER BY {groups}
        ON CONFLICT ({key}) DO UPDATE SET
            calls = stored.calls + excluded.calls,
            errors = stored.errors + excluded.errors,
            duration_ms = stored.duration_ms + excluded.duration_ms,
            last_call_at = {later}(stored.last_call_at, excluded.last_call_at)
    """
    _execute(statement, parameters)


def _start_in_sql(unit: Unit) -> str:
    """The SQL that rounds `start` down. Django's Trunc would call Python for each row on SQLite."""
    if connection.vendor == "postgresql":
        return f"date_trunc('{unit.name}', start)"
    kept = len("YYYY-MM-DD hh:mm:ss") - len(unit.zeros)
    return f"substr(start, 1, {kept}) || '{unit.zeros}'"


def _id_is_listed(postgresql_type: str) -> str:
    """The condition that a row's ID is in a JSON array, which is one parameter at any length."""
    if connection.vendor == "postgresql":
        ids = f"SELECT jsonb_array_elements_text(%s::jsonb)::{postgresql_type}"
        return f"id = ANY(ARRAY({ids}))"
    return "id IN (SELECT value FROM json_each(%s))"


def _oldest_start(unit: Unit) -> Any:
    return connection.ops.adapt_datetimefield_value(unit.starts()[0])


def _execute(statement: str, parameters: list[Any]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters)
