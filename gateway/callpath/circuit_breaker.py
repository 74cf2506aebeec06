"""A circuit breaker: while a bundle keeps failing, calls to it fail at once."""

import math
import time

from registry.protocol.failures import (
    HttpRefusal,
    OutcomeUnknown,
    Overloaded,
    Unreachable,
    UpstreamFailure,
)

FAILURES_TO_OPEN = 5
# After this long, one call is let through to find out whether the bundle is back.
PAUSE_SECONDS = 3
# What one caller's input can cause must not lock the others out.
_CAUSED_BY_THE_REQUEST = (400, 413, 422, 431)


class CircuitBreaker:
    def __init__(self) -> None:
        self._failures = 0
        self._last_cause = ""
        self._next_try = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= FAILURES_TO_OPEN

    def admit(self) -> int:
        """Raise Overloaded if the call must not be sent. Returns a ticket for record_failure()."""
        if not self.is_open:
            return self._failures
        if (wait := self._next_try - time.monotonic()) > 0:
            raise Overloaded(
                f"it keeps failing ({self._last_cause}), so this call was not sent; "
                f"retry in {math.ceil(wait)} s"
            )
        self._next_try = time.monotonic() + PAUSE_SECONDS
        return self._failures

    def record_success(self) -> None:
        self._failures = 0

    def record_failure(self, failure: UpstreamFailure, ticket: int) -> None:
        if ticket < self._failures:
            # Calls that were in flight together, as when one process crashes, count once.
            return
        if isinstance(failure, HttpRefusal) and failure.status in _CAUSED_BY_THE_REQUEST:
            return
        if isinstance(failure, Unreachable | OutcomeUnknown):
            self._failures += 1
            self._last_cause = (
                failure.cause if isinstance(failure, OutcomeUnknown) else str(failure)
            )
            self._next_try = time.monotonic() + PAUSE_SECONDS
