"""Waiting for conditions that run in a separate process, so that none holds up other callers."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

from registry.lib.shares import Shares
from registry.policies.checks import PolicyCheck, Verdict
from registry.policies.published import PublishedPolicy
from registry.policies.quotas import holder_of

# Each thread has a process. No single caller or policy can take all threads.
MAX_AT_ONCE = 6
MAX_FOR_A_POLICY = 2
MAX_FOR_A_CALLER = 1
QUEUE_SECONDS = 5

_threads = ThreadPoolExecutor(MAX_AT_ONCE, "conditions")


class CostlyConditions:
    def __init__(self) -> None:
        self._of_callers = Shares(MAX_FOR_A_CALLER)
        self._of_policies = Shares(MAX_FOR_A_POLICY)

    async def verdict(self, check: PolicyCheck, policy: PublishedPolicy) -> Verdict:
        async with AsyncExitStack() as held:
            try:
                async with asyncio.timeout(QUEUE_SECONDS):
                    await held.enter_async_context(self._of_callers.of(holder_of(check.caller).id))
                    await held.enter_async_context(self._of_policies.of(policy))
            except TimeoutError:
                return Verdict(True, f"it waited {QUEUE_SECONDS} s behind other slow conditions")
            work = asyncio.wrap_future(_threads.submit(check.verdict, policy))
            try:
                return await asyncio.shield(work)
            finally:
                # A cancelled call keeps its slots until its process is free.
                await asyncio.wait([work])
