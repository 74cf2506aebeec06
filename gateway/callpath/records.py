"""The record of one call, as it is filled in on the call path."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Literal, NamedTuple, Self

from uuid_utils.compat import uuid7

from registry.access.callers import Caller
from registry.directory.published import PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.masking.mask import Mask
from registry.policies.published import PublishedPolicy
from registry.protocol import RpcError
from registry.protocol.failures import TaskCancelled, TimedOut, UpstreamFailure
from registry.secrets.redaction import Redactor
from registry.sources.base import TaskClient

Outcome = Literal[
    "ok",
    "tool_error",
    "error",
    "failed",
    "timeout",
    "cancelled",
    "input_required",
    "denied",
    "unknown",
    "working",
]


class PolicyNote(NamedTuple):
    """Says that a policy acted on a call, or would have if it were not only observing."""

    policy: PublishedPolicy
    # Why its condition could not be evaluated, or its hook gave no answer. Not for the caller.
    problem: str = ""
    approval_id: str = ""


@dataclass(frozen=True)
class Template:
    """A call's arguments, or its URI, as they were typed in the Test Bench: with {{variables}}."""

    typed: JsonObject | str
    environment_id: int | None


class SecretVariable(str):
    """One of a caller's secrets that is a variable's value. A record keeps the name instead."""

    name: str
    environment_id: int | None

    @classmethod
    def of(cls, name: str, value: str, environment_id: int | None) -> Self:
        secret = cls(value)
        secret.name = name
        secret.environment_id = environment_id
        return secret


@dataclass(slots=True)
class CallRecord:
    caller: Caller
    route_key: str
    bundle: PublishedBundle
    method: str
    # As the upstream knows it, and as the caller does.
    name: str
    exposed_name: str
    arguments: JsonObject
    template: Template | None = None
    # Version 7 is ordered by time, so new records go to the end of their index.
    id: uuid.UUID = field(default_factory=uuid7)
    started_at: datetime = field(default_factory=partial(datetime.now, UTC))
    duration_ms: float = 0
    # What the caller is told. None if the call was cancelled.
    reply: JsonObject | RpcError | None = None
    # Set if the upstream gave no answer.
    failure: UpstreamFailure | None = None
    # False if the call provably did not reach the upstream. True also if that is unknown.
    was_sent: bool = False
    # What the client calls itself, or else the name of its OAuth registration.
    client: str = ""
    policy_notes: tuple[PolicyNote, ...] = ()
    refused_by: PublishedPolicy | None = None
    # True if the gateway itself refused it, for a lack of rights or for invalid arguments.
    is_refused: bool = False
    # True if the name or URI does not exist, or is hidden from the caller.
    is_unknown: bool = False
    # All masks of the call, whatever their `in`. They apply to all that is stored or logged of it.
    masks: tuple[Mask, ...] = ()
    # The upstream's result, if all of those masks were applied to it already.
    masked_result: JsonObject | None = None
    # Set once the call was answered with a task. It is sealed, as the task's ID is.
    task_ticket: str = ""
    # True for a task that goes on. It is recorded again when it ends.
    is_unfinished: bool = False
    # For a task that another process had started: how to find it upstream, or "" if it is lost.
    resumption: str | None = None
    # The record of the script that has made the call.
    parent_id: uuid.UUID | None = None

    @property
    def is_resumed(self) -> bool:
        """Whether it has passed its policies in another process. Its arguments are then unknown."""
        return self.resumption is not None

    @property
    def policy(self) -> PublishedPolicy | None:
        """The policy that refused it, or else one that observed it, or else the last that acted."""
        if self.refused_by or not self.policy_notes:
            return self.refused_by
        observing = (note.policy for note in self.policy_notes if note.policy.is_observed)
        return next(observing, self.policy_notes[-1].policy)

    @property
    def tool_name(self) -> str | None:
        """None for a prompt or a resource."""
        return self.name if self.method == "tools/call" else None

    @property
    def is_named_by_caller(self) -> bool:
        """Whether its name is the caller's own text, as a URI is, and so may need masking."""
        return self.method == "resources/read" or self.is_unknown

    @property
    def redactor(self) -> Redactor:
        return self.bundle.spec.redactor.including(self.caller.secrets)

    @property
    def outcome(self) -> Outcome:
        if self.is_unfinished:
            return "working"
        if self.refused_by or self.is_refused:
            return "denied"
        if self.is_unknown:
            return "unknown"
        if self.failure and not isinstance(self.failure, TaskCancelled):
            return "timeout" if isinstance(self.failure, TimedOut) else "failed"
        if self.failure or self.reply is None:
            return "cancelled"
        if isinstance(self.reply, RpcError):
            return "error"
        if self.reply.get("resultType") == "input_required":
            return "input_required"
        return "tool_error" if self.reply.get("isError") else "ok"

    def result(self) -> JsonObject:
        if isinstance(self.reply, RpcError):
            raise self.reply
        return self.reply or {}


@dataclass(eq=False)
class RecordedTaskClient(TaskClient):
    """Is given its call's record, so that the record can be stored before the call has ended."""

    record: CallRecord | None = None
