"""Each key's requests a minute, counted in this process."""

import math
import time

from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from registry.activity import log
from registry.callers import Caller

_limiter = MovingWindowRateLimiter(MemoryStorage())


class RateLimited(Exception):
    def __init__(self, per_minute: int, retry_after: int) -> None:
        super().__init__(
            f"The key's rate limit of {per_minute} requests a minute is used up. "
            f"Retry in {retry_after} s."
        )
        self.retry_after = retry_after


def count_request(caller: Caller) -> None:
    if caller.rate_limit is None:
        return
    limit = RateLimitItemPerMinute(caller.rate_limit)
    if _limiter.hit(limit, caller.id):
        return
    if log.is_news(("rate limit", caller.id)):
        log.write("WARN", "auth", f"{caller.label} reached its rate limit.", caller_id=caller.id)
    free_at = _limiter.get_window_stats(limit, caller.id).reset_time
    raise RateLimited(caller.rate_limit, max(1, math.ceil(free_at - time.time())))
