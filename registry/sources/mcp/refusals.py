"""Reading an HTTP error status from an MCP server: an answer, a lost session, or a failure."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from mcp_types import CONNECTION_CLOSED, METHOD_NOT_FOUND

from registry import protocol
from registry.lib import jsontext
from registry.lib.large_json import reading
from registry.outbound.bodies import read_body
from registry.outbound.http import Response
from registry.protocol import RequestId, as_object, retry_after
from registry.protocol.failures import HttpRefusal, OutcomeUnknown, UpstreamFailure
from registry.secrets.redaction import Redactor
from registry.sources.mcp.adapter import is_response_to
from registry.sources.replies import error_detail


@dataclass(frozen=True)
class Refusal:
    """A response with an error status, read to its end."""

    response: Response
    body: bytes
    # The body as JSON, or None.
    message: Any

    @classmethod
    async def read(cls, response: Response) -> Self:
        body = await read_body(response)
        message = None
        with suppress(jsontext.InvalidJson):
            message = await reading.parse(body)
        return cls(response, body, message)

    @property
    def status(self) -> int:
        return self.response.status

    @property
    def code(self) -> Any:
        """The JSON-RPC error code, or None."""
        return as_object(as_object(self.message).get("error")).get("code")

    def answers(self, request_id: RequestId | None) -> bool:
        """Whether it is a JSON-RPC error with the request's ID, and not about credentials."""
        return (
            is_response_to(self.message, request_id)
            and protocol.is_error(self.message.get("error"))
            and self.status not in (401, 403)
        )

    @property
    def suggests_lost_session(self) -> bool:
        # After a redirect that changed the method, the request itself may have run.
        if self.response.method != "POST":
            return False
        if self.status == 404:
            return bool(self.code != METHOD_NOT_FOUND)
        # The specification says 404. Servers modelled on the TypeScript examples say 400.
        start = self.body[:2000].lower()
        names_session = b"session" in start and self.code in (None, CONNECTION_CLOSED)
        return self.status == 400 and (names_session or b"not initialized" in start)

    def as_answer(self) -> Any:
        """The JSON-RPC error, with the wait that the response's Retry-After asks for."""
        seconds = retry_after.seconds_in(self.response.headers)
        retry_after.add_to_error(self.message["error"], seconds)
        return self.message

    def as_failure(self, redactor: Redactor) -> UpstreamFailure:
        detail = error_detail(self.response, self.body, redactor)
        seconds = retry_after.seconds_in(self.response.headers)
        # A server may answer with a 301 or 302 after it has done the work.
        if self.status >= 500 or self.status in (301, 302):
            cause = str(HttpRefusal(self.status, detail)) + retry_after.clause(seconds)
            return OutcomeUnknown(cause, retry_after=seconds)
        return HttpRefusal(self.status, detail, retry_after=seconds)
