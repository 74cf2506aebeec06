"""Storing past calls, which the database itself generates, and their roll-ups."""

import json
import time

from django.db import connection, transaction
from oauth2_provider.models import RefreshToken

from gateway.records import rollups
from registry.models import AppKey

# A little under the 30 days for which records are kept, so that none expires during a run.
PERIOD_SECONDS = 29 * 86_400
ARGUMENTS = json.dumps({"message": "The user asked for last month's figures.", "limit": 20})
REPLY = json.dumps({"content": [{"type": "text", "text": "One line of the answer. " * 10}]})

# One row for each tool that a caller has used.
CREATE_USES = """
    CREATE TEMPORARY TABLE uses (
        position integer PRIMARY KEY, caller_id text, caller_name text, user_id bigint,
        team_id bigint, route_key text, bundle_id text, name text
    )
"""
# The primes scatter consecutive records over callers, durations and outcomes.
INSERT_CALLS = """
    WITH RECURSIVE numbers (n) AS (
        SELECT CAST(0 AS bigint) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}
    )
    INSERT INTO gateway_call (
        id, started_at, caller_id, caller_name, user_id, team_id, route_key, bundle_id, method,
        name, exposed_name, duration_ms, outcome, arguments, reply, replayable
    )
    SELECT
        {new_id}, {started_at}, caller_id, caller_name, user_id, team_id, route_key, bundle_id,
        'tools/call', name, bundle_id || '__' || name, 5 + n * 613 %% 997,
        CASE
            WHEN n %% 211 = 0 THEN 'timeout'
            WHEN n %% 101 = 0 THEN 'failed'
            WHEN n %% 83 = 0 THEN 'cancelled'
            WHEN n %% 23 = 0 THEN 'tool_error'
            ELSE 'ok'
        END,
        %s, %s, true
    FROM numbers CROSS JOIN uses WHERE position = n * 7919 %% {use_count} ORDER BY n
"""
NEW_ID = {"sqlite": "lower(hex(randomblob(16)))", "postgresql": "gen_random_uuid()"}
TIME = {
    "sqlite": "strftime('%%Y-%%m-%%d %%H:%%M:%%f', {seconds}, 'unixepoch') || '000'",
    "postgresql": "to_timestamp({seconds})",
}


def seed(plan):
    uses = list(uses_of(plan["callers"]))
    count = plan["record_count"]
    seconds = f"{time.time() - PERIOD_SECONDS} + n * {PERIOD_SECONDS / count}"
    insert_calls = INSERT_CALLS.format(
        count=count,
        use_count=len(uses),
        new_id=NEW_ID[connection.vendor],
        started_at=TIME[connection.vendor].format(seconds=seconds),
    )
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("PRAGMA cache_size = -1000000")
        with transaction.atomic():
            cursor.execute(CREATE_USES)
            cursor.executemany(
                "INSERT INTO uses VALUES (%s, %s, %s, %s, %s, %s, %s, %s)",
                [(position, *use) for position, use in enumerate(uses)],
            )
            cursor.execute(insert_calls, [ARGUMENTS, REPLY])
        rollups.rebuild()
        if connection.vendor == "postgresql":
            # Or autovacuum would do it in the middle of a measurement.
            cursor.execute("VACUUM ANALYZE")


def uses_of(callers):
    keys = {key.name: key for key in AppKey.objects.all()}
    grants = {grant.user.username: grant for grant in RefreshToken.objects.select_related("user")}
    for caller in callers:
        if caller["kind"] == "token":
            grant = grants[caller["user"]]
            who = (f"token:{grant.token_family.hex}", caller["name"], grant.user_id, None)
        else:
            key = keys[caller["name"]]
            who = (f"key:{key.pk}", key.name, key.owner_id, key.team_id)
        for bundle_id, tool in caller["used_tools"]:
            yield *who, caller["route"] or "", bundle_id, tool
