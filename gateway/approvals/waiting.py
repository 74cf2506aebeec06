"""One call's wait for the decisions on its approvals."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from gateway.approvals import store
from gateway.approvals.elicitation import ask_caller
from gateway.approvals.progress import showing_the_wait
from gateway.approvals.watching import Watcher
from gateway.callpath.governed_calls import GovernedCall
from gateway.models.approvals import Approval, Approvers, NotPending, Status
from gateway.policies.database_turns import DatabaseTurns
from registry.events.audit_trail import Author
from registry.lib import limits
from registry.policies.quotas import holder_of
from registry.sources.base import Peer

T = TypeVar("T")

# A wait ends this long before its script's time does, so that the script's error has the link.
SCRIPT_RESERVE_SECONDS = 10


def awaited_among(approvals: Sequence[Approval]) -> list[Approval]:
    """List the pending approvals, or none if the call cannot run even with those."""
    if any(each.status not in (Status.PENDING, Status.APPROVED) for each in approvals):
        return []
    return [each for each in approvals if each.status == Status.PENDING]


def _is_in_task(peer: Peer) -> bool:
    task = peer.script.chain[0].task if peer.script else peer.task
    return task is not None and task.is_polling


def _longest_wait(peer: Peer) -> float:
    if peer.script:
        elapsed = time.monotonic() - peer.script.chain[0].started_at
        return limits.MAX_CALL_SECONDS - SCRIPT_RESERVE_SECONDS - elapsed
    return limits.MAX_TASK_SECONDS if _is_in_task(peer) else limits.MAX_CALL_SECONDS


class Wait:
    def __init__(
        self,
        call: GovernedCall,
        approvals: list[Approval],
        database: DatabaseTurns,
        watcher: Watcher,
    ) -> None:
        self._call = call
        self._approvals = approvals
        self._database = database
        self._watcher = watcher

    async def run(self, seconds: float, url: str) -> list[Approval]:
        """Wait, and return the approvals' new states. Time in a client's dialog does not count."""
        request = self._call.request
        with showing_the_wait(request, url), suppress(TimeoutError):
            limit = _longest_wait(request.peer)
            if _is_in_task(request.peer):
                # No request is held open, so it waits until the approval is decided or expires.
                seconds = limit
            async with asyncio.timeout(limit):
                for approval in self._approvals:
                    if approval.approvers == Approvers.CALLER and approval in self._awaited:
                        await self._ask_in_client(approval)
                async with asyncio.timeout(seconds):
                    while self._awaited:
                        await self._watcher.wait_for_any(each.pk for each in self._awaited)
                        await self._read_again()
        return self._approvals

    @property
    def _awaited(self) -> list[Approval]:
        return awaited_among(self._approvals)

    async def _ask_in_client(self, approval: Approval) -> None:
        """The question is withdrawn if the request is decided in the browser meanwhile."""
        asking = asyncio.create_task(ask_caller(self._call, approval.policy_name))
        watching = asyncio.create_task(self._watcher.wait_for_any([approval.pk]))
        try:
            done, _ = await asyncio.wait([asking, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
            watching.cancel()
        if asking in done and (answer := asking.result()):
            author = Author(f"in the client of {approval.caller_name}", name=approval.user_name)
            with suppress(NotPending):
                await self._in_turn(partial(approval.decide, *answer, author))
        await self._read_again()

    async def _read_again(self) -> None:
        self._approvals = await self._in_turn(partial(store.read_again, self._approvals))

    async def _in_turn(self, work: Callable[[], T]) -> T:
        return await self._database.run(holder_of(self._call.check.caller).id, work)
