"""Which of a route's tools are used, by the records that are kept."""

from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

from django.db.models import Count, Max, Q

from gateway.models import Call
from gateway.records.recorder import flush_records
from gateway.records.rollups import ERROR_OUTCOMES
from registry.access.decisions import Access
from registry.directory.published import Directory, PublishedRoute
from registry.lib.read_transactions import read_transaction


@dataclass
class ToolUse:
    bundle_id: str
    name: str
    calls: int = 0
    errors: int = 0
    caller_ids: set[str] = field(default_factory=set)
    last_used_at: datetime | None = None


class Usage(NamedTuple):
    # The most used first.
    used: list[ToolUse]
    unused: list[ToolUse]


def usage_of(route: PublishedRoute, directory: Directory, since: datetime | None) -> Usage:
    """Count the calls that narrowing the route could break. Refused calls are left out."""
    flush_records()
    tools = {
        (bundle_id, tool.name): ToolUse(bundle_id, tool.name)
        for bundle_id, selection in route.selections.items()
        for tool in selection.bundle.tools
        if tool.name in selection.tool_names
    }
    calls = (
        Call.objects.tool_calls().filter(bundle_id__in=route.selections).exclude(outcome="denied")
    )
    if since:
        calls = calls.filter(started_at__gte=since)
    totals = (
        calls.order_by()
        .values_list("bundle_id", "name", "caller_id", "route_key")
        .annotate(
            Count("pk"),
            errors=Count("pk", filter=Q(outcome__in=ERROR_OUTCOMES)),
            last=Max("started_at"),
        )
    )

    @lru_cache(maxsize=20_000)
    def relies_on_route(caller_id: str, called_key: str) -> bool:
        """A route's scope gives its tools at every URL, so calls elsewhere can depend on it."""
        if called_key == route.key:
            return True
        caller = directory.caller_named(caller_id)
        if caller is None or caller.is_admin:
            return False
        access = Access(caller, directory)
        called = directory.routes.get(called_key)
        return access.holds(route) and not (called and access.holds(called))

    with read_transaction():
        for bundle_id, name, caller_id, called_key, count, errors, last in totals.iterator():
            use = tools.get((bundle_id, name))
            if use and relies_on_route(caller_id, called_key):
                use.calls += count
                use.errors += errors
                use.caller_ids.add(caller_id)
                use.last_used_at = max(last, use.last_used_at or last)
    used = sorted((use for use in tools.values() if use.calls), key=lambda use: -use.calls)
    return Usage(used, [use for use in tools.values() if not use.calls])
