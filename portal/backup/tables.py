"""Reading and writing tables as plain JSON values, the same on SQLite and PostgreSQL.

Secrets stay encrypted.
"""

from collections.abc import Iterator
from datetime import date
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import TextField
from django.db.models.functions import Cast
from pgvector.django import VectorField

from portal.backup.file_format import Migration
from registry.models.fields import CodedField

BATCH_SIZE = 500


def models_by_table(executor: MigrationExecutor, migrations: list[Migration]) -> dict[str, Any]:
    """Return the models as these migrations define them, with those of many-to-many relations."""
    apps = executor.loader.project_state(migrations).apps
    models = apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in models if not model._meta.proxy}


def _is_kept_as_text(field: Any) -> bool:
    return isinstance(field, CodedField | VectorField)


def rows_of(model: Any) -> Iterator[list[Any]]:
    columns = [
        Cast(field.name, TextField()) if _is_kept_as_text(field) else field.attname
        for field in model._meta.concrete_fields
    ]
    for row in model._base_manager.order_by().values_list(*columns).iterator(BATCH_SIZE):
        yield [str(value) if isinstance(value, date | UUID) else value for value in row]


def insert(model: Any, columns: list[str], rows: list[list[Any]]) -> None:
    """Insert rows by SQL. The ORM would stamp new times and encrypt again."""
    by_column = {field.column: field for field in model._meta.concrete_fields}
    fields = [by_column[column] for column in columns]

    def to_database(field: Any, value: Any) -> Any:
        if value is None or _is_kept_as_text(field):
            return value
        return field.get_db_prep_save(field.to_python(value), connection)

    quote = connection.ops.quote_name
    names = ", ".join(map(quote, columns))
    slots = ", ".join(["%s"] * len(columns))
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES ({slots})",
            [list(map(to_database, fields, row)) for row in rows],
        )


def last_id(model: Any) -> int | None:
    """Find the highest ID that the table has given out, even to a row that is deleted.

    Records name keys, users and teams by ID, so no ID may be given out twice.
    """
    if not model._meta.auto_field:
        return None
    table = model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("SELECT seq FROM sqlite_sequence WHERE name = %s", [table])
        else:
            sequence = "pg_get_serial_sequence(%s, %s)::regclass"
            cursor.execute(
                f"SELECT pg_sequence_last_value({sequence})", [table, model._meta.pk.column]
            )
        row = cursor.fetchone()
    return row[0] if row else None


def set_last_id(model: Any, number: int) -> None:
    table = model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, number])
        else:
            arguments = [table, model._meta.pk.column, number]
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", arguments)
