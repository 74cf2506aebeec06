"""Writing a backup, also while portals are running on the database."""

import gzip
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from portal.backup import tables
from portal.backup.file_format import END_MARK, FORMAT, VERSION, is_row, require_known_migrations
from registry.lib.environment import StartError
from registry.lib.read_transactions import read_transaction
from registry.secrets.encryption import encrypt

_TABLES_WITHOUT_ROWS = (
    # Which replica serves a caller. A restored copy must not forward to the original's replicas.
    "gateway_home",
    # Only running processes read it.
    "registry_directorychange",
    # It is large, and expires within an hour.
    "gateway_keptresult",
)


def back_up(path: Path) -> int:
    """Write a backup, and return the number of its rows.

    The file appears only once it is whole, and only its owner can read it.
    """
    row_count = 0
    try:
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
            tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft,
            read_transaction(),
        ):
            with gzip.open(draft, "wt", compresslevel=4) as file:
                for line in _lines():
                    file.write(json.dumps(line) + "\n")
                    if is_row(line):
                        row_count += 1
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, path)
    except OSError as error:
        raise StartError(f"Cannot write {path}: {error.strerror}.") from None
    return row_count


def _lines() -> Iterator[Any]:
    """Yield the backup's lines. The database need not have had all of this release's migrations."""
    executor = MigrationExecutor(connection)
    applied = sorted(executor.loader.applied_migrations)
    if not applied:
        raise StartError("The database is empty. Check PORTAL_DATA_DIR or DATABASE_URL.")
    require_known_migrations(executor, applied, "The database")
    yield {"format": FORMAT, "version": VERSION, "migrations": applied, "keyCheck": encrypt(FORMAT)}
    for table, model in tables.models_by_table(executor, applied).items():
        columns = [field.column for field in model._meta.concrete_fields]
        yield {"table": table, "columns": columns, "lastId": tables.last_id(model)}
        if table not in _TABLES_WITHOUT_ROWS:
            yield from tables.rows_of(model)
    yield END_MARK
