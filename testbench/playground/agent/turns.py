"""A conversation's turns. A tool's result is a part of its call, so the two cannot be parted."""

import secrets
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from registry.lib.jsontext import JsonObject

CallState = Literal["waiting", "running", "ok", "error", "declined", "pending", "stopped"]

RULES = "rules"


def new_call_id() -> str:
    """Nine letters and digits, which is all that the strictest vendor takes."""
    return secrets.token_hex(5)[:9]


@dataclass
class ToolCall:
    id: str
    # As the model wrote them.
    function: str
    arguments_text: str
    # What a vendor wants back with the call, such as Gemini's signature.
    extra: JsonObject = field(default_factory=dict)
    # Of the tool that is really meant, which execute_tool only names.
    exposed_name: str = ""
    name: str = ""
    arguments: JsonObject = field(default_factory=dict)
    state: CallState = "waiting"
    result: Any = None
    for_model: str = ""
    is_cut: bool = False
    duration_ms: float | None = None
    record_id: str = ""


@dataclass
class Reply:
    """One message of the assistant's."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    # None if the provider does not say.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


@dataclass
class Answer:
    """All that one model did for one question."""

    model: str
    replies: list[Reply] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    error: str = ""
    has_timed_out: bool = False
    duration_ms: float | None = None

    @property
    def calls(self) -> list[ToolCall]:
        return [call for reply in self.replies for call in reply.calls]

    @property
    def spending(self) -> "Spending":
        return Spending.of(self.replies)


@dataclass(frozen=True)
class Spending:
    input_tokens: int
    output_tokens: int
    cost: float | None

    @classmethod
    def of(cls, replies: list[Reply]) -> Self:
        costs = [reply.cost for reply in replies if reply.cost is not None]
        return cls(
            sum(reply.input_tokens or 0 for reply in replies),
            sum(reply.output_tokens or 0 for reply in replies),
            sum(costs) if costs else None,
        )


@dataclass(frozen=True)
class Insertion:
    kind: str
    title: str
    text: str


@dataclass
class Turn:
    text: str
    insertions: list[Insertion] = field(default_factory=list)
    # Several, if the question went to several models.
    answers: list[Answer] = field(default_factory=list)

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        def reply(each: JsonObject) -> Reply:
            return Reply(**{**each, "calls": [ToolCall(**call) for call in each["calls"]]})

        answers = [
            Answer(**{**each, "replies": list(map(reply, each["replies"]))})
            for each in stored["answers"]
        ]
        return cls(stored["text"], [Insertion(**each) for each in stored["insertions"]], answers)

    def answer_for(self, model: str) -> Answer | None:
        """That model's own past: its own column, or else the first that says anything."""
        said = [answer for answer in self.answers if answer.replies]
        return next((answer for answer in said if answer.model == model), said[0] if said else None)


@dataclass(frozen=True)
class Controls:
    system_prompt: str = ""
    calls_at_once: bool = True
    temperature: float = 0.6
    # In messages.
    context_length: int = 20
