"""Failing fast while a bundle keeps failing."""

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


class CircuitBreaker:
    def __init__(self) -> None:
        self._failures = 0
        self._last_cause = ""
        self._next_try = 0.0

    @property
    def is_open(self) -> bool:
        return self._failures >= FAILURES_TO_OPEN

    def admit(self) -> int:
        """Returns a ticket for note_failure()."""
        if not self.is_open:
            return self._failures
        if (wait := self._next_try - time.monotonic()) > 0:
            raise Overloaded(
                f"it keeps failing ({self._last_cause}), so this call was not sent; "
                f"retry in {math.ceil(wait)} s"
            )
        self._next_try = time.monotonic() + PAUSE_SECONDS
        return self._failures

    def note_answer(self) -> None:
        self._failures = 0

    def note_failure(self, failure: UpstreamFailure, ticket: int) -> None:
        if ticket < self._failures:
            # Calls that were in flight together, as when one process crashes, count once.
            return
        # What one caller's input can cause must not lock the others out.
        is_about_the_request = isinstance(failure, HttpRefusal) and failure.status in (
            400,
            413,
            422,
            431,
        )
        if isinstance(failure, Unreachable | OutcomeUnknown) and not is_about_the_request:
            self._failures += 1
            self._last_cause = (
                failure.cause if isinstance(failure, OutcomeUnknown) else str(failure)
            )
            self._next_try = time.monotonic() + PAUSE_SECONDS
