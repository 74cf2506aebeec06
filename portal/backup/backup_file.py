"""A backup: gzipped lines of JSON. A head, each table's head and rows, and an end."""

import gzip
import json
import os
import tempfile
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.color import no_style
from django.db import DatabaseError, connection, transaction
from django.db.migrations.executor import MigrationExecutor

from portal.backup import tables
from registry.lib.environment import StartError
from registry.lib.jsontext import JsonObject
from registry.secrets.encryption import decrypt, encrypt

FORMAT = "toolwharf-backup"
VERSION = 1
# A restored copy must not hand requests over to the original's replicas.
_OF_RUNNING_REPLICAS = ("gateway_home",)


@contextmanager
def _one_moment() -> Iterator[None]:
    """A view that others' writes neither change nor wait for."""
    connection.ensure_connection()
    if connection.vendor == "sqlite":
        connection.transaction_mode = "DEFERRED"  # type: ignore[attr-defined]
    with transaction.atomic(), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield


def _state_at(executor: MigrationExecutor, applied: list[Any]) -> Any:
    return executor.loader.project_state(applied).apps


def _lines() -> Iterator[Any]:
    """By the migrations that the database has had, which need not be all of this version's."""
    executor = MigrationExecutor(connection)
    applied = sorted(executor.loader.applied_migrations)
    if not applied:
        raise StartError("The database is empty. Check PORTAL_DATA_DIR or DATABASE_URL.")
    _check_known(executor, applied, "The database")
    yield {"format": FORMAT, "version": VERSION, "migrations": applied, "keyCheck": encrypt(FORMAT)}
    for table, model in tables.stored_models(_state_at(executor, applied)).items():
        columns = [field.column for field in model._meta.concrete_fields]
        yield {"table": table, "columns": columns, "lastId": tables.last_id(model)}
        if table not in _OF_RUNNING_REPLICAS:
            yield from tables.rows_of(model)
    yield {"end": True}


def back_up(path: Path) -> int:
    """The number of rows. The file appears only once it is whole, and only its owner reads it."""
    rows = 0
    try:
        with (
            tempfile.TemporaryDirectory(dir=path.parent) as folder,
            tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft,
            _one_moment(),
        ):
            with gzip.open(draft, "wt", compresslevel=4) as file:
                for line in _lines():
                    file.write(json.dumps(line) + "\n")
                    rows += isinstance(line, list)
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, path)
    except OSError as error:
        raise StartError(f"Cannot write {path}: {error.strerror}.") from None
    return rows


def _read(path: Path) -> Iterator[Any]:
    """Also a file that has been unpacked on its way."""
    try:
        with path.open("rb") as raw, gzip.open(raw) as unpacked:
            lines = unpacked if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            yield from (json.loads(line) for line in lines if line.strip())
    except (gzip.BadGzipFile, EOFError, ValueError, zlib.error):
        raise StartError(f"{path} is damaged, or is not a backup.") from None
    except OSError as error:
        raise StartError(f"Cannot read {path}: {error.strerror}.") from None


def _checked_head(path: Path) -> JsonObject:
    """It reads the whole file first, so that a damaged one changes nothing."""
    lines = _read(path)
    head = next(lines, None)
    if not isinstance(head, dict) or head.get("format") != FORMAT:
        raise StartError(f"{path} is not a backup. For an export, use toolwharf import.")
    if head.get("version") != VERSION:
        raise StartError(f"{path} is damaged, or from a newer Toolwharf. Upgrade first.")
    if list(deque(lines, maxlen=1)) != [{"end": True}]:
        raise StartError(f"{path} is cut short.")
    decrypt(head["keyCheck"])
    return head


def _check_known(executor: MigrationExecutor, migrations: list[Any], whose: str) -> None:
    if unknown := [each for each in migrations if each not in executor.loader.graph.nodes]:
        raise StartError(
            f"{whose} is from a newer Toolwharf ({'.'.join(unknown[0])}). Upgrade first."
        )


def _is_in_use() -> bool:
    present = connection.introspection.table_names()
    with connection.cursor() as cursor:
        for table in {"auth_user", "registry_bundle", "registry_appkey"} & set(present):
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                return True
    return False


def restore(path: Path) -> int:
    """Into the schema that the backup had. The usual migrations then bring it up to date."""
    try:
        return _restore(path)
    except (KeyError, TypeError, ValueError, ValidationError) as error:
        raise StartError(f"Nothing was restored: {path} was edited or damaged ({error}).") from None


def _restore(path: Path) -> int:
    wanted = [(app, name) for app, name in _checked_head(path)["migrations"]]
    executor = MigrationExecutor(connection)
    _check_known(executor, wanted, str(path))
    if _is_in_use() or not set(executor.loader.applied_migrations) <= set(wanted):
        raise StartError(
            "The database is in use. Restore into a new one, or a new PORTAL_DATA_DIR."
        )
    newest = dict(sorted(wanted))
    executor.migrate(list(newest.items()))
    models, rows = tables.stored_models(_state_at(executor, wanted)), 0
    try:
        with transaction.atomic():
            connection.ops.execute_sql_flush(connection.ops.sql_flush(no_style(), list(models)))
            for is_row, lines in groupby(islice(_read(path), 1, None), _is_row):
                if not is_row:
                    head = _take_heads(models, lines)
                while is_row and (batch := list(islice(lines, tables.ROWS_AT_ONCE))):
                    tables.insert(models[head["table"]], head["columns"], batch)
                    rows += len(batch)
    except DatabaseError as error:
        raise StartError(f"Nothing was restored: {str(error).splitlines()[0]}") from None
    return rows


def _is_row(line: Any) -> bool:
    return isinstance(line, list)


def _take_heads(models: dict[str, Any], heads: Iterator[JsonObject]) -> JsonObject:
    """Returns the last, to which the rows that follow belong."""
    for head in heads:
        if head.get("lastId"):
            tables.set_last_id(models[head["table"]], head["lastId"])
    return head
