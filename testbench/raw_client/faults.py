"""What a server does wrong, by the name of the rule or the diagnosis."""

from registry.protocol.failures import OutcomeUnknown, ReplyTooLarge, UpstreamFailure, as_sentence


class Fault(Exception):
    def __init__(self, rule: str, detail: str) -> None:
        super().__init__(detail)
        self.rule = rule


def fault_of(failure: UpstreamFailure) -> Fault:
    if isinstance(failure, OutcomeUnknown):
        return Fault("no-response", as_sentence(failure))
    rule = "process-start" if failure.step == "command" else "unreachable"
    return Fault("flood" if isinstance(failure, ReplyTooLarge) else rule, as_sentence(failure))
