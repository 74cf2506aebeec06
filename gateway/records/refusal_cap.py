"""The cap on records of refused and unknown calls, so that a flood of them cannot fill the disk."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from gateway.records.rows import Row
from registry.events.live_log import log

logger = logging.getLogger(__name__)

# For each user, team or key, in each process.
BURST = 500
SECONDS_PER_RECORD = 2.0
# A large record counts as several.
BYTES_PER_RECORD = 2048


@dataclass
class _Allowance:
    records: float
    renewed_at: float
    left_out: int = 0


class RefusalCap:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._allowances: dict[str, _Allowance] = {}

    def admits(self, row: Row, size: int) -> bool:
        if row.outcome not in ("denied", "unknown"):
            return True
        holder = _holder_of(row)
        now = self._clock()
        allowance = self._allowances.setdefault(holder, _Allowance(BURST, now))
        earned = (now - allowance.renewed_at) / SECONDS_PER_RECORD
        allowance.records = min(allowance.records + earned, BURST)
        allowance.renewed_at = now
        if allowance.records >= 1:
            allowance.records -= 1 + size // BYTES_PER_RECORD
            return True
        allowance.left_out += 1
        if log.once_a_minute(("refusals not recorded", holder)):
            logger.warning(
                "%s makes too many refused or unknown calls, so some are not recorded: %d so far.",
                row.user or row.caller_name,
                allowance.left_out,
                extra={"caller_id": row.caller_id},
            )
        return False


def _holder_of(row: Row) -> str:
    """A new key of the same user or team gets no new allowance."""
    if row.user_id is not None:
        return f"user:{row.user_id}"
    return row.caller_id if row.team_id is None else f"team:{row.team_id}"
