"""Counting requests: each key's a minute, and attempts to sign in."""

import math
import time

from limits import RateLimitItem, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from registry.activity import log
from registry.callers import Caller


class RateLimited(Exception):
    def __init__(self, per_minute: int, retry_after: int) -> None:
        super().__init__(
            f"The key's rate limit of {per_minute} requests a minute is used up. "
            f"Retry in {retry_after} s."
        )
        self.retry_after = retry_after


class Windows:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def wait_after_hit(self, limit: RateLimitItem, key: str) -> int:
        """0 if the hit is within the limit. Otherwise the seconds until one would be."""
        if self._limiter.hit(limit, key):
            return 0
        return max(
            1, math.ceil(self._limiter.get_window_stats(limit, key).reset_time - time.time())
        )

    def clear(self, limit: RateLimitItem, key: str) -> None:
        self._limiter.clear(limit, key)


windows = Windows()


def count_request(caller: Caller) -> None:
    if caller.rate_limit is None:
        return
    if seconds := windows.wait_after_hit(RateLimitItemPerMinute(caller.rate_limit), caller.id):
        if log.is_news(("rate limit", caller.id)):
            log.write(
                "WARN", "auth", f"{caller.label} reached its rate limit.", caller_id=caller.id
            )
        raise RateLimited(caller.rate_limit, seconds)
