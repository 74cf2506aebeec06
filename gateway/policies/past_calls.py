"""What a policy would have done with a recorded call.

The record gives the caller's name, user and teams. Rights, hints and other policies are today's.
"""

import json
from collections import Counter
from dataclasses import replace
from datetime import datetime
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple
from uuid import UUID

from gateway.policies.past_masking import PastMasking
from registry.access.callers import Caller
from registry.directory.published import Directory, PublishedBundle
from registry.policies.checks import PolicyCheck
from registry.policies.published import PublishedPolicy
from registry.policies.quotas import Window, subjects_of, window_of
from registry.sources.base import Item, TwoSpellings
from registry.sources.spec import BundleSpec

# How many callers, and how many tools, a dry run remembers.
MAX_REMEMBERED = 20_000

_HINTS = frozenset({"tool.readOnly", "tool.destructive", "tool.annotations"})


class PastCall(NamedTuple):
    """The columns of a record that a dry run reads."""

    id: UUID
    started_at: datetime
    caller_id: str
    caller_name: str
    user_id: int | None
    user: str | None
    teams: str | None
    route_key: str
    bundle_id: str
    name: str
    outcome: str
    policy: str | None
    replayable: bool
    # Last, since they are read only if they are needed.
    arguments: str = ""
    reply: str = ""


class Verdict(Enum):
    PASSES = auto()
    APPLIES = auto()
    # It applies, because its condition could not be evaluated.
    UNEVALUATED = auto()
    UNDECIDED = auto()


class _Tool(NamedTuple):
    bundle: PublishedBundle
    item: Item
    is_published: bool
    # The other policies that may pin its arguments.
    pins: list[PublishedPolicy]


class Judge:
    """Decides what one policy would have done. Give it the calls oldest first, for quotas."""

    def __init__(self, policy: PublishedPolicy, directory: Directory) -> None:
        self._policy = policy
        self._directory = directory
        self._team_ids = {team.name: team_id for team_id, team in directory.teams.items()}
        self._caller_of = lru_cache(MAX_REMEMBERED)(self._make_caller)
        self._tool_of = lru_cache(MAX_REMEMBERED)(self._find_tool)
        self._needs_hints = bool(policy.variables & _HINTS)
        self._window: Window | None = None
        # By subject, within that window.
        self._counts = Counter[str]()
        self.masking = PastMasking(policy) if policy.mask else None

    def verdict(self, call: PastCall) -> Verdict:
        tool = self._tool_of(call.bundle_id, call.name)
        via = self._directory.routes.get(call.route_key)
        if tool is None or not self._policy.fits_bundle(call.bundle_id, tool.bundle.owners_at(via)):
            return Verdict.PASSES
        caller = self._caller_of(
            call.caller_id, call.caller_name, call.user_id, call.user, call.teams
        )
        check = PolicyCheck(caller, self._directory, via, tool.bundle, tool.item, call.started_at)
        fits = self._fits(call, check)
        if fits is False:
            return Verdict.PASSES
        if fits is None or self._lacks_what_it_needs(call, tool):
            return Verdict.UNDECIDED
        verdict = self._verdict_of_condition(call, check, tool)
        if self._policy.action == "limit" and verdict is not Verdict.PASSES:
            return verdict if self._exceeds_quota(call, caller) else Verdict.PASSES
        if self.masking and verdict is not Verdict.PASSES:
            finds = self.masking.finds_any(call.arguments, call.reply)
            if finds is None:
                return Verdict.UNDECIDED
            return verdict if finds else Verdict.PASSES
        return verdict

    def _fits(self, call: PastCall, check: PolicyCheck) -> bool | None:
        """Whether the policy's lists of callers, teams and routes fit. None if that is unknown."""
        match = self._policy.match
        caller = check.caller
        answers: list[bool | None] = []
        if match.callers:
            answers.append(
                None if _lacks_user(call) else match.callers.fit(caller.user_name or caller.name)
            )
        if match.teams:
            answers.append(None if call.teams is None else match.teams.fit_any(caller.team_names))
        if match.routes:
            is_known = caller.is_anonymous or call.caller_id in self._directory.callers
            called = [call.route_key] if call.route_key else []
            fits_a_route = match.routes.fit_any(called + check.route_keys)
            # A caller that no longer exists may have had the tool through some other route.
            answers.append(fits_a_route if fits_a_route or is_known else None)
        if False in answers:
            return False
        return None if None in answers else True

    def _lacks_what_it_needs(self, call: PastCall, tool: _Tool) -> bool:
        policy = self._policy
        counts_by_team = policy.by == "team" or (policy.by == "user" and call.user_id is None)
        return (
            ("args" in policy.variables and not call.replayable)
            or ("caller.user" in policy.variables and _lacks_user(call))
            or (call.teams is None and (counts_by_team or "caller.teams" in policy.variables))
            or (self._needs_hints and not tool.is_published)
        )

    def _verdict_of_condition(self, call: PastCall, check: PolicyCheck, tool: _Tool) -> Verdict:
        if call.arguments and "args" in self._policy.variables:
            pins = [pin for pin in tool.pins if check.fits(pin) and check.verdict(pin).applies]
            try:
                check.set_arguments(json.loads(call.arguments), pins)
            except TwoSpellings:
                return Verdict.UNEVALUATED
        applies, problem = check.verdict(self._policy)
        if problem:
            return Verdict.UNEVALUATED
        return Verdict.APPLIES if applies else Verdict.PASSES

    def _exceeds_quota(self, call: PastCall, caller: Caller) -> bool:
        policy = self._policy
        is_refused_earlier = call.outcome == "denied" and call.policy != policy.name
        if is_refused_earlier or call.outcome == "input_required":
            return False
        if self._window is None or call.started_at >= self._window.end:
            self._window = window_of(policy.per, call.started_at)
            self._counts.clear()
        subject_ids = [subject.id for subject in subjects_of(policy, caller)]
        if any(self._counts[each] >= policy.calls for each in subject_ids):
            return True
        self._counts.update(subject_ids)
        return False

    def _make_caller(
        self, caller_id: str, name: str, user_id: int | None, user: str | None, teams: str | None
    ) -> Caller:
        present, _ = self._directory.callers.get(caller_id, (Caller(caller_id, name), None))
        team_names = (teams or "").split()
        for team in team_names:
            # A team that was deleted or renamed gets an ID that no other has.
            self._team_ids.setdefault(team, -len(self._team_ids) - 1)
        pairs = tuple((self._team_ids[team], team) for team in team_names)
        return replace(present, name=name, user_id=user_id, user_name=user or "", teams=pairs)

    def _find_tool(self, bundle_id: str, name: str) -> _Tool | None:
        """Returns None if the policy does not fit the tool's name."""
        bundle = self._directory.bundles.get(bundle_id) or PublishedBundle(
            BundleSpec(bundle_id, "custom")
        )
        policy = self._policy
        if not policy.fits_tool(name):
            return None
        item = bundle.tools_by_name.get(name)
        pins = [
            other
            for other in self._directory.policies.for_listings
            if other.action == "pin" and other.name != policy.name and other.fits_tool(name)
        ]
        return _Tool(bundle, item or Item(name, name, {"inputSchema": {}}), item is not None, pins)


def _lacks_user(call: PastCall) -> bool:
    return call.user is None and call.user_id is not None
