"""Rate limits: on each key's requests a minute, and on attempts to sign in."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from typing import TypeVar

from limits import RateLimitItem, RateLimitItemPerMinute
from limits.errors import StorageError
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import MovingWindowRateLimiter

from registry.access.callers import Caller
from registry.events.live_log import log

T = TypeVar("T")
logger = logging.getLogger(__name__)

REDIS_SECONDS = 0.5
# After Redis has failed, no request waits for it again this soon.
PAUSE_SECONDS = 3


class RateLimited(Exception):
    def __init__(self, per_minute: int, retry_after: int) -> None:
        super().__init__(
            f"The key's rate limit of {per_minute} requests a minute is used up. "
            f"Retry in {retry_after} s."
        )
        self.retry_after = retry_after


class RateLimiter:
    """Counts in Redis if there is one. While that is down, each process counts for itself."""

    def __init__(self) -> None:
        self._own = MovingWindowRateLimiter(MemoryStorage())
        self._shared: MovingWindowRateLimiter | None = None
        self._paused_until = 0.0

    @property
    def may_block(self) -> bool:
        return self._shared is not None and time.monotonic() >= self._paused_until

    def share_through(self, redis_url: str, prefix: str) -> None:
        storage = RedisStorage(
            redis_url,
            key_prefix=f"{prefix}limits",
            wrap_exceptions=True,
            socket_timeout=REDIS_SECONDS,
            socket_connect_timeout=REDIS_SECONDS,
        )
        self._shared = MovingWindowRateLimiter(storage)

    def wait_after_hit(self, limit: RateLimitItem, key: str) -> int:
        """Count a hit. Returns 0 if it is within the limit, else the seconds until one would be."""

        def hit(limiter: MovingWindowRateLimiter) -> int:
            if limiter.hit(limit, key):
                return 0
            return max(1, math.ceil(limiter.get_window_stats(limit, key).reset_time - time.time()))

        return self._with_limiter(hit)

    def clear(self, limit: RateLimitItem, key: str) -> None:
        self._with_limiter(lambda limiter: limiter.clear(limit, key))

    def _with_limiter(self, act: Callable[[MovingWindowRateLimiter], T]) -> T:
        if self._shared and self.may_block:
            try:
                return act(self._shared)
            except StorageError as error:
                self._paused_until = time.monotonic() + PAUSE_SECONDS
                if log.once_a_minute("rate limits"):
                    logger.warning(
                        "Redis failed, so each process counts rate limits for itself: %s",
                        error.storage_error,
                    )
        return act(self._own)


rate_limiter = RateLimiter()


def count_request(caller: Caller) -> None:
    if caller.rate_limit is None:
        return
    if seconds := rate_limiter.wait_after_hit(RateLimitItemPerMinute(caller.rate_limit), caller.id):
        if log.once_a_minute(("rate limit", caller.id)):
            log.write(
                "WARN", "auth", f"{caller.label} reached its rate limit.", caller_id=caller.id
            )
        raise RateLimited(caller.rate_limit, seconds)


async def count_request_on_loop(caller: Caller) -> None:
    """As count_request(), without making the event loop wait for Redis."""
    if caller.rate_limit and rate_limiter.may_block:
        await asyncio.to_thread(count_request, caller)
    else:
        count_request(caller)
