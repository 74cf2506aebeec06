"""Charging one replica's calls to the quotas' counts in the database.

The calls that arrive during one transaction share the next, so a flood makes no queue. While the
database is down, it counts on from the last counts that it saw.
"""

import asyncio
from collections import Counter as Tally
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from gateway.policies import quota_counts
from gateway.policies.database_turns import DatabaseDown, DatabaseTurns
from registry.policies.quotas import Counter, Quota, take_from

FORGET_EVERY = timedelta(minutes=1)

_Calls = list[Sequence[Quota]]


class QuotaLedger:
    def __init__(self) -> None:
        self._database = DatabaseTurns(
            "The database does not answer, so each replica counts quotas by itself"
        )
        self._storing = asyncio.Lock()
        # The calls of the next transaction, and the task that will make it.
        self._next: tuple[_Calls, asyncio.Task[list[list[Quota]]]] | None = None
        self._last_seen: dict[Counter, int] = {}
        self._unstored = Tally[Counter]()
        self._forget_at = datetime.now(UTC)

    async def charge(self, quotas: Sequence[Quota]) -> list[Quota]:
        """Count a call, even if this is cancelled. Returns the quotas that were already full."""
        if self._next is None:
            calls: _Calls = []
            self._next = calls, asyncio.create_task(self._store(calls))
        calls, storing = self._next
        position = len(calls)
        calls.append(quotas)
        return (await asyncio.shield(storing))[position]

    async def give_back(self, quotas: Sequence[Quota]) -> None:
        self._unstored.subtract(quota.counter for quota in quotas)
        await self.charge([])

    async def _store(self, calls: _Calls) -> list[list[Quota]]:
        async with self._storing:
            self._next = None
            self._forget_ended_windows()
            unstored, self._unstored = self._unstored, Tally()
            try:
                full, counts = await self._database.run_or_undo(
                    "quotas", partial(quota_counts.charge, calls, unstored)
                )
            except DatabaseDown:
                self._unstored.update(unstored)
                return [self._charge_here(quotas) for quotas in calls]
            self._last_seen |= counts
            return full

    def _charge_here(self, quotas: Sequence[Quota]) -> list[Quota]:
        seen = {quota.counter: self._last_seen.get(quota.counter, 0) for quota in quotas}
        counts = {counter: count + self._unstored[counter] for counter, count in seen.items()}
        full = take_from(counts, quotas)
        for counter, count in counts.items():
            self._unstored[counter] = count - seen[counter]
        return full

    def _forget_ended_windows(self) -> None:
        now = datetime.now(UTC)
        if now < self._forget_at:
            return
        self._forget_at = now + FORGET_EVERY
        for counts in (self._last_seen, self._unstored):
            for counter in [counter for counter in counts if counter.window.end <= now]:
                del counts[counter]
