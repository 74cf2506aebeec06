"""Encrypting every stored secret anew, so that the old secret keys can be dropped."""

from django.apps import apps
from django.db import connection

from registry.models.fields import EncryptedJsonField, EncryptedTextField
from registry.secrets.encryption import decrypt, encrypt


def reencrypt() -> int:
    """Encrypt every secret with the current key, and return their number.

    It is safe beside running portals, and can be run again.
    """
    count = 0
    quote = connection.ops.quote_name
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            if isinstance(field, EncryptedTextField | EncryptedJsonField):
                count += _reencrypt_column(
                    table=quote(model._meta.db_table),
                    primary_key=quote(str(model._meta.pk.column)),
                    column=quote(str(field.column)),
                )
    return count


def _reencrypt_column(table: str, primary_key: str, column: str) -> int:
    count = 0
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {primary_key} FROM {table} WHERE {column} <> ''")
        for (row_id,) in cursor.fetchall():
            cursor.execute(f"SELECT {column} FROM {table} WHERE {primary_key} = %s", [row_id])
            for (stored,) in cursor.fetchall():
                # What a portal has written meanwhile is under the new key already.
                cursor.execute(
                    f"UPDATE {table} SET {column} = %s WHERE {primary_key} = %s AND {column} = %s",
                    [encrypt(decrypt(stored)), row_id, stored],
                )
                count += cursor.rowcount
    return count
