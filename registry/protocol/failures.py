"""The ways in which an upstream can fail to give an answer.

Each message is a clause that can follow "The bundle 'x' failed: ".
"""

from typing import Literal

from aiohttp import ClientResponse

from registry.lib import limits
from registry.protocol.retry_after import clause as retry_clause

ConnectStep = Literal[
    "address", "connect", "TLS", "authentication", "handshake", "version", "command"
]


class UpstreamFailure(Exception):
    """The upstream gave no usable answer. The subclass says whether the request may have run."""

    # False if the request provably did not reach the upstream, or had no account to run under.
    was_sent = True

    def __init__(
        self, cause: str, step: ConnectStep = "handshake", *, retry_after: int | None = None
    ) -> None:
        super().__init__(cause)
        # The step of connecting at which it failed, as the test bench shows it.
        self.step = step
        # How many seconds the caller should wait, if that is known. The cause says so too.
        self.retry_after = retry_after


class Unreachable(UpstreamFailure):
    """The request was not delivered, or was turned away before it ran."""

    was_sent = False


class HttpRefusal(Unreachable):
    """The upstream answered with an HTTP error status."""

    was_sent = True

    def __init__(
        self,
        status: int,
        detail: str = "",
        credentials: str = "the credentials",
        *,
        retry_after: int | None = None,
    ) -> None:
        is_denied = status in (401, 403)
        cause = f"it answered HTTP {status}"
        if is_denied:
            cause += f" (check {credentials})"
        if detail:
            cause += f": {detail}"
        cause += retry_clause(retry_after)
        step: ConnectStep = "authentication" if is_denied else "handshake"
        super().__init__(cause, step, retry_after=retry_after)
        self.status = status


class ConnectionLost(Unreachable):
    """The session or process had ended before the request, so sending it anew is safe."""


class OutcomeUnknown(UpstreamFailure):
    """The request may have run. It must not be sent again."""

    def __init__(self, cause: str, *, retry_after: int | None = None) -> None:
        super().__init__(f"{cause}; the outcome is unknown", retry_after=retry_after)
        self.cause = cause


class TimedOut(OutcomeUnknown):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"it timed out, with no answer within {seconds:g} s")


class TaskTooLong(TimedOut):
    def __init__(self, seconds: float) -> None:
        cause = f"its task was cancelled at the limit of {seconds / 60:,.0f} minutes"
        OutcomeUnknown.__init__(self, cause)


class TaskLost(OutcomeUnknown):
    """The upstream no longer has a task, or the portal no longer has the way to it."""


class TaskLostAtRestart(TaskLost):
    def __init__(self) -> None:
        super().__init__("its task was lost when the portal restarted")


class TaskCancelled(UpstreamFailure):
    """The upstream has cancelled a task by itself."""


class Overloaded(UpstreamFailure):
    """The portal held the request back, to keep to a limit."""

    was_sent = False


class NotAuthorized(UpstreamFailure):
    """One account is not connected, or was refused. The upstream itself may be healthy."""

    was_sent = False
    # The upstream's 401 or 403 that led to this, if any, and the start of its body.
    refusal: tuple[ClientResponse, bytes] | None = None

    def __init__(self, cause: str, *, retry_after: int | None = None) -> None:
        super().__init__(cause, "authentication", retry_after=retry_after)


class MissingScope(NotAuthorized):
    """The account is accepted, but lacks a scope for this request. Trying again will not help."""


class InvalidReply(UpstreamFailure):
    """The upstream answered with something that cannot be used."""


class ReplyTooLarge(InvalidReply):
    def __init__(self) -> None:
        size = limits.UPSTREAM_BYTES // limits.MIB
        super().__init__(f"its reply is larger than the limit of {size} MiB")


def as_clause(failure: UpstreamFailure) -> str:
    """Give a failure's cause, without the words that its outcome is unknown."""
    return failure.cause if isinstance(failure, OutcomeUnknown) else str(failure)


def as_sentence(failure: UpstreamFailure) -> str:
    """Word a failure for a sync or a check.

    These only read, so the sentence does not mention that an outcome is unknown.
    """
    clause = as_clause(failure)
    return f"{clause[0].upper()}{clause[1:]}."
