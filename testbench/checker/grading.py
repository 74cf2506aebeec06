"""Running a step, and turning what it finds into a result."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.checker.rules import RULES, explained
from testbench.checker.shapes import shape_problems
from testbench.raw_client.client import RawClient, RpcReply
from testbench.raw_client.violations import Violation
from testbench.suites.reports import Result, Status

MAX_SHOWN_PER_RULE = 5
# For requests that take a server no work. Waiting the whole time-out for each would take minutes.
PROBE_SECONDS = 3
# After this many steps in a row get no answer, the server counts as gone.
MAX_SILENCES = 2


@dataclass(frozen=True)
class Options:
    """What the user has chosen for a check: the tool to call, and how to grade."""

    tool: str = ""
    arguments: JsonObject = field(default_factory=dict)
    is_strict: bool = False
    ignored: Collection[str] = ()
    # False for the portal's own endpoint, whose in-process requests bypass the check of Origin.
    checks_origin: bool = True
    # Whether OAuth discovery is graded even if the server turns no request away.
    checks_oauth: bool = False
    # Whether a page shows the results, where advice about the command's flags would not help.
    is_in_portal: bool = False
    # False for a tool whose task would wait for a person's approval.
    takes_task: bool = True


class Skip(Exception):
    """Raised by a step that does not apply. The message says why."""


def grade(
    name: str, summary: str, violations: list[Violation], options: Options, seconds: float = 0
) -> Result:
    """Turn a step's summary and its violations into a result."""
    by_rule: dict[str, list[str]] = {}
    for violation in violations:
        by_rule.setdefault(violation.rule, []).append(str(violation))
    ignored = [f"Ignored: {rule}." for rule in by_rule if rule in options.ignored]
    broken = {rule: found for rule, found in by_rule.items() if rule not in options.ignored}
    lines = [" ".join(filter(None, (summary, *ignored)))]
    for rule, found in broken.items():
        shown = found[:MAX_SHOWN_PER_RULE]
        if len(found) > len(shown):
            shown.append(f"And {len(found) - len(shown):,} more.")
        lines.append(explained(rule, "\n".join(shown), is_in_portal=options.is_in_portal))
    status: Status = "pass"
    if any(options.is_strict or RULES[rule].fails for rule in broken):
        status = "fail"
    elif broken:
        status = "warn"
    return Result(name, status, "\n".join(filter(None, lines)), seconds)


class CheckContext:
    """What the steps share while they check a server in one era."""

    def __init__(self, client: RawClient, options: Options) -> None:
        self.client = client
        self.options = options
        # What each list holds, by its member's name.
        self.listed: dict[str, list[JsonObject]] = {}
        # The rules among the client's recorded violations that a step has reported.
        self.reported: set[str] = set()
        # Whether a step has ended because the server wants credentials.
        self.was_turned_away = False
        self._violations: list[Violation] = []
        self._silences = 0

    @property
    def has_gone(self) -> bool:
        return self.client.lost is not None or self._silences >= MAX_SILENCES

    @property
    def probe_seconds(self) -> float:
        return min(self.client.seconds, round(PROBE_SECONDS + 3 * self.client.latency))

    def declares(self, capability: str) -> bool:
        return as_object(self.client.greeting.get("capabilities")).get(capability) is not None

    def add_violation(self, rule: str, detail: str) -> None:
        self._violations.append(Violation(rule, detail))

    def check_shape(self, method: str, result: JsonObject) -> None:
        for detail in shape_problems(method, self.client.revision, result):
            self.add_violation("result-shape", detail)

    async def probe(
        self, rule: str, method: str, params: JsonObject | None = None, **options: Any
    ) -> RpcReply:
        """Make a quick request to test a rule. Getting no answer is a violation of that rule."""
        try:
            return await self.client.probe(method, params, seconds=self.probe_seconds, **options)
        except Violation as violation:
            if violation.rule == "timeout":
                raise Violation(rule, str(violation)) from None
            raise

    async def run_step(self, name: str, step: "CheckStep") -> Result:
        self._violations = []
        summary = ""
        started = time.monotonic()
        try:
            summary = await step(self)
            self._silences = 0
        except Skip as reason:
            return Result(name, "skip", str(reason))
        except Violation as violation:
            self._violations.append(violation)
            self.was_turned_away |= violation.rule == "credentials"
            if violation.rule in ("timeout", "unreachable"):
                self._silences += 1
        return grade(name, summary, self._violations, self.options, time.monotonic() - started)


# A step adds its violations to the context, or raises one, and returns a summary.
CheckStep = Callable[[CheckContext], Awaitable[str]]
