"""The results of a check or a suite, as text, as JSON and as JUnit XML.

A suite's run stores its results, which makes the fields of Result and Mismatch a stored format.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from registry.lib.jsontext import JsonObject
from testbench.suites.trials import Series, Trial, series_of

Status = Literal["pass", "fail", "warn", "skip"]

MAX_VALUE_LENGTH = 1000
MAX_MISMATCHES = 20
# Of each line of a transcript, in a report that is text.
MAX_PRINTED_LENGTH = 200

# What a terminal would obey, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Mismatch:
    """One expectation that a reply has failed."""

    what: str
    expected: str
    actual: str


@dataclass(frozen=True)
class Result:
    """How one case of a suite, or one step of a check, has ended."""

    name: str
    status: Status
    detail: str = ""
    seconds: float = 0
    mismatches: list[Mismatch] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        mismatches = [Mismatch(**mismatch) for mismatch in stored.get("mismatches", [])]
        trials = list(map(Trial.from_stored, stored.get("trials", [])))
        return cls(**{**stored, "mismatches": mismatches, "trials": trials})

    def redacted(self, redact: Callable[[str], str]) -> Self:
        """Redact the texts, and only then cut long values, so that no cut leaves half a secret."""

        def shown(text: str) -> str:
            text = redact(text)
            return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"

        mismatches = [
            Mismatch(shown(mismatch.what), shown(mismatch.expected), shown(mismatch.actual))
            for mismatch in self.mismatches[:MAX_MISMATCHES]
        ]
        trials = [trial.with_texts(shown) for trial in self.trials]
        return replace(self, detail=redact(self.detail), mismatches=mismatches, trials=trials)

    def as_json(self) -> JsonObject:
        members = {"name": self.name, "status": self.status, "detail": self.full_detail}
        trials = [trial.as_json() for trial in self.trials]
        return {**members, "trials": trials} if trials else members

    @property
    def series(self) -> list[Series]:
        return series_of(self.trials)

    @property
    def with_transcripts(self) -> str:
        """The full detail, and below it each trial."""
        lines = [self.full_detail]
        for series in self.series:
            for number, trial in enumerate(series.trials, 1):
                lines.append(f"Trial {number} of {series.title}: {trial.status}. {trial.reason}")
                for kind, text in trial.transcript:
                    lines.append(f"  {kind}: {' '.join(text.split())[:MAX_PRINTED_LENGTH]}")
        return "\n".join(lines).rstrip() if self.trials else self.full_detail

    @property
    def full_detail(self) -> str:
        """The detail, and a line for each mismatch."""
        lines = [self.detail] if self.detail else []
        for mismatch in self.mismatches:
            lines.append(f"{mismatch.what}: expected {mismatch.expected}, got {mismatch.actual}")
        return "\n".join(lines)

    @property
    def line(self) -> str:
        """The result as a terminal shows it, with further lines of its detail indented."""
        name = printable(" ".join(self.name.split()))
        heading = f"{self.status.upper()}  {name}"
        detail = printable(self.with_transcripts).replace("\n", "\n      ")
        return f"{heading}: {detail}" if detail else heading


@dataclass(frozen=True)
class Report:
    """The results together. A warning counts as passed, and a skipped result as neither."""

    results: Sequence[Result]

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.status for result in self.results)

    @property
    def passed(self) -> int:
        return self.counts["pass"] + self.counts["warn"]

    @property
    def failed(self) -> int:
        return self.counts["fail"]

    @property
    def total(self) -> str:
        warned, skipped = self.counts["warn"], self.counts["skip"]
        parts = [f"Total: {self.passed}/{self.passed + self.failed} tests passed"]
        if warned:
            parts.append("1 warning" if warned == 1 else f"{warned} warnings")
        if skipped:
            parts.append(f"{skipped} skipped")
        return ", ".join(parts)

    def as_json(self) -> JsonObject:
        results = [result.as_json() for result in self.results]
        return {"passed": self.passed, "failed": self.failed, "results": results}

    def as_junit(self, name: str) -> bytes:
        suite_name = printable(name)
        seconds = sum(result.seconds for result in self.results)
        totals = {
            "tests": str(len(self.results)),
            "failures": str(self.failed),
            "errors": "0",
            "time": f"{seconds:.3f}",
        }
        root = Element("testsuites", totals)
        skipped = str(self.counts["skip"])
        suite = SubElement(root, "testsuite", totals, name=suite_name, skipped=skipped)
        for result in self.results:
            suite.append(_junit_test_case(result, suite_name))
        indent(root)
        return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _junit_test_case(result: Result, suite_name: str) -> Element:
    case = Element(
        "testcase", name=printable(result.name), time=f"{result.seconds:.3f}", classname=suite_name
    )
    detail = printable(result.with_transcripts)
    first_line = detail.partition("\n")[0]
    if result.status == "fail":
        SubElement(case, "failure", message=first_line).text = detail
    elif result.status == "skip":
        SubElement(case, "skipped", message=first_line).text = detail
    elif detail:
        SubElement(case, "system-out").text = detail
    return case


def printable(text: str) -> str:
    """Replace control characters and broken Unicode with escapes such as \\u001b."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))
