"""A call that some policies apply to, and the result with which one of them refuses it."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mcp_types import INTERNAL_ERROR

from gateway.callpath.interceptors import CallRequest, Reply
from gateway.callpath.records import PolicyNote
from registry.lib.jsontext import JsonObject
from registry.policies.checks import PolicyCheck
from registry.policies.published import PublishedPolicy
from registry.protocol import RpcError, tool_error
from registry.secrets.redaction import REDACTED

POLICY_MEMBER = "toolwharf/policy"
APPROVAL_MEMBER = "toolwharf/approvalId"

Proceed = Callable[[], Awaitable[Reply]]


def _scalars_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _scalars_in(member)
    elif type(value) in (str, int, float) and value != "":
        yield str(value)


@dataclass(slots=True)
class GovernedCall:
    request: CallRequest
    # Has the arguments as they will be sent, and which of them are pinned.
    check: PolicyCheck
    # For each policy that applies because its condition could not be evaluated, the reason.
    problems: dict[PublishedPolicy, str] = field(default_factory=dict)
    approval_ids: dict[PublishedPolicy, str] = field(default_factory=dict)

    @property
    def unpinned_arguments(self) -> JsonObject:
        """The arguments that are the caller's own."""
        check = self.check
        return {name: value for name, value in check.arguments.items() if name not in check.pinned}

    def has_run(self, reply: Reply | None) -> bool:
        """Whether the call may have run. A call that asks for input runs in its last round."""
        asks_for_input = isinstance(reply, dict) and reply.get("resultType") == "input_required"
        return self.request.record.was_sent and not asks_for_input

    def without_pins(self, text: str) -> str:
        """Take the pinned values out of a text for the caller."""
        for value in sorted(set(_scalars_in(self.check.pinned)), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", REDACTED, text)
        return text

    def note(self, policy: PublishedPolicy, problem: str = "") -> None:
        """Record that the policy acted on the call, or would have if it were not observing."""
        record = self.request.record
        others = (note for note in record.policy_notes if note.policy is not policy)
        note = PolicyNote(
            policy, problem or self.problems.get(policy, ""), self.approval_ids.get(policy, "")
        )
        record.policy_notes = (*others, note)

    def refuse(
        self,
        policy: PublishedPolicy,
        advice: str,
        *,
        problem: str = "",
        meta: JsonObject | None = None,
    ) -> Reply:
        """Make the refusal. `advice` says why and what to do; only the record gets `problem`."""
        self.note(policy, problem)
        self.request.record.refused_by = policy
        text = f"The policy '{policy.name}' stopped this call, so it has not run. {advice}"
        return self.error_of(policy, text, meta)

    def error_of(self, policy: PublishedPolicy, text: str, meta: JsonObject | None = None) -> Reply:
        members = {POLICY_MEMBER: policy.name, **(meta or {})}
        if self.request.record.tool_name is None:
            return RpcError(INTERNAL_ERROR, text, members)
        return tool_error(text) | {"_meta": members}
