"""Storing when each key made its last call."""

import json
from collections.abc import Mapping

from django.db import connection

# One statement sets all keys, from one JSON parameter. It never sets a time back, since another
# replica may have stored a later one.
_STATEMENTS = {
    "sqlite": """
        UPDATE registry_appkey SET last_used_at = used.value
        FROM json_each(%s) AS used
        WHERE registry_appkey.id = CAST(used.key AS INTEGER)
            AND (last_used_at IS NULL OR last_used_at < used.value)
    """,
    # A locked key is being revoked, edited or set by another replica. Waiting could deadlock.
    "postgresql": """
        WITH unlocked AS (
            SELECT id, used.value::timestamptz AS used_at
            FROM registry_appkey JOIN jsonb_each_text(%s::jsonb) AS used ON id = used.key::bigint
            FOR NO KEY UPDATE OF registry_appkey SKIP LOCKED
        )
        UPDATE registry_appkey SET last_used_at = greatest(last_used_at, used_at)
        FROM unlocked WHERE registry_appkey.id = unlocked.id
    """,
}


def store_key_use(last_calls: Mapping[str, str]) -> None:
    """Take the time of each caller's last call by the caller's ID, and store those of keys."""
    by_key_id = {
        caller_id.removeprefix("key:"): time
        for caller_id, time in last_calls.items()
        if caller_id.startswith("key:")
    }
    if by_key_id:
        with connection.cursor() as cursor:
            cursor.execute(_STATEMENTS[connection.vendor], [json.dumps(by_key_id)])
