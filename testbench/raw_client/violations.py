"""What a server does wrong, under the name of the checker's rule that it breaks."""

from registry.protocol.failures import (
    NotAuthorized,
    OutcomeUnknown,
    ReplyTooLarge,
    UpstreamFailure,
    as_sentence,
)


class Violation(Exception):
    """`rule` is a key of `testbench.checker.rules.RULES`, and the message says what happened."""

    def __init__(self, rule: str, detail: str, http_status: int = 0) -> None:
        super().__init__(detail)
        self.rule = rule
        # Set if an HTTP response came that was no answer to the request.
        self.http_status = http_status


def as_violation(failure: UpstreamFailure) -> Violation:
    """Diagnose a failure of the network or of a process."""
    if isinstance(failure, OutcomeUnknown):
        rule = "no-response"
    elif isinstance(failure, ReplyTooLarge):
        rule = "flood"
    elif isinstance(failure, NotAuthorized):
        rule = "credentials"
    elif failure.step == "command":
        rule = "process-start"
    else:
        rule = "unreachable"
    return Violation(rule, as_sentence(failure))
