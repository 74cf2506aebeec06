"""A circuit breaker: while calls keep failing, those that would fail too are not sent.

A time-out, a crash or a 5xx may be one caller's doing, or one tool's. So each failure is counted in
three circuits, and the wider ones open only on evidence that no single caller or tool can give:

| Circuit | Opens after 5 failures in a row |
| --- | --- |
| One caller's calls of one tool | Always |
| All calls of one tool | If several callers met them, or the server cannot be reached |
| All calls of the bundle | If, besides, several tools had them, or all tools share that server |
"""

import math
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from registry.protocol.failures import (
    HttpRefusal,
    OutcomeUnknown,
    Overloaded,
    Unreachable,
    UpstreamFailure,
)

FAILURES_TO_OPEN = 5
CALLERS_TO_OPEN = 3
TOOLS_TO_OPEN = 2
# After this long, one call is let through to find out whether the failure is over.
PAUSE_SECONDS = 3
# For each bundle. At the limit, the circuit whose last failure is oldest is forgotten.
MAX_CIRCUITS = 256

# The steps of connecting that come before anything of a caller's is sent.
_STEPS_BEFORE_THE_REQUEST = ("address", "connect", "TLS", "command")
# Any other 4xx is a working server's verdict on one request. These may mean a wrong key or URL.
_STATUSES_OF_A_BROKEN_BUNDLE = (401, 404, 405)


class Scope(NamedTuple):
    """The calls that a circuit is for. None stands for all."""

    # The name of a tool, a prompt or a resource.
    tool: str | None = None
    caller_id: str | None = None


WHOLE_BUNDLE = Scope()


@dataclass(slots=True)
class Circuit:
    """The failures in one scope since its last success."""

    failures: int = 0
    # The breaker's `failure_count` just after the last failure that this circuit counted.
    counted_at: int = 0
    # Each set stops growing once it has enough members to open the circuit.
    callers: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)
    is_open: bool = False
    cause: str = ""
    next_try: float = 0


class CircuitBreaker:
    """One bundle's circuits. Usually there are none, and a call then only reads `failure_count`."""

    def __init__(self, *, has_one_server: bool) -> None:
        self._has_one_server = has_one_server
        # In the order of their last failures, oldest first.
        self.circuits: dict[Scope, Circuit] = {}
        # Rises with each failure. A call notes it as it starts, for record_failure().
        self.failure_count = 0

    @property
    def is_open(self) -> bool:
        """Whether the bundle, or one of its tools, fails fast for everyone."""
        # A copy, since the metrics ask from another thread.
        circuits = self.circuits.copy()
        return any(circuits[scope].is_open for scope in circuits if scope.caller_id is None)

    def admit(self, call: Scope) -> None:
        """Raise Overloaded if the call must not be sent.

        The narrowest open circuit decides, so that a caller or a tool that is bound to fail cannot
        use up the one trial by which a wider circuit would close.
        """
        for scope in _scopes_of(call):
            circuit = self.circuits.get(scope)
            if circuit and circuit.is_open:
                now = time.monotonic()
                if now < circuit.next_try:
                    raise _refusal(scope, circuit.cause, math.ceil(circuit.next_try - now))
                circuit.next_try = now + PAUSE_SECONDS
                return

    def record_success(self, call: Scope) -> list[Scope]:
        """Forget the failures in the call's scopes. Returns those whose circuits have closed."""
        closed = []
        for scope in _scopes_of(call):
            circuit = self.circuits.pop(scope, None)
            if circuit and circuit.is_open:
                closed.append(scope)
        return closed

    def record_failure(
        self, call: Scope, failure: UpstreamFailure, count_at_start: int
    ) -> list[Scope]:
        """Count a failure. Returns the scopes whose circuits it has opened."""
        if not _is_counted(failure):
            return []
        self.failure_count += 1
        opened = []
        for scope in _scopes_of(call):
            circuit = self._circuit_for(scope)
            was_open = circuit.is_open
            self._count(circuit, call, failure, count_at_start)
            if was_open:
                # A failed trial of an open circuit is no new evidence for the wider ones.
                break
            if self._has_enough_evidence(scope, circuit, failure):
                circuit.is_open = True
                circuit.next_try = time.monotonic() + PAUSE_SECONDS
                opened.append(scope)
        return opened

    def _circuit_for(self, scope: Scope) -> Circuit:
        circuit = self.circuits.pop(scope, None) or Circuit()
        if len(self.circuits) >= MAX_CIRCUITS:
            del self.circuits[next(iter(self.circuits))]
        self.circuits[scope] = circuit
        return circuit

    def _count(
        self, circuit: Circuit, call: Scope, failure: UpstreamFailure, count_at_start: int
    ) -> None:
        if call.caller_id and len(circuit.callers) < CALLERS_TO_OPEN:
            circuit.callers.add(call.caller_id)
        if call.tool and len(circuit.tools) < TOOLS_TO_OPEN:
            circuit.tools.add(call.tool)
        # Calls that were in flight together, as when one process crashes, count once.
        if count_at_start >= circuit.counted_at:
            circuit.failures += 1
            circuit.counted_at = self.failure_count
            circuit.cause = failure.cause if isinstance(failure, OutcomeUnknown) else str(failure)
            circuit.next_try = time.monotonic() + PAUSE_SECONDS

    def _has_enough_evidence(
        self, scope: Scope, circuit: Circuit, failure: UpstreamFailure
    ) -> bool:
        if circuit.failures < FAILURES_TO_OPEN:
            return False
        is_down = isinstance(failure, Unreachable) and failure.step in _STEPS_BEFORE_THE_REQUEST
        hits_all_callers = is_down or len(circuit.callers) >= CALLERS_TO_OPEN
        hits_all_tools = (is_down and self._has_one_server) or len(circuit.tools) >= TOOLS_TO_OPEN
        if scope == WHOLE_BUNDLE:
            return hits_all_callers and hits_all_tools
        return hits_all_callers or scope.caller_id is not None


def _scopes_of(call: Scope) -> list[Scope]:
    """List the scopes that a call is in, the narrowest first."""
    if call.caller_id is None:
        return [call, WHOLE_BUNDLE]
    return [call, Scope(call.tool), WHOLE_BUNDLE]


def _is_counted(failure: UpstreamFailure) -> bool:
    if failure.retry_after is not None:
        # The server answers, and knows better than the breaker when to try again.
        return False
    if isinstance(failure, HttpRefusal) and 400 <= failure.status < 500:
        return failure.status in _STATUSES_OF_A_BROKEN_BUNDLE
    return isinstance(failure, Unreachable | OutcomeUnknown)


def _refusal(scope: Scope, cause: str, seconds: int) -> Overloaded:
    if scope == WHOLE_BUNDLE:
        what = "it keeps failing"
    elif scope.caller_id is None:
        what = f"calls of {scope.tool} keep failing"
    else:
        what = f"your calls of {scope.tool} keep failing"
    message = f"{what} ({cause}), so this call was not sent; retry in {seconds} s"
    return Overloaded(message, retry_after=seconds)
