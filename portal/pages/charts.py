"""The overview's charts: calls, errors and latency over time, by bundle."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from typing import Any

from django.db.models import Q, QuerySet, Sum

from gateway.models import Call, CallRollup, visible_calls
from gateway.records.rollups import DAY, HOUR, MINUTE, Unit
from gateway.records.totals import Level, rollups_open_to
from registry.access.decisions import Access

# For each period, the unit of one bar.
PERIODS = {"hour": MINUTE, "day": HOUR, "month": DAY}
MAX_BUNDLES = 12
MAX_TOOLS = 5
# In the units of the SVG's viewBox.
HEIGHT = 30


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


@dataclass
class Totals:
    """One bundle's calls in the time of one bar."""

    calls: int = 0
    errors: int = 0
    duration_ms: float = 0


def charts_for(access: Access, period: str) -> dict[str, Any] | None:
    """Build the context of charts.html. Returns None if there is no call that the user may see."""
    if not any(Call.objects.filter(visible).exists() for visible in visible_calls(access)):
        return None
    if period not in PERIODS:
        period = "day"
    unit = PERIODS[period]
    starts = unit.starts()
    bundles = _totals(rollups_open_to(access, Level.BUNDLE, unit, starts), "bundle_id")
    called = list(bundles.filter(call_count__gt=0).order_by("-call_count", "bundle_id"))
    bundle_ids = [bundle["bundle_id"] for bundle in called]
    totals = _totals_by_bar(access, unit, starts, bundle_ids[:MAX_BUNDLES])
    return {
        "period": period,
        "periods": PERIODS,
        "unit": unit.name,
        "bar_count": unit.kept,
        "bundles": [(name, _charts_of(bars, starts)) for name, bars in totals.items()],
        "left_out": max(0, len(bundle_ids) - MAX_BUNDLES),
        "busiest": _top_tools(access, unit, starts, called, "call_count"),
        "failing": _top_tools(access, unit, starts, called, "error_count"),
    }


def _totals_by_bar(
    access: Access, unit: Unit, starts: list[datetime], bundle_ids: list[str]
) -> dict[str, dict[datetime, Totals]]:
    rollups = rollups_open_to(access, Level.BUNDLE, unit, starts, Q(bundle_id__in=bundle_ids))
    rows = rollups.values_list("bundle_id", "start").annotate(
        Sum("calls"), Sum("errors"), Sum("duration_ms")
    )
    totals: dict[str, dict[datetime, Totals]] = {name: defaultdict(Totals) for name in bundle_ids}
    for bundle_id, start, calls, errors, duration_ms in rows:
        bar = totals[bundle_id][unit.start_of(start)]
        bar.calls += calls
        bar.errors += errors
        bar.duration_ms += duration_ms
    return totals


def _totals(rollups: QuerySet[CallRollup], *columns: str) -> Any:
    return rollups.values(*columns).annotate(call_count=Sum("calls"), error_count=Sum("errors"))


def _top_tools(
    access: Access, unit: Unit, starts: list[datetime], bundles: list[Any], figure: str
) -> list[Any]:
    """Find the tools with the highest figure, given the totals of each bundle.

    No tool has more than its bundle. So once the leading bundles' tools are known, most other
    bundles need not be read.
    """

    def top_among(some_bundles: list[Any]) -> list[Any]:
        if not some_bundles:
            return []
        among = Q(bundle_id__in=[bundle["bundle_id"] for bundle in some_bundles])
        rollups = rollups_open_to(access, Level.TOOL, unit, starts, among)
        tools = _totals(rollups.filter(method="tools/call"), "bundle_id", "name")
        above_zero = tools.filter(**{f"{figure}__gt": 0})
        return list(above_zero.order_by(f"-{figure}", "bundle_id", "name")[:MAX_TOOLS])

    ranked = sorted(bundles, key=itemgetter(figure), reverse=True)
    top = top_among([bundle for bundle in ranked[:MAX_TOOLS] if bundle[figure]])
    to_beat = top[-1][figure] if len(top) == MAX_TOOLS else 0
    top += top_among([bundle for bundle in ranked[MAX_TOOLS:] if bundle[figure] > to_beat])
    return sorted(top, key=itemgetter(figure), reverse=True)[:MAX_TOOLS]


def _charts_of(totals: dict[datetime, Totals], starts: list[datetime]) -> list[Chart]:
    """Draw one bundle's three charts."""
    bars = [totals.get(start, Totals()) for start in starts]
    calls = [bar.calls for bar in bars]
    errors = [bar.errors for bar in bars]
    means = [bar.duration_ms / bar.calls if bar.calls else 0 for bar in bars]
    mean_ms = sum(bar.duration_ms for bar in bars) / max(1, sum(calls))
    return [
        Chart("calls", sum(calls), _bars(starts, calls, max(calls))),
        # Errors are drawn to the scale of the calls, so that one in a thousand looks like it.
        Chart("errors", sum(errors), _bars(starts, errors, max(calls))),
        Chart("ms", mean_ms, _bars(starts, means, max(means))),
    ]


def _bars(starts: list[datetime], values: Sequence[float], scale: float) -> list[Bar]:
    bars = []
    for position, (start, value) in enumerate(zip(starts, values, strict=True)):
        if value > 0:
            height = max(1, round(HEIGHT * value / scale, 1))
            bars.append(Bar(position, HEIGHT - height, height, start, value))
    return bars
