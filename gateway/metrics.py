"""This process's figures, for Prometheus."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric

from gateway.callpath.records import CallRecord

SECONDS = (0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120)

# By name: what it means, and its value.
Gauges = Mapping[str, tuple[str, float]]


class Metrics:
    """No label is a caller's choice, so their number stays bounded."""

    def __init__(self, gauges: Callable[[], Gauges]) -> None:
        self._gauges = gauges
        self._registry = registry = CollectorRegistry(auto_describe=False)
        ProcessCollector(registry=registry)
        registry.register(self)
        self._calls = Counter(
            "toolwharf_calls",
            "Calls that have ended.",
            ["bundle", "method", "outcome"],
            registry=registry,
        )
        self._durations = Histogram(
            "toolwharf_call_seconds",
            "How long calls took.",
            ["bundle"],
            buckets=SECONDS,
            registry=registry,
        )
        self.dropped_records = Counter(
            "toolwharf_records_dropped", "Call records that found no room.", registry=registry
        )
        self._series = lru_cache(maxsize=4096)(self._labelled)

    def count(self, call: CallRecord) -> None:
        bundle = "(bench)" if ":" in call.bundle.id else call.bundle.id
        calls, durations = self._series(bundle, call.method, call.outcome)
        calls.inc()
        durations.observe(call.duration_ms / 1000)

    def as_text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        for name, (meaning, value) in self._gauges().items():
            yield GaugeMetricFamily(f"toolwharf_{name}", meaning, value)

    def _labelled(self, bundle: str, method: str, outcome: str) -> tuple[Any, Any]:
        return self._calls.labels(bundle, method, outcome), self._durations.labels(bundle)
