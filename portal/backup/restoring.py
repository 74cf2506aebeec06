"""Restoring a backup into a new database, of either kind."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from portal.backup import tables
from portal.backup.file_format import END_MARK, FORMAT, VERSION, is_row, require_known_migrations
from registry.lib.environment import StartError
from registry.lib.jsontext import JsonObject
from registry.secrets.encryption import decrypt

_GZIP_MAGIC = b"\x1f\x8b"


def restore(path: Path) -> int:
    """Build the schema that the backup had, fill it, and return the number of rows.

    The caller then applies the later migrations.
    """
    try:
        return _restore(path)
    except (KeyError, TypeError, ValueError, ValidationError) as error:
        raise StartError(f"Nothing was restored: {path} was edited or damaged ({error}).") from None


def _restore(path: Path) -> int:
    head = _check_file(path)
    migrations = [(app, name) for app, name in head["migrations"]]
    executor = MigrationExecutor(connection)
    require_known_migrations(executor, migrations, str(path))
    has_later_migrations = bool(set(executor.loader.applied_migrations) - set(migrations))
    if _is_database_in_use() or has_later_migrations:
        raise StartError(
            "The database is in use. Restore into a new one, or a new PORTAL_DATA_DIR."
        )
    newest_by_app = dict(sorted(migrations))
    executor.migrate(list(newest_by_app.items()))
    models = tables.models_by_table(executor, migrations)
    try:
        with transaction.atomic():
            connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), list(models)))
            lines_after_head = islice(_read_lines(path), 1, None)
            return _fill_tables(models, lines_after_head)
    except DatabaseError as error:
        raise StartError(f"Nothing was restored: {str(error).splitlines()[0]}") from None


def _read_lines(path: Path) -> Iterator[Any]:
    """Yield the JSON value of each line. The file may have been unpacked on its way."""
    try:
        with path.open("rb") as raw, gzip.open(raw) as unpacked:
            lines = unpacked if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            yield from (json.loads(line) for line in lines if line.strip())
    except (gzip.BadGzipFile, EOFError, ValueError, zlib.error):
        raise StartError(f"{path} is damaged, or is not a backup.") from None
    except OSError as error:
        raise StartError(f"Cannot read {path}: {error.strerror}.") from None


def _check_file(path: Path) -> JsonObject:
    """Read the whole file, so that a damaged one changes nothing. Returns its head."""
    lines = _read_lines(path)
    head = next(lines, None)
    if not isinstance(head, dict) or head.get("format") != FORMAT:
        raise StartError(f"{path} is not a backup. For an export, use toolwharf import.")
    if head.get("version") != VERSION:
        raise StartError(f"{path} is damaged, or from a newer Toolwharf. Upgrade first.")
    last_line = None
    for line in lines:
        last_line = line
    if last_line != END_MARK:
        raise StartError(f"{path} is cut short. Copy it again, or use another backup.")
    # This raises UnreadableSecret if the backup was made with another secret key.
    decrypt(head["keyCheck"])
    return head


def _is_database_in_use() -> bool:
    existing = set(connection.introspection.table_names())
    with connection.cursor() as cursor:
        for table in existing & {"auth_user", "registry_bundle", "registry_appkey"}:
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                return True
    return False


def _fill_tables(models: dict[str, Any], lines: Iterable[Any]) -> int:
    """Insert each row into the table whose head came last before it. Returns their number."""
    row_count = 0
    head: JsonObject = {}
    for are_rows, group in groupby(lines, is_row):
        if are_rows:
            while batch := list(islice(group, tables.BATCH_SIZE)):
                tables.insert(models[head["table"]], head["columns"], batch)
                row_count += len(batch)
        else:
            for head in group:
                if head.get("lastId"):
                    tables.set_last_id(models[head["table"]], head["lastId"])
    return row_count
