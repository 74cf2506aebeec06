"""The home page's charts: calls, errors and latency over time, by bundle."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Avg, Count, Q, QuerySet
from django.db.models.functions import Trunc
from django.utils import timezone

from gateway.models import Call
from registry.access.decisions import Access

# For each period, the unit of one bar and the number of bars.
PERIODS = {"hour": ("minute", 60), "day": ("hour", 24), "month": ("day", 30)}
# So that the home page of a busy portal stays quick.
MAX_CALLS = 100_000
MAX_BUNDLES = 12
MAX_TOOLS = 5
# In the units of the SVG's viewBox.
HEIGHT = 30

_EPOCH = datetime.fromtimestamp(0, UTC)
_IS_ERROR = Q(outcome__in=("tool_error", "error", "failed", "timeout"))
_FIGURES = {"calls": Count("pk"), "errors": Count("pk", filter=_IS_ERROR), "ms": Avg("duration_ms")}


@dataclass(frozen=True)
class Bar:
    position: int
    top: float
    height: float
    time: datetime
    value: float


@dataclass(frozen=True)
class Chart:
    name: str
    figure: float
    bars: list[Bar]


def charts_for(access: Access, period: str) -> dict[str, Any] | None:
    """Build the context of charts.html. Returns None if there is no call that the user may see."""
    visible_calls = Call.objects.open_to(access)
    if not visible_calls.exists():
        return None
    if period not in PERIODS:
        period = "day"
    unit, bar_count = PERIODS[period]
    step = timedelta(**{f"{unit}s": 1})
    steps_since_epoch = (timezone.now() - _EPOCH) // step
    start = _EPOCH + (steps_since_epoch - bar_count + 1) * step
    # An ID with a colon is a connection of the Test Bench, and no bundle.
    calls = visible_calls.filter(started_at__gte=start).exclude(bundle_id__contains=":")
    cutoff = _start_of_first_surplus_call(calls)
    if cutoff:
        calls = calls.filter(started_at__gt=cutoff)
    calls = calls.order_by()

    by_bundle = defaultdict(list)
    for row in calls.values("bundle_id", time=Trunc("started_at", unit)).annotate(**_FIGURES):
        position = (row["time"] - start) // step
        by_bundle[row["bundle_id"]].append({**row, "position": position})
    bundle_ids = sorted(by_bundle, key=lambda name: _total(by_bundle[name], "calls"), reverse=True)
    tools: list[Any] = list(
        calls.filter(method="tools/call").values("bundle_id", "name").annotate(**_FIGURES)
    )
    return {
        "period": period,
        "periods": PERIODS,
        "unit": unit,
        "bar_count": bar_count,
        "call_limit": MAX_CALLS if cutoff else None,
        "bundles": [(name, _charts_of(by_bundle[name])) for name in bundle_ids[:MAX_BUNDLES]],
        "left_out": max(0, len(bundle_ids) - MAX_BUNDLES),
        "busiest": _top_tools(tools, "calls"),
        "failing": _top_tools(tools, "errors"),
    }


def _start_of_first_surplus_call(calls: QuerySet[Call]) -> datetime | None:
    """Find when the newest call beyond MAX_CALLS started. Returns None if there are fewer."""
    surplus = list(calls.values_list("started_at", flat=True)[MAX_CALLS : MAX_CALLS + 1])
    return surplus[0] if surplus else None


def _top_tools(tools: list[Any], figure: str) -> list[Any]:
    above_zero = [tool for tool in tools if tool[figure]]
    return sorted(above_zero, key=lambda tool: tool[figure], reverse=True)[:MAX_TOOLS]


def _total(rows: list[Any], figure: str) -> int:
    return sum(row[figure] for row in rows)


def _charts_of(rows: list[Any]) -> list[Chart]:
    """Draw one bundle's three charts, from a row of figures for each bar."""
    calls = _total(rows, "calls")
    mean_ms = sum(row["ms"] * row["calls"] for row in rows) / calls
    most_calls = max(row["calls"] for row in rows)
    slowest_ms = max(row["ms"] for row in rows)
    return [
        Chart("calls", calls, _bars(rows, "calls", most_calls)),
        # Errors are drawn to the scale of the calls, so that one in a thousand looks like it.
        Chart("errors", _total(rows, "errors"), _bars(rows, "errors", most_calls)),
        Chart("ms", mean_ms, _bars(rows, "ms", slowest_ms)),
    ]


def _bars(rows: list[Any], figure: str, scale: float) -> list[Bar]:
    bars = []
    for row in rows:
        if value := row[figure]:
            height = max(1, round(HEIGHT * value / scale, 1))
            bars.append(Bar(row["position"], HEIGHT - height, height, row["time"], value))
    return bars
