"""A trace as it is stored and shown. It holds only text that is already redacted and cut."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Self, get_args

from registry.lib.jsontext import JsonObject

StepName = Literal[
    "Challenge", "Resource metadata", "Server metadata", "Registration", "Authorization", "Token"
]
STEP_NAMES: tuple[StepName, ...] = get_args(StepName)
# A step is "not found" if it got no usable answer, and connecting went on without one.
Status = Literal["passed", "failed", "not found", "waiting", "skipped", "not reached"]

_BADGES = {"passed": "ok", "failed": "failed", "not found": "warn", "waiting": "running"}


@dataclass(frozen=True)
class Message:
    """A request or an answer."""

    # Such as "GET https://example.com/…" or "HTTP 404".
    line: str
    fields: dict[str, str] = field(default_factory=dict)
    # What was left out of it.
    note: str = ""

    @property
    def rows(self) -> list[tuple[str, str]]:
        """The fields as pairs. In a template, `fields.items` could be a field named "items"."""
        return list(self.fields.items())


@dataclass(frozen=True)
class Exchange:
    request: Message
    # None while the browser is away.
    answer: Message | None = None

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        answer = Message(**stored["answer"]) if stored["answer"] else None
        return cls(Message(**stored["request"]), answer)


@dataclass
class Step:
    name: StepName
    status: Status = "not reached"
    note: str = ""
    exchanges: list[Exchange] = field(default_factory=list)

    @property
    def badge(self) -> str:
        return _BADGES.get(self.status, "none")

    @property
    def explanation(self) -> str:
        """The server's own words for a failure. It may have refused several tries."""
        for exchange in self.exchanges:
            fields = exchange.answer.fields if exchange.answer else {}
            words = [fields[name] for name in ("error", "error_description") if name in fields]
            if words:
                return ": ".join(words)
        return ""


@dataclass
class Trace:
    """One attempt to connect."""

    # The upstream's URL, masked.
    url: str
    started_at: datetime
    steps: list[Step] = field(default_factory=lambda: [Step(name) for name in STEP_NAMES])
    # The portal's sentence on why the attempt failed, if it did.
    failure: str = ""
    # The page from which the browser was sent away.
    next_url: str = ""

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        steps = []
        for step in stored["steps"]:
            exchanges = [Exchange.from_stored(each) for each in step["exchanges"]]
            steps.append(Step(**{**step, "exchanges": exchanges}))
        started_at = datetime.fromisoformat(stored["started_at"])
        return cls(stored["url"], started_at, steps, stored["failure"], stored["next_url"])

    def step(self, name: StepName) -> Step:
        return self.steps[STEP_NAMES.index(name)]

    @property
    def stopped_at(self) -> Step | None:
        """The step that has failed or is waiting. None if the attempt has succeeded."""
        return next((step for step in self.steps if step.status in ("failed", "waiting")), None)
