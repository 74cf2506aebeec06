"""The action `hook`: asking a service whether a call may go on."""

import asyncio
from collections.abc import Sequence
from typing import Any

from gateway.callpath.governed_calls import GovernedCall, Proceed
from gateway.callpath.interceptors import Reply
from registry.lib import jsontext
from registry.lib.large_json import writing
from registry.lib.shares import Shares
from registry.outbound.bodies import read_start
from registry.outbound.http import Http
from registry.policies.published import PublishedPolicy
from registry.policies.quotas import holder_of
from registry.protocol.failures import UpstreamFailure, as_clause
from registry.secrets.redaction import Redactor

# So that a hook that hangs cannot use up the process's connections.
MAX_AT_ONCE_FOR_A_POLICY = 100
MAX_AT_ONCE_FOR_A_CALLER = 20
MAX_ANSWER_BYTES = 64 * 1024
MAX_MESSAGE_CHARACTERS = 1000

_NOT_ALLOWED = "The service that checks calls for this policy did not allow it."
_NO_ANSWER = "The service that checks calls for this policy gave no usable answer. Try again later."


class _NoAnswer(Exception):
    """The message completes "Its hook gave no answer: …"."""


class AskHooks:
    def __init__(self, http: Http) -> None:
        self._http = http
        self._of_policies = Shares(MAX_AT_ONCE_FOR_A_POLICY)
        self._of_callers = Shares(MAX_AT_ONCE_FOR_A_CALLER)

    async def __call__(
        self, call: GovernedCall, policies: Sequence[PublishedPolicy], proceed: Proceed
    ) -> Reply:
        for policy in policies:
            body = await writing.encode(call.check.as_json(policy))
            try:
                answer = await self._ask(policy, holder_of(call.check.caller).id, body)
            except _NoAnswer as cause:
                return call.refuse(policy, _NO_ANSWER, problem=f"Its hook gave no answer: {cause}.")
            if not answer["allow"]:
                return call.refuse(policy, _message_in(answer, call) or _NOT_ALLOWED)
            call.note(policy)
        return await proceed()

    async def _ask(self, policy: PublishedPolicy, holder_id: str, body: bytes) -> dict[str, Any]:
        headers = {"content-type": "application/json"}
        url = ""
        try:
            url = policy.read_url()
            async with (
                asyncio.timeout(policy.timeout_seconds),
                self._of_callers.of((policy, holder_id)),
                self._of_policies.of(policy),
                self._http.request("POST", url, headers, body) as response,
            ):
                # After a redirect that made it a GET, the service has not seen the call.
                if not 200 <= response.status < 300 or response.method != "POST":
                    raise _NoAnswer(f"it answered HTTP {response.status} to a {response.method}")
                answer = jsontext.parse(await read_start(response, MAX_ANSWER_BYTES))
        except TimeoutError:
            raise _NoAnswer(f"it took more than {policy.timeout_seconds:g} s") from None
        except UpstreamFailure as failure:
            raise _NoAnswer(Redactor.of_url(url).text(as_clause(failure))) from None
        except jsontext.InvalidJson as error:
            raise _NoAnswer(f"its reply is {error}") from None
        if not isinstance(answer, dict) or not isinstance(answer.get("allow"), bool):
            raise _NoAnswer('its reply has no "allow" that is true or false')
        return answer


def _message_in(answer: dict[str, Any], call: GovernedCall) -> str:
    message = answer.get("message")
    return call.without_pins(message)[:MAX_MESSAGE_CHARACTERS] if isinstance(message, str) else ""
