"""The results of a check or a suite, as text, as JSON and as JUnit XML."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Literal, Self
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from registry.lib.jsontext import JsonObject

Status = Literal["pass", "fail", "warn", "skip"]

MAX_VALUE_LENGTH = 1000
MAX_SHOWN = 20

# What a terminal would obey, and what XML cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Mismatch:
    what: str
    expected: str
    actual: str


@dataclass(frozen=True)
class Result:
    name: str
    status: Status
    detail: str = ""
    seconds: float = 0
    mismatches: list[Mismatch] = field(default_factory=list)

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        mismatches = [Mismatch(**each) for each in stored.get("mismatches", [])]
        return cls(**{**stored, "mismatches": mismatches})

    def redacted(self, hide: Callable[[str], str]) -> Self:
        """Long values are cut only now, so that no cut leaves half a secret."""

        def shown(text: str) -> str:
            text = hide(text)
            return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"

        mismatches = [Mismatch(*map(shown, astuple(each))) for each in self.mismatches[:MAX_SHOWN]]
        return replace(self, detail=hide(self.detail), mismatches=mismatches)

    @property
    def whole_detail(self) -> str:
        found = [f"{m.what}: expected {m.expected}, got {m.actual}" for m in self.mismatches]
        return "\n".join(filter(None, (self.detail, *found)))

    @property
    def line(self) -> str:
        detail = printable(self.whole_detail).replace("\n", "\n      ")
        name = printable(" ".join(self.name.split()))
        return f"{self.status.upper()}  {name}{': ' * bool(detail)}{detail}"


@dataclass(frozen=True)
class Report:
    """A warning counts as passed, and a skipped step not at all."""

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
        return f"Total: {self.passed}/{self.passed + self.failed} tests passed"

    def as_json(self) -> JsonObject:
        results = [
            {"name": r.name, "status": r.status, "detail": r.whole_detail} for r in self.results
        ]
        return {"passed": self.passed, "failed": self.failed, "results": results}

    def as_junit(self, name: str) -> bytes:
        figures = {"tests": len(self.results), "failures": self.failed, "errors": 0}
        totals = {key: str(number) for key, number in figures.items()}
        totals["time"] = f"{sum(result.seconds for result in self.results):.3f}"
        root, name = Element("testsuites", totals), printable(name)
        suite = SubElement(root, "testsuite", totals, name=name, skipped=str(self.counts["skip"]))
        for result in self.results:
            about = {"name": printable(result.name), "time": f"{result.seconds:.3f}"}
            case, detail = (
                SubElement(suite, "testcase", about, classname=name),
                printable(result.whole_detail),
            )
            if tag := {"fail": "failure", "skip": "skipped"}.get(result.status):
                SubElement(case, tag, message=detail.partition("\n")[0]).text = detail
            elif detail:
                SubElement(case, "system-out").text = detail
        indent(root)
        return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))
