"""The action `mask`: on a call's arguments, and on all that its upstream sends back."""

import asyncio
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mcp_types import INTERNAL_ERROR

from gateway.callpath.governed_calls import GovernedCall, Proceed
from gateway.callpath.interceptors import Reply
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.large_json.writing import may_be_large
from registry.lib.shares import Shares
from registry.masking.budgets import Budget, ThreadBudget, TooCostly, with_second_try
from registry.masking.mask import WITHHELD, Mask
from registry.masking.masker import Masker
from registry.masking.messages import mask_message
from registry.masking.stored import Walk
from registry.policies.published import PublishedPolicy, masks_of
from registry.policies.quotas import holder_of
from registry.protocol import RpcError
from registry.protocol.tasks import TaskState
from registry.sources.base import Peer

# No single caller or policy can take all threads.
MAX_AT_ONCE = 6
MAX_FOR_A_POLICY = 3
MAX_FOR_A_CALLER = 2
QUEUE_SECONDS = 60
# A notification must keep its place among the others, so it is masked on the event loop.
NOTIFICATION_CPU_SECONDS = 0.03

_threads = ThreadPoolExecutor(MAX_AT_ONCE, "masks")


class _NotMasked(Exception):
    def __init__(self, policy: PublishedPolicy, cause: TooCostly) -> None:
        super().__init__(f"It could not be masked: {cause}.")
        self.policy = policy


class Masking:
    """A policy that only observes is noted if it finds anything, and changes nothing."""

    def __init__(self) -> None:
        self._of_callers = Shares(MAX_FOR_A_CALLER)
        self._of_policies = Shares(MAX_FOR_A_POLICY)

    async def of_arguments(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], proceed: Proceed
    ) -> Reply:
        check = call.check
        policies = _that_look_at("arguments", policies)
        if not policies:
            return await proceed()
        # Pinned values are not masked, since a policy's author has chosen them.
        given = call.unpinned_arguments
        try:
            masked = await self._apply(call, policies, Masker.value, given)
        except _NotMasked as error:
            advice = "Its arguments could not be masked in time. Try shorter ones."
            return call.refuse(error.policy, advice, problem=str(error))
        if masked is not given:
            check.replace_arguments(masked)
            call.request.params = call.request.params | {"arguments": check.arguments}
        return await proceed()

    async def of_results(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], proceed: Proceed
    ) -> Reply:
        policies = _that_look_at("results", policies)
        if masks := masks_of(policies):
            call.request.peer = masked_peer(call.request.peer, masks)
        reply = await proceed()
        if failure := call.request.record.failure:
            # The test API shows the failure's text in place of the reply, so that is masked too.
            failure.args = (masked_at_once(str(failure), masks) or WITHHELD,)
        try:
            if isinstance(reply, RpcError):
                error = await self._apply(call, policies, mask_message, reply.error)
                return reply if error is reply.error else RpcError.relayed(error)
            result: JsonObject = await self._apply(call, policies, mask_message, reply)
        except _NotMasked as error:
            call.note(error.policy, str(error))
            return call.error_of(
                error.policy,
                f"The call has run, but its result is withheld: the policy '{error.policy.name}' "
                "could not mask it in time. Do not repeat a call that changes something. "
                "Ask for less, or tell the portal's admins.",
            )
        if masks == call.request.record.masks:
            call.request.record.masked_result = result
        return result

    async def _apply(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], walk: Walk, value: Any
    ) -> Any:
        """Returns the same object if nothing was replaced. Raises _NotMasked."""
        small_text = None if may_be_large(value) else jsontext.to_text(value)
        for policy in policies:
            if small_text and policy.mask and not policy.mask.may_change(small_text):
                continue
            try:
                masked = await self._mask(call, policy, walk, value, is_small=bool(small_text))
            except TooCostly as cause:
                if not policy.is_observed:
                    raise _NotMasked(policy, cause) from None
                call.note(policy, str(_NotMasked(policy, cause)))
                continue
            if masked is not value:
                call.note(policy)
                if not policy.is_observed:
                    value = masked
        return value

    async def _mask(
        self, call: GovernedCall, policy: PublishedPolicy, walk: Walk, value: Any, *, is_small: bool
    ) -> Any:
        def work(budget: Budget) -> Any:
            assert policy.mask
            masker = Masker(policy.mask, budget)
            masked = walk(masker, value)
            return masked if masker.marks else value

        if is_small:
            try:
                return work(Budget())
            except TooCostly:
                pass
        try:
            async with (
                asyncio.timeout(QUEUE_SECONDS) as queueing,
                self._of_callers.of(holder_of(call.check.caller).id),
                self._of_policies.of(policy),
            ):
                queueing.reschedule(None)
                return await _in_thread(work)
        except TimeoutError:
            raise TooCostly(f"it waited {QUEUE_SECONDS} s behind other slow masks") from None


async def _in_thread(work: Callable[[Budget], Any]) -> Any:
    is_given_up = threading.Event()
    job = asyncio.wrap_future(
        _threads.submit(lambda: work(ThreadBudget(is_wanted=lambda: not is_given_up.is_set())))
    )
    try:
        return await asyncio.shield(job)
    except asyncio.CancelledError:
        # It keeps its slots until its thread is free.
        is_given_up.set()
        await asyncio.gather(job, return_exceptions=True)
        raise


def _that_look_at(place: str, policies: Iterable[PublishedPolicy]) -> list[PublishedPolicy]:
    return [
        policy
        for policy in policies
        if place in policy.places or (policy.is_observed and "records" in policy.places)
    ]


def masked_peer(peer: Peer, masks: Sequence[Mask]) -> Peer:
    """The peer, changed so that what an upstream tells or asks it is masked."""

    async def ask(method: str, params: JsonObject) -> JsonObject:
        masked = masked_at_once(params, masks)
        if masked is None:
            raise RpcError(
                INTERNAL_ERROR, "The question was withheld: it could not be masked in time"
            )
        return await peer.ask(method, masked)

    def notify(method: str, params: JsonObject) -> None:
        peer.notify(method, masked_notification(params, masks))

    def on_task(state: TaskState) -> None:
        message = state.message and (masked_at_once(state.message, masks) or WITHHELD)
        peer.on_task(state._replace(message=message))

    return peer._replace(notify=notify, ask=ask, on_task=on_task)


def masked_notification(params: JsonObject, masks: Sequence[Mask]) -> JsonObject:
    masked: JsonObject | None = masked_at_once(params, masks)
    if masked is not None:
        return masked
    kept = ("level", "progress", "total", "progressToken")
    text = {"data" if "level" in params else "message": WITHHELD}
    return {name: params[name] for name in kept if name in params} | text


def masked_at_once(value: Any, masks: Sequence[Mask]) -> Any:
    """Mask a value on the event loop. Returns None if that takes too long."""

    def work() -> Any:
        budget = Budget(NOTIFICATION_CPU_SECONDS, time.thread_time)
        masked = value
        for mask in masks:
            masked = mask_message(Masker(mask, budget), masked)
        return masked

    try:
        return with_second_try(work)
    except TooCostly:
        return None
