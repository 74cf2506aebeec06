"""Calls, errors and latency over time, for the home page."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db.models import Avg, Count, Q
from django.db.models.functions import Trunc
from django.utils import timezone

from gateway.models import Call
from registry.access.decisions import Access

# The unit of a bar, and how many there are.
PERIODS = {"hour": ("minute", 60), "day": ("hour", 24), "month": ("day", 30)}
# So that the home page of a busy portal stays quick.
MAX_CALLS = 100_000
MAX_BUNDLES = 12
MAX_TOOLS = 5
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


def insight_for(access: Access, period: str) -> dict[str, Any] | None:
    """None before the first call."""
    own = Call.objects.open_to(access)
    if not own.exists():
        return None
    period = period if period in PERIODS else "day"
    unit, length = PERIODS[period]
    step = timedelta(**{f"{unit}s": 1})
    start = _EPOCH + ((timezone.now() - _EPOCH) // step - length + 1) * step
    calls = own.filter(started_at__gte=start).exclude(bundle_id__contains=":")
    oldest = next(iter(calls.values_list("started_at", flat=True)[MAX_CALLS : MAX_CALLS + 1]), None)
    calls = (calls.filter(started_at__gt=oldest) if oldest else calls).order_by()
    by_bundle = defaultdict(list)
    for row in calls.values("bundle_id", time=Trunc("started_at", unit)).annotate(**_FIGURES):
        by_bundle[row["bundle_id"]].append({**row, "position": (row["time"] - start) // step})
    busiest = sorted(by_bundle.items(), key=lambda pair: -sum(row["calls"] for row in pair[1]))
    tools: list[Any] = list(
        calls.filter(method="tools/call").values("bundle_id", "name").annotate(**_FIGURES)
    )
    failing = sorted((tool for tool in tools if tool["errors"]), key=lambda tool: -tool["errors"])
    return {
        "period": period,
        "periods": PERIODS,
        "unit": unit,
        "length": length,
        "is_cut": oldest and MAX_CALLS,
        "bundles": [(name, _charts(rows)) for name, rows in busiest[:MAX_BUNDLES]],
        "left_out": max(0, len(busiest) - MAX_BUNDLES),
        "busiest": sorted(tools, key=lambda tool: -tool["calls"])[:MAX_TOOLS],
        "failing": failing[:MAX_TOOLS],
    }


def _charts(rows: list[Any]) -> list[Chart]:
    calls, errors = (sum(row[name] for row in rows) for name in ("calls", "errors"))
    ms = sum(row["ms"] * row["calls"] for row in rows) / calls
    # Errors are drawn to the scale of the calls, so that one in a thousand looks like it.
    busiest, slowest = (max(row[name] for row in rows) for name in ("calls", "ms"))
    return [
        Chart("calls", calls, _bars(rows, "calls", busiest)),
        Chart("errors", errors, _bars(rows, "errors", busiest)),
        Chart("ms", ms, _bars(rows, "ms", slowest)),
    ]


def _bars(rows: list[Any], name: str, scale: float) -> list[Bar]:
    heights = [(row, max(1, round(HEIGHT * row[name] / scale, 1))) for row in rows if row[name]]
    return [Bar(row["position"], HEIGHT - h, h, row["time"], row[name]) for row, h in heights]
