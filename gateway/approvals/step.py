"""The action `approve`: a call goes on only if each of its policies has an approval to spend."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from gateway.approvals import store
from gateway.approvals.waiting import Wait, awaited_among
from gateway.approvals.watching import Watcher
from gateway.callpath.governed_calls import APPROVAL_MEMBER, GovernedCall, Proceed
from gateway.callpath.interceptors import Reply
from gateway.models.approvals import Approval, Approvers, Status
from gateway.policies.database_turns import DatabaseDown, DatabaseTurns
from registry.lib.shares import Shares
from registry.policies.published import PublishedPolicy
from registry.policies.quotas import holder_of

# How many calls of one user, team or key may wait. Further ones get their link without waiting.
MAX_WAITING = 100

_NO_PERSON = (
    "It needs the approval of the person behind the call, and this caller has none. "
    "Use a personal key, or sign in with OAuth."
)
_STORE_DOWN = "It needs an approval, and the portal cannot reach its database. Try again later."
_POLICIES_CHANGED = "The tool's policies have changed while the call waited. Make the call again."
_TOOL_CHANGED = (
    "The tool has gone, or its bundle has changed, since the call was made. Make the call again."
)
_USED = (
    "An identical call has already used the approval. "
    "Make the call again only if you want the tool to run a second time."
)
_WHOSE = {
    Approvers.ADMINS: "an admin's",
    Approvers.TEAM: "a team maintainer's",
    Approvers.CALLER: "your user's",
}


class AwaitApprovals:
    def __init__(self) -> None:
        self._database = DatabaseTurns(
            "The database does not answer, so calls that need an approval are refused"
        )
        self._watcher = Watcher(self._database)
        self._waiting = Shares(MAX_WAITING)

    async def __call__(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], proceed: Proceed
    ) -> Reply:
        for policy in policies:
            if policy.approvers == Approvers.CALLER and call.check.caller.user_id is None:
                return call.refuse(policy, _NO_PERSON)
        holder_id = holder_of(call.check.caller).id
        try:
            approvals = await self._obtain(call, policies, holder_id)
            if refusal := _refusal(call, policies, approvals):
                return refusal
            if not await _has_same_tool(call):
                return call.refuse(policies[0], _TOOL_CHANGED)
            return await self._spend_and_proceed(call, policies[0], approvals, holder_id, proceed)
        except store.CannotRequest as error:
            return call.refuse(error.policy, str(error))
        except DatabaseDown:
            return call.refuse(policies[0], _STORE_DOWN)

    async def _obtain(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], holder_id: str
    ) -> list[Approval]:
        approvals = await self._database.run(
            holder_id, partial(store.find_or_request, call, policies)
        )
        for policy, approval in zip(policies, approvals, strict=True):
            call.approval_ids[policy] = str(approval.pk)
            call.note(policy)
        awaited = awaited_among(approvals)
        share = self._waiting.of(holder_id)
        if not awaited or share.locked():
            return approvals
        seconds = max(policy.wait_seconds for policy in policies)
        async with share:
            wait = Wait(call, approvals, self._database, self._watcher)
            return await wait.run(seconds, _url_of(call, awaited[0]))

    async def _spend_and_proceed(
        self,
        call: GovernedCall,
        policy: PublishedPolicy,
        approvals: list[Approval],
        holder_id: str,
        proceed: Proceed,
    ) -> Reply:
        # A task, so that a call that is cancelled meanwhile can still learn what to give back.
        spending = asyncio.create_task(
            self._database.run_or_undo(holder_id, partial(store.spend, approvals))
        )
        reply = None
        try:
            if not await asyncio.shield(spending):
                return call.refuse(policy, _USED, meta={APPROVAL_MEMBER: str(approvals[0].pk)})
            reply = await proceed()
            return reply
        finally:
            if not call.has_run(reply):
                await asyncio.shield(self._give_back(holder_id, approvals, spending))

    async def _give_back(
        self, holder_id: str, approvals: list[Approval], spending: asyncio.Task[bool]
    ) -> None:
        with suppress(DatabaseDown):
            if await spending:
                await self._database.run(holder_id, partial(store.give_back, approvals))


def _url_of(call: GovernedCall, approval: Approval) -> str:
    return call.request.catalog.directory.public_url + approval.path


async def _has_same_tool(call: GovernedCall) -> bool:
    """A task may have waited for hours. Its call must not go to the bundle's old address."""
    catalog = call.request.catalog
    record = call.request.record
    if catalog.is_current:
        return True
    renewed = await catalog.renewed()
    tool = renewed.tools.original(record.bundle.id, record.name) if renewed else None
    return tool is not None and tool.bundle.spec == record.bundle.spec


def _refusal(
    call: GovernedCall, policies: Sequence[PublishedPolicy], approvals: list[Approval]
) -> Reply | None:
    """Say why the call cannot run now. Returns None if it can."""
    policy_of = dict(zip(approvals, policies, strict=True))
    if unapproved := [each for each in approvals if each.status != Status.APPROVED]:
        # A denied or expired request is reported before a pending one, since waiting cannot help.
        approval = min(unapproved, key=lambda each: each.status == Status.PENDING)
        policy = policy_of[approval]
        return call.refuse(
            policy, _advice(call, approval), meta={APPROVAL_MEMBER: str(approval.pk)}
        )
    if not call.check.has_same_policies_in(call.request.catalog.directory):
        return call.refuse(policies[0], _POLICIES_CHANGED)
    return None


def _advice(call: GovernedCall, approval: Approval) -> str:
    until = f"{approval.expires_at:%Y-%m-%dT%H:%M:%SZ}"
    match approval.status:
        case Status.PENDING:
            return (
                f"It waits for {_WHOSE[Approvers(approval.approvers)]} approval at "
                f"{_url_of(call, approval)} (until {until}). Tell your user. Once it is approved, "
                "make the same call again, with the same arguments."
            )
        case Status.DENIED:
            reason = f" The reason: {call.without_pins(approval.reason)}" if approval.reason else ""
            return f"Its approval was denied by {approval.decided_by}. Do not repeat it.{reason}"
        case Status.USED:
            return _USED
        case _:
            return "Its request for approval has expired. To make a new one, call again."
