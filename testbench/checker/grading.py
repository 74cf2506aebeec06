"""Running a step, and turning what it finds into a result."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.checker.rules import RULES, explained
from testbench.checker.shapes import shape_faults
from testbench.raw_client.client import Client, Reply
from testbench.raw_client.faults import Fault
from testbench.suites.reports import Result, Status

MAX_FINDINGS_PER_RULE = 5
# For what takes a server no work. Waiting the whole time-out for each would take minutes.
PROBE_SECONDS = 3


@dataclass(frozen=True)
class Options:
    tool: str = ""
    arguments: JsonObject = field(default_factory=dict)
    is_strict: bool = False
    ignored: Collection[str] = ()
    # Not on a wire into the portal itself, which passes by the place that checks it.
    checks_origin: bool = True


class Skip(Exception):
    pass


def graded(
    name: str, summary: str, faults: list[Fault], options: Options, seconds: float = 0
) -> Result:
    by_rule: dict[str, list[str]] = {}
    for fault in faults:
        by_rule.setdefault(fault.rule, []).append(str(fault))
    ignored = [f"Ignored: {rule}." for rule in by_rule if rule in options.ignored]
    broken = {rule: found for rule, found in by_rule.items() if rule not in options.ignored}
    lines = [" ".join(filter(None, (summary, *ignored)))]
    for rule, found in broken.items():
        more = [f"And {len(found) - MAX_FINDINGS_PER_RULE:,} more."] * (
            len(found) > MAX_FINDINGS_PER_RULE
        )
        lines.append(explained(rule, "\n".join(found[:MAX_FINDINGS_PER_RULE] + more)))
    fails = any(options.is_strict or RULES[rule].fails for rule in broken)
    status: Status = "fail" if fails else "warn" if broken else "pass"
    return Result(name, status, "\n".join(filter(None, lines)), seconds)


class Examination:
    """Of a server in one revision."""

    def __init__(self, client: Client, options: Options) -> None:
        self.client = client
        self.options = options
        # What each list holds, by its member's name.
        self.listed: dict[str, list[JsonObject]] = {}
        # The rules of which the client took note, and that a step has reported.
        self.reported: set[str] = set()
        self._faults: list[Fault] = []
        self._silences = 0

    @property
    def has_gone(self) -> bool:
        return self.client.lost is not None or self._silences >= 2

    @property
    def probe_seconds(self) -> float:
        return min(self.client.seconds, round(PROBE_SECONDS + 3 * self.client.latency))

    def declares(self, capability: str) -> bool:
        return as_object(self.client.greeting.get("capabilities")).get(capability) is not None

    def find(self, rule: str, detail: str) -> None:
        self._faults.append(Fault(rule, detail))

    def check_shape(self, method: str, result: JsonObject) -> None:
        for detail in shape_faults(method, self.client.revision, result):
            self.find("result-shape", detail)

    async def probe(
        self, rule: str, method: str, params: JsonObject | None = None, **options: Any
    ) -> Reply:
        """Silence breaks the rule that is being tried."""
        try:
            return await self.client.probe(method, params, seconds=self.probe_seconds, **options)
        except Fault as fault:
            raise Fault(rule, str(fault)) if fault.rule == "timeout" else fault from None

    async def step(self, name: str, work: "Step") -> Result:
        self._faults, summary, started = [], "", time.monotonic()
        try:
            summary = await work(self)
            self._silences = 0
        except Skip as reason:
            return Result(name, "skip", str(reason))
        except Fault as fault:
            self._faults.append(fault)
            self._silences += fault.rule in ("timeout", "unreachable")
        return graded(name, summary, self._faults, self.options, time.monotonic() - started)


Step = Callable[[Examination], Awaitable[str]]
