"""The turns of a conversation: a user's message, and each model's answer with its tool calls.

A tool's result is a part of its call, so that no trimming or crash can part the two. Turns are
stored through `asdict`, which makes the names of these fields a stored format.
"""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from registry.lib.jsontext import JsonObject

CallState = Literal["waiting", "running", "ok", "error", "declined", "pending", "stopped"]

# The rule-based planner's name among the names of models.
PLANNER_NAME = "rules"


def new_call_id() -> str:
    """Make an ID of nine letters and digits, which is all that the strictest vendor accepts."""
    return secrets.token_hex(5)[:9]


@dataclass
class ToolCall:
    id: str
    # The name and the arguments as the model wrote them.
    function: str
    arguments_text: str
    # What a vendor wants back with the call, such as Gemini's signature.
    extra: JsonObject = field(default_factory=dict)
    # Of the tool that really runs. For execute_tool, that is the one which it names.
    exposed_name: str = ""
    name: str = ""
    arguments: JsonObject = field(default_factory=dict)
    state: CallState = "waiting"
    result: Any = None
    # The result as the text that the model is sent, and whether that text was cut.
    for_model: str = ""
    is_cut: bool = False
    duration_ms: float | None = None
    # Its ID in History, if it was recorded.
    record_id: str = ""
    has_app: bool = False


@dataclass
class Reply:
    """One message of the assistant's."""

    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    # None if the provider does not say.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    # What the model wants back with this message: members such as `reasoning_content`, and the
    # text of its content's thinking parts.
    extra: JsonObject = field(default_factory=dict)
    thinking: str = ""

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        calls = [ToolCall(**call) for call in stored["calls"]]
        return cls(**{**stored, "calls": calls})

    @property
    def is_empty(self) -> bool:
        """A request that failed, or was stopped at once, leaves an empty reply."""
        return not (self.text or self.calls)


@dataclass(frozen=True)
class Usage:
    """The tokens and the cost of several replies together."""

    input_tokens: int
    output_tokens: int
    # None if no reply has a price.
    cost: float | None

    @classmethod
    def of(cls, replies: list[Reply]) -> Self:
        costs = [reply.cost for reply in replies if reply.cost is not None]
        return cls(
            input_tokens=sum(reply.input_tokens or 0 for reply in replies),
            output_tokens=sum(reply.output_tokens or 0 for reply in replies),
            cost=sum(costs) if costs else None,
        )


@dataclass
class Answer:
    """All that one model did in one turn: a reply for each round of the agent loop."""

    model: str
    replies: list[Reply] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    error: str = ""
    has_timed_out: bool = False
    # None until it has ended.
    duration_ms: float | None = None

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        replies = [Reply.from_stored(reply) for reply in stored["replies"]]
        return cls(**{**stored, "replies": replies})

    @property
    def calls(self) -> list[ToolCall]:
        return [call for reply in self.replies for call in reply.calls]

    @property
    def usage(self) -> Usage:
        return Usage.of(self.replies)


@dataclass(frozen=True)
class Insertion:
    """A prompt or a resource that the user has fetched into a message."""

    kind: str
    title: str
    text: str


@dataclass
class Turn:
    text: str
    insertions: list[Insertion] = field(default_factory=list)
    # One for each model that the message went to.
    answers: list[Answer] = field(default_factory=list)

    @classmethod
    def from_stored(cls, stored: JsonObject) -> Self:
        insertions = [Insertion(**insertion) for insertion in stored["insertions"]]
        answers = [Answer.from_stored(answer) for answer in stored["answers"]]
        return cls(stored["text"], insertions, answers)

    def answer_for(self, model_names: Collection[str]) -> Answer | None:
        """Return the answer that a model goes on from, given the names that it has had.

        That is its own, or else the first that did not fail, or else the first that says anything.
        """
        usable = [
            answer for answer in self.answers if not all(reply.is_empty for reply in answer.replies)
        ]
        own = [answer for answer in usable if answer.model in model_names]
        whole = [answer for answer in usable if not answer.error]
        return next(iter(own or whole or usable), None)


@dataclass(frozen=True)
class Controls:
    """The settings below the Playground's message box that the agent loop reads."""

    system_prompt: str = ""
    calls_at_once: bool = True
    temperature: float = 0.6
    # In messages.
    context_length: int = 20
