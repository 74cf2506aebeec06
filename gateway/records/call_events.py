"""One event for each call, in JSON logs. Programs read its members, so none may be removed."""

import logging
import threading
from collections import deque
from uuid import UUID

from django.conf import settings

from gateway.callpath.call_log import OUTCOMES
from gateway.records.rows import Row
from registry.events.live_log import LOGGING_LEVELS
from registry.lib.jsontext import JsonObject

logger = logging.getLogger("toolwharf.call")

# Events wait here, so that a slow reader of the log holds up no call and no record.
MAX_WAITING = 100_000


class CallEvents:
    def __init__(self) -> None:
        self._waiting: deque[tuple[int, str, JsonObject]] = deque()
        self._skipped = 0
        self._printing = threading.Lock()

    def add(self, row: Row, *, is_recorded: bool) -> None:
        if not settings.LOGS_AS_JSON or row.outcome == "working":
            return
        level, ending = OUTCOMES[row.outcome]
        if LOGGING_LEVELS[level] < LOGGING_LEVELS[settings.LIVE_LOG_LEVEL]:
            return
        if len(self._waiting) >= MAX_WAITING:
            self._skipped += 1
            return
        message = f"{row.method} {row.exposed_name} {ending} after {row.duration_ms:.0f} ms"
        self._waiting.append((LOGGING_LEVELS[level], message, _members(row, is_recorded)))

    def print_waiting(self) -> None:
        with self._printing:
            for _ in range(len(self._waiting)):
                level, message, members = self._waiting.popleft()
                logger.log(level, "%s", message, extra={"members": members})
            if self._skipped:
                skipped, self._skipped = self._skipped, 0
                logger.error(
                    "%d calls were not logged, since the log was read too slowly.", skipped
                )


def _members(row: Row, is_recorded: bool) -> JsonObject:
    """Named as in /api/calls, except `bundleId`, which is named as in the log's other lines."""
    return {
        "event": "call",
        "callId": str(UUID(row.id)),
        "parentId": row.parent_id and str(UUID(row.parent_id)),
        "recorded": is_recorded,
        "startedAt": f"{row.started_at.replace(' ', 'T')}Z",
        "callerId": row.caller_id,
        "callerName": row.caller_name,
        "user": row.user or None,
        "teams": row.teams.split(),
        "client": row.client or None,
        "routeKey": row.route_key or None,
        "bundleId": row.bundle_id,
        "method": row.method,
        "name": row.name,
        "exposedName": row.exposed_name,
        "outcome": row.outcome,
        "policy": row.policy,
        "durationMs": row.duration_ms,
    }


call_events = CallEvents()
