"""The trials of an ask case. A run stores them, which makes these fields a stored format."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from registry.lib.jsontext import JsonObject

# An error is the provider's, and says nothing of the model's choice.
TrialStatus = Literal["pass", "fail", "error"]


class Line(NamedTuple):
    """One line of a transcript."""

    kind: Literal["user", "model", "call", "result", "not run", "notice"]
    text: str


@dataclass(frozen=True)
class Trial:
    model: str
    # "published" or "held", where a run tests a held change. Otherwise it is empty.
    snapshot: str
    status: TrialStatus
    reason: str = ""
    transcript: list[Line] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    # None if the model has no prices.
    cost: float | None = None

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        return cls(**{**stored, "transcript": [Line(*line) for line in stored["transcript"]]})

    @classmethod
    def from_json(cls, sent: JsonObject) -> Self:
        transcript = [Line(line["kind"], line["text"]) for line in sent["transcript"]]
        usage = sent["inputTokens"], sent["outputTokens"], sent["cost"]
        snapshot = sent["snapshot"] or ""
        return cls(sent["model"], snapshot, sent["status"], sent["reason"], transcript, *usage)

    def as_json(self) -> JsonObject:
        return {
            "model": self.model,
            "snapshot": self.snapshot or None,
            "status": self.status,
            "reason": self.reason,
            "transcript": [line._asdict() for line in self.transcript],
            "inputTokens": self.input_tokens,
            "outputTokens": self.output_tokens,
            "cost": self.cost,
        }

    def with_texts(self, change: Callable[[str], str]) -> Self:
        transcript = [Line(line.kind, change(line.text)) for line in self.transcript]
        return replace(self, reason=change(self.reason), transcript=transcript)


@dataclass(frozen=True)
class Series:
    """The trials of one model on one snapshot."""

    model: str
    snapshot: str
    trials: list[Trial]

    @property
    def title(self) -> str:
        return f"{self.model}, on the {self.snapshot} snapshot" if self.snapshot else self.model

    def count(self, status: TrialStatus) -> int:
        return sum(trial.status == status for trial in self.trials)

    @property
    def summary(self) -> str:
        passed, errors = self.count("pass"), self.count("error")
        sentences = []
        if judged := len(self.trials) - errors:
            sentences.append(f"{passed} of {judged} passed ({passed / judged:.0%}).")
        if errors:
            sentences.append(f"The provider failed in {errors} of the trials.")
        tokens_in = sum(trial.input_tokens for trial in self.trials)
        tokens_out = sum(trial.output_tokens for trial in self.trials)
        costs = [trial.cost for trial in self.trials if trial.cost is not None]
        if tokens_in or tokens_out:
            cost = f", ${sum(costs):.4f}" if costs else ""
            sentences.append(f"{tokens_in:,} tokens in, {tokens_out:,} out{cost}.")
        return f"{self.title}: {' '.join(sentences)}"


def series_of(trials: Iterable[Trial]) -> list[Series]:
    grouped: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        grouped.setdefault((trial.model, trial.snapshot), []).append(trial)
    return [Series(model, snapshot, each) for (model, snapshot), each in grouped.items()]
