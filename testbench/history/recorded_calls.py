"""Finding the recorded calls that a caller may see in History, and reading their bodies."""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from django.contrib.auth.models import User
from django.db.models import Q

from gateway.models import Call, CallQuerySet, visible_calls
from registry.access.decisions import Access
from registry.lib import jsontext
from registry.lib.jsontext import storable
from registry.models.word_search import matching
from testbench.calls.calling import CALL_TOOL
from testbench.models.tabs import SERVER_PREFIX
from testbench.runtime.service import Bench

_COLUMN_OF_FILTER = {
    "serverId": "bundle_id",
    "routeKey": "route_key",
    "method": "method",
    "outcome": "outcome",
    "callerId": "caller_id",
    "policy": "policy",
}
TEXT_FILTERS = (*_COLUMN_OF_FILTER, "parentId", "user", "team", "q")
NEWEST_FIRST = ("-started_at", "-id")


@dataclass(frozen=True)
class CallList:
    """The calls that a caller may see, as one query for their own and one for each team's.

    An index serves each of those in order. A single query would have to sort all the calls.
    """

    parts: list[CallQuerySet]

    def filter(self, condition: Q) -> Self:
        return replace(self, parts=[part.filter(condition) for part in self.parts])

    def first(self, count: int, *, oldest: bool = False) -> CallQuerySet:
        """Select at least the `count` newest calls, or the oldest. The caller sorts and slices."""
        if len(self.parts) == 1:
            return self.parts[0]
        order = ("started_at", "id") if oldest else NEWEST_FIRST
        found: set[tuple[datetime, uuid.UUID]] = set()
        for part in self.parts:
            found.update(part.order_by(*order).values_list("started_at", "id")[:count])
        first = sorted(found, reverse=not oldest)[:count]
        return Call.objects.filter(pk__in=[call_id for _, call_id in first])

    def batches(self, size: int) -> Iterator[list[Call]]:
        """All of them, the newest first. Each batch is a query of its own."""
        older = self
        while batch := list(older.first(size).order_by(*NEWEST_FIRST)[:size]):
            yield batch
            last = batch[-1]
            was_yielded = Q(started_at=last.started_at, id__gte=last.id)
            older = self.filter(Q(started_at__lte=last.started_at) & ~was_yielded)


def list_calls(
    bench: Bench, access: Access, filters: Mapping[str, Any], *, of_everyone: bool = False
) -> CallList:
    """List the calls that match the filters which have an index: all but `q` and `team`."""
    # Records are written in batches, and the newest may still be waiting.
    bench.gateway.recorder.flush()
    calls = Call.objects.all()
    for name, column in _COLUMN_OF_FILTER.items():
        if value := filters.get(name):
            calls = calls.having(column, storable(value))
    if parent_id := filters.get("parentId"):
        try:
            calls = calls.filter(parent_id=uuid.UUID(parent_id))
        except ValueError:
            calls = calls.none()
    if since := filters.get("since"):
        calls = calls.filter(started_at__gte=since)
    if until := filters.get("until"):
        calls = calls.filter(started_at__lte=until)
    if user := filters.get("user"):
        calls = calls.filter(_of_user(storable(user)))
    conditions = [Q()] if of_everyone else visible_calls(access)
    return CallList([calls.filter(visible) for visible in conditions])


def _of_user(name: str) -> Q:
    """Match by ID, which has an index and outlasts a renaming. A deleted user has only a name."""
    user = User.objects.filter(username=name).first()
    return Q(user_id=user.pk) if user else Q(user=name)


def search_of(filters: Mapping[str, Any]) -> Q:
    """The condition of the filters that have no index. `q` searches names."""
    search = matching(filters.get("q", ""), "name", "exposed_name", "caller_name", "bundle_id")
    if team := storable(filters.get("team", "")):
        search &= Q(teams__regex=rf"(^| ){re.escape(team)}( |$)")
    return search


def find_call(
    bench: Bench, access: Access, call_id: object, *, of_everyone: bool = False
) -> Call | None:
    """Find a call. Returns None if the ID is no UUID, or the caller may not see the call."""
    bench.gateway.recorder.flush()
    with suppress(ValueError):
        calls = Call.objects.all() if of_everyone else Call.objects.open_to(access)
        return calls.filter(pk=uuid.UUID(str(call_id))).first()
    return None


def parse_body(stored: str) -> Any:
    """Return a stored body's JSON value, its text if it was cut, or None if none was kept."""
    try:
        return jsontext.parse(stored)
    except jsontext.InvalidJson:
        return stored or None


def has_error_reply(call: Call) -> bool:
    """Whether the stored reply is a JSON-RPC error, rather than a result."""
    if call.outcome in ("failed", "timeout"):
        # A tool's caller is told of a failure by a result with isError.
        return call.method != CALL_TOOL
    if call.outcome == "denied":
        return call.method != CALL_TOOL or call.policy is None
    return call.outcome in ("error", "unknown")


def is_on_connection(call: Call) -> bool:
    """Whether the call was made on a tab's connection, rather than to a registered bundle."""
    return call.bundle_id.startswith(SERVER_PREFIX)
