"""Tables as plain JSON values, the same on SQLite and PostgreSQL. Secrets stay encrypted."""

from collections.abc import Iterator
from datetime import date
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import TextField
from django.db.models.functions import Cast
from pgvector.django import VectorField

from registry.models.fields import CodedField

ROWS_AT_ONCE = 500


def stored_models(apps: Any) -> dict[str, Any]:
    """By table, with those that hold many-to-many relations."""
    models = apps.get_models(include_auto_created=True)
    return {model._meta.db_table: model for model in models if not model._meta.proxy}


def _is_kept_as_text(field: Any) -> bool:
    return isinstance(field, CodedField | VectorField)


def rows_of(model: Any) -> Iterator[list[Any]]:
    fields = model._meta.concrete_fields
    columns = [Cast(f.name, TextField()) if _is_kept_as_text(f) else f.attname for f in fields]
    for row in model._base_manager.order_by().values_list(*columns).iterator(ROWS_AT_ONCE):
        yield [str(value) if isinstance(value, date | UUID) else value for value in row]


def insert(model: Any, columns: list[str], rows: list[list[Any]]) -> None:
    """Not through the ORM, which would stamp new times and encrypt again."""
    by_column = {field.column: field for field in model._meta.concrete_fields}
    fields, quote = [by_column[column] for column in columns], connection.ops.quote_name

    def prepared(field: Any, value: Any) -> Any:
        if value is None or _is_kept_as_text(field):
            return value
        return field.get_db_prep_save(field.to_python(value), connection)

    names, slots = ", ".join(map(quote, columns)), ", ".join(["%s"] * len(columns))
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {quote(model._meta.db_table)} ({names}) VALUES ({slots})",
            [list(map(prepared, fields, row)) for row in rows],
        )


def last_id(model: Any) -> int | None:
    """Even of a deleted row. Records name keys, users and teams by ID, so none may come again."""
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
        found: int | None = (cursor.fetchone() or [None])[0]
    return found


def set_last_id(model: Any, number: int) -> None:
    table = model._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [table, number])
        else:
            arguments = [table, model._meta.pk.column, number]
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, %s), %s)", arguments)
