"""This process's metrics, for Prometheus."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Counter, ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from gateway.callpath.records import CallRecord

DURATION_BUCKETS = (0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0)

# By name: what it means, and its value.
Gauges = Mapping[str, tuple[str, float]]


class Metrics:
    """No caller can choose a label's value, so the number of series stays bounded."""

    def __init__(self, gauges: Callable[[], Gauges]) -> None:
        self._gauges = gauges
        self._registry = registry = CollectorRegistry(auto_describe=False)
        ProcessCollector(registry=registry)
        registry.register(self)
        self.dropped_records = Counter(
            "toolwharf_records_dropped",
            "Call records that were dropped before they could be stored.",
            registry=registry,
        )
        # Only the event loop counts calls, so these go without the library's locks.
        self._calls: dict[tuple[str, str, str], int] = defaultdict(int)
        self._buckets: dict[str, list[int]] = defaultdict(lambda: [0] * (len(DURATION_BUCKETS) + 1))
        self._seconds: dict[str, float] = defaultdict(float)

    def count(self, call: CallRecord) -> None:
        if call.is_unfinished:
            return
        bundle = "(bench)" if ":" in call.bundle.id else call.bundle.id
        self._calls[bundle, call.method, call.outcome] += 1
        if call.is_unknown:
            return
        seconds = call.duration_ms / 1000
        self._seconds[bundle] += seconds
        self._buckets[bundle][bisect_left(DURATION_BUCKETS, seconds)] += 1

    def as_text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        calls = CounterMetricFamily(
            "toolwharf_calls", "Calls that have ended.", labels=["bundle", "method", "outcome"]
        )
        for labels, count in self._calls.copy().items():
            calls.add_metric(labels, count)
        yield calls
        durations = HistogramMetricFamily(
            "toolwharf_call_seconds", "How long calls took.", labels=["bundle"]
        )
        for bundle, counts in self._buckets.copy().items():
            buckets = zip([*map(str, DURATION_BUCKETS), "+Inf"], accumulate(counts), strict=True)
            durations.add_metric([bundle], list(buckets), self._seconds[bundle])
        yield durations
        for name, (meaning, value) in self._gauges().items():
            yield GaugeMetricFamily(f"toolwharf_{name}", meaning, value)
