"""Encrypting every stored secret anew, so that the old secret keys can be dropped."""

from django.apps import apps
from django.db import connection

from registry.models.fields import EncryptedJsonField, EncryptedTextField
from registry.secrets.encryption import decrypt, encrypt


def reencrypt() -> int:
    """The number of values. It is safe beside running portals, and can be run again."""
    count, quote = 0, connection.ops.quote_name
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if isinstance(field, EncryptedTextField | EncryptedJsonField):
                names = model._meta.db_table, model._meta.pk.column, field.column
                count += _reencrypt_column(*(quote(str(name)) for name in names))
    return count


def _reencrypt_column(table: str, key: str, column: str) -> int:
    count = 0
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {key} FROM {table} WHERE {column} <> ''")
        for (row_id,) in cursor.fetchall():
            cursor.execute(f"SELECT {column} FROM {table} WHERE {key} = %s", [row_id])
            for (stored,) in cursor.fetchall():
                # What a portal has written meanwhile is under the new key already.
                cursor.execute(
                    f"UPDATE {table} SET {column} = %s WHERE {key} = %s AND {column} = %s",
                    [encrypt(decrypt(stored)), row_id, stored],
                )
                count += cursor.rowcount
    return count
