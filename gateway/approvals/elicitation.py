"""Asking the person behind a call for its approval, through their own client."""

from typing import NamedTuple

from gateway.callpath.governed_calls import GovernedCall
from gateway.models.approvals import Status
from registry.lib import jsontext
from registry.lib.invisible import escape_invisible
from registry.lib.large_json.writing import start_of
from registry.protocol import RpcError, as_object

# Nobody reads more in a client's dialog. Longer arguments are decided in the browser.
MAX_ARGUMENT_CHARACTERS = 4000

_SCHEMA = {
    "type": "object",
    "properties": {"reason": {"type": "string", "title": "Reason (optional)"}},
}
_DECISIONS = {"accept": Status.APPROVED, "decline": Status.DENIED}


class Answer(NamedTuple):
    status: Status
    reason: str


async def ask_caller(call: GovernedCall, policy_name: str) -> Answer | None:
    """Returns None if the client cannot ask, or its user has dismissed the question."""
    peer = call.request.peer
    check = call.check
    modes = peer.capabilities.get("elicitation")
    has_forms = isinstance(modes, dict) and ("form" in modes or "url" not in modes)
    arguments = call.unpinned_arguments
    is_too_long = len(start_of(arguments, MAX_ARGUMENT_CHARACTERS + 1)) > MAX_ARGUMENT_CHARACTERS
    if not has_forms or is_too_long:
        return None
    message = (
        f"The policy '{policy_name}' asks for your approval to run "
        f"{check.bundle.id}/{check.item.name} once, with these arguments:\n"
        + jsontext.to_indented_text(arguments)
    )
    question = {"message": escape_invisible(message), "requestedSchema": _SCHEMA}
    try:
        answer = await peer.ask("elicitation/create", question)
    except RpcError:
        return None
    status = _DECISIONS.get(str(answer.get("action")))
    reason = as_object(answer.get("content")).get("reason")
    return Answer(status, reason if isinstance(reason, str) else "") if status else None
