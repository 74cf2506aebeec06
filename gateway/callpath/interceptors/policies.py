"""Applying the policies that fit a call. A call that no policy fits passes straight on."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Protocol

from gateway.callpath.costly_conditions import CostlyConditions
from gateway.callpath.governed_calls import GovernedCall, Proceed
from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.masking import Masking
from registry.policies.checks import PolicyCheck, stand_in_for
from registry.policies.listing import may_apply
from registry.policies.published import LISTING_ACTIONS, Action, PublishedPolicy, masks_of
from registry.sources.base import TwoSpellings

# In observe mode these steps still run, since only they can tell what the policy would do.
_OBSERVED_BY_STEP = ("mask", "limit")
_DEFAULT_ADVICE = "Do not repeat it as it is. If you need it, ask the portal's admins."
_UNEVALUATED_ADVICE = "The policy could not judge it, so look for a missing or malformed argument."


class PolicyStep(Protocol):
    async def __call__(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], proceed: Proceed
    ) -> Reply:
        """Carry out one action for the policies that apply: `await proceed()`, or refuse.

        Only the steps of `mask` and `limit` get policies that observe.
        """


async def _deny(call: GovernedCall, policies: Sequence[PublishedPolicy], proceed: Proceed) -> Reply:
    policy = policies[0]
    advice = policy.message or _DEFAULT_ADVICE
    if policy in call.problems:
        advice = f"{_UNEVALUATED_ADVICE} {policy.message}".strip()
    return call.refuse(policy, advice)


class ApplyPolicies:
    """`hide` needs no step: the catalog lacks a hidden tool, so its call never gets here."""

    def __init__(self, steps: Mapping[Action, PolicyStep]) -> None:
        self._masking = Masking()
        self._steps: dict[Action, PolicyStep] = {"mask": self._mask_arguments, **steps}
        self._costly_conditions = CostlyConditions()

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        catalog = request.catalog
        record = request.record
        bundle = record.bundle
        directory = catalog.directory
        policies = directory.policies
        if not policies.all or not policies.for_tool(
            bundle.id, bundle.owners_at(catalog.route), record.tool_name
        ):
            return await proceed(request)
        is_tool = record.tool_name is not None
        item = request.item if is_tool and request.item else stand_in_for(record.name)
        check = PolicyCheck(catalog.caller, directory, catalog.route, bundle, item, is_tool=is_tool)
        fitting = check.fitting()
        call = GovernedCall(request, check)
        if record.is_resumed:
            masking = [each for each in fitting if each.mask and may_apply(each, check)]
            record.masks = masks_of(masking)
            return await self._masking.of_results(call, masking, partial(proceed, request))
        if refusal := await self._pin(call, fitting):
            return refusal
        guards = [policy for policy in fitting if policy.action not in LISTING_ACTIONS]
        applying = await self._applying(call, guards)
        record.masks = masks_of(applying)
        if not applying:
            return await proceed(request)
        return await self._chain(call, applying, partial(proceed, request))()

    async def _pin(self, call: GovernedCall, fitting: list[PublishedPolicy]) -> Reply | None:
        """Apply the pins to the arguments. Returns a refusal if one is spelled in two ways."""
        request = call.request
        for_listings = [policy for policy in fitting if policy.action in LISTING_ACTIONS]
        applying = await self._applying(call, for_listings) if for_listings else []
        pins = [policy for policy in applying if policy.action == "pin"]
        try:
            call.check.set_arguments(request.record.arguments, pins)
        except TwoSpellings as error:
            for policy in fitting:
                if policy.reads_arguments and not policy.is_observed:
                    return call.refuse(policy, f"Invalid arguments: {error}.")
        for policy in pins:
            call.note(policy)
        if pins:
            # The record keeps the caller's own arguments, since the caller can read it.
            request.params = request.params | {"arguments": call.check.arguments}
        return None

    async def _mask_arguments(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], proceed: Proceed
    ) -> Reply:
        """Mask the arguments. After a guest's mask, ask the other policies again.

        A guest is a team's policy on a bundle that the team does not own. Its mask must not turn
        the arguments into ones that an admin's or the owner's policy would have stopped.
        """
        check = call.check
        guest = next(
            (each for each in policies if check.is_guest(each) and each.reads_arguments), None
        )
        if guest is None:
            return await self._masking.of_arguments(call, policies, proceed)
        guards = [
            policy
            for policy in check.fitting()
            if "args" in policy.variables and not (policy.is_observed or check.is_guest(policy))
        ]
        passed = set(guards) - set(await self._applying(call, guards))

        async def proceed_if_still_passed() -> Reply:
            if applying := await self._applying(call, [each for each in guards if each in passed]):
                return call.refuse(
                    applying[0],
                    f"The policy '{guest.name}' masked the arguments, and they are not allowed "
                    "in that form.",
                )
            return await proceed()

        return await self._masking.of_arguments(call, policies, proceed_if_still_passed)

    async def _applying(
        self, call: GovernedCall, policies: list[PublishedPolicy]
    ) -> list[PublishedPolicy]:
        """Find the policies that have something to do. Those that only observe are noted."""
        check = call.check
        applying = []
        for policy in policies:
            verdict = check.quick_verdict(policy)
            if verdict is None:
                verdict = await self._costly_conditions.verdict(check, policy)
            if not verdict.applies:
                continue
            if verdict.problem:
                problem = call.without_pins(verdict.problem)
                call.problems[policy] = f"Its condition could not be evaluated: {problem}."
            if policy.is_observed and policy.action not in _OBSERVED_BY_STEP:
                call.note(policy)
            else:
                applying.append(policy)
        return applying

    def _chain(
        self, call: GovernedCall, applying: list[PublishedPolicy], proceed: Proceed
    ) -> Proceed:
        if masking := [policy for policy in applying if policy.mask]:
            # Innermost, so that it leaves alone what the policies themselves say, such as a link.
            proceed = partial(self._masking.of_results, call, masking, proceed)
        # The policies are already sorted by action.
        groups = [
            (action, list(group)) for action, group in groupby(applying, attrgetter("action"))
        ]
        for action, policies in reversed(groups):
            # An action that this call path cannot carry out refuses the call.
            proceed = partial(self._steps.get(action, _deny), call, policies, proceed)
        return proceed
