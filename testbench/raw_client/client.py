"""The raw client, which makes one request at a time.

A violation that leaves it without an answer is raised. It records the others and carries on.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from mcp_types import METHOD_NOT_FOUND

from registry import protocol
from registry.lib import jsontext
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.protocol import Era, RequestId, RpcError, as_object
from registry.protocol.failures import UpstreamFailure
from registry.protocol.routing_headers import MirroredParameters, routing_headers
from registry.transports.endpoints import EVENT_STREAM, JSON
from testbench.raw_client.channels import Channel, HttpResult, StreamableHttpChannel
from testbench.raw_client.violations import Violation, as_violation

# Takes a label, such as "->", and a text for the debug output.
Trace = Callable[[str, str], None]

# The most that a server may send between a request and its response.
MAX_FRAMES = 50_000
# After a response with a wrong ID, the right one may yet come.
STRAY_SECONDS = 0.3
# The answers to a server's requests, given that there is no user to ask.
_ANSWERS_WITHOUT_USER: dict[str, JsonObject] = {
    "ping": {},
    "roots/list": {"roots": []},
    "elicitation/create": {"action": "decline"},
}


@dataclass(frozen=True)
class RpcReply:
    """What came back for a request."""

    # None if HTTP gave no JSON-RPC response.
    message: JsonObject | None
    # None on stdio.
    http: HttpResult | None = None

    @property
    def result(self) -> JsonObject:
        return as_object(as_object(self.message).get("result"))

    @property
    def is_error(self) -> bool:
        return as_object(self.message).get("error") is not None

    @property
    def code(self) -> object:
        return as_object(as_object(self.message).get("error")).get("code")

    @property
    def summary(self) -> str:
        """A description that completes "It answered …"."""
        status = f"HTTP {self.http.status}" if self.http else ""
        if self.message is None:
            return status
        body = "a result"
        if self.is_error:
            text = as_object(self.message["error"]).get("message")
            body = f"error {self.code}: {quoted(text)}"
        if self.http and self.http.status >= 300:
            return f"{status} with {body}"
        return body


def answer_without_user(method: str) -> JsonObject | RpcError:
    return _ANSWERS_WITHOUT_USER.get(method, RpcError(METHOD_NOT_FOUND, "No user is there"))


def quoted(value: Any, length: int = 200) -> str:
    """Show a value from a server as JSON, cut to that length."""
    text = jsontext.to_text(value)
    return text if len(text) <= length else f"{text[:length]}…"


@dataclass(frozen=True)
class _OpenRequest:
    id: RequestId
    # Holds a violation as a value: an exception that nobody fetches would be logged.
    answer: asyncio.Future[JsonObject | Violation]


class RawClient:
    """One connection to a server, in one revision."""

    def __init__(
        self, channel: Channel, seconds: float, capabilities: JsonObject, trace: Trace
    ) -> None:
        self.channel = channel
        channel.receiver = self
        self.seconds = seconds
        self.capabilities = capabilities
        self.revision = ""
        # The result of initialize or server/discover.
        self.greeting: JsonObject = {}
        # The first violation of each rule that did not stop a request.
        self.violations: dict[str, Violation] = {}
        # Why the connection can take no more requests, if that is so.
        self.lost: Violation | None = None
        # The seconds that the last request took.
        self.latency = 0.0
        self._trace = trace
        self._ids = count(1)
        self._open_request: _OpenRequest | None = None
        self._timed_out_ids: list[RequestId] = []
        # How many notifications the server might still, wrongly, answer.
        self._answerable_notifications = 0
        self._frames = 0
        # Runs while a response with a wrong ID is held back.
        self._wrong_id_timer: asyncio.TimerHandle | None = None
        self._background = BackgroundTasks()

    @property
    def is_modern(self) -> bool:
        return self.revision == protocol.MODERN

    @property
    def era(self) -> Era:
        return "modern" if self.is_modern else "legacy"

    @property
    def is_answered(self) -> bool:
        return self._open_request is None or self._open_request.answer.done()

    async def start(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self.channel.start(), seconds)
        except TimeoutError:
            raise Violation(
                "timeout", f"Its event stream named no message endpoint within {seconds:g} s."
            ) from None
        except UpstreamFailure as failure:
            raise as_violation(failure) from None

    async def close(self) -> None:
        await self._background.cancel()
        await self.channel.close()

    async def ask(self, method: str, params: JsonObject | None = None, **options: Any) -> RpcReply:
        """Make a request like probe(), but raise Violation unless a JSON-RPC response comes."""
        reply = await self.probe(method, params, **options)
        if reply.http and (reply.message is None or reply.http.status in (401, 403)):
            raise _diagnose(method, reply.http)
        return reply

    async def probe(
        self,
        method: str,
        params: JsonObject | None = None,
        *,
        request_id: RequestId | None = None,
        headers: Mapping[str, str] | None = None,
        seconds: float | None = None,
        mirrored: MirroredParameters | None = None,
    ) -> RpcReply:
        """Make a request, and return whatever comes back. Raises Violation if nothing does."""
        params = dict(params or {})
        own_headers = {}
        if self.is_modern:
            params["_meta"] = protocol.envelope(self.capabilities) | as_object(params.get("_meta"))
            if isinstance(self.channel, StreamableHttpChannel):
                own_headers = _routing_headers(method, params, mirrored or {})
        if request_id is None:
            request_id = next(self._ids)
        message = protocol.request(request_id, method, params)
        answer: asyncio.Future[JsonObject | Violation] = asyncio.Future()
        self._open_request = _OpenRequest(request_id, answer)
        self._frames = 0
        seconds = seconds or self.seconds
        started = time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                reply = await self._exchange(message, {**own_headers, **(headers or {})}, answer)
        except TimeoutError:
            self._timed_out_ids.append(request_id)
            detail = f"No answer to {method} within {seconds:g} s."
            raise Violation("timeout", detail + self.channel.diagnosis()) from None
        finally:
            self._open_request = None
        self.latency = time.monotonic() - started
        return reply

    async def notify(self, method: str, params: JsonObject | None = None) -> HttpResult | None:
        self._answerable_notifications += 1
        headers = _routing_headers(method, {}, {}) if self.is_modern else {}
        frame = jsontext.encode_line(protocol.notification(method, params))
        try:
            http = await asyncio.wait_for(self.send(frame, headers), self.seconds)
        except TimeoutError:
            raise Violation(
                "timeout", f"It did not accept {method} within {self.seconds:g} s."
            ) from None
        if http and isinstance(self.channel, StreamableHttpChannel):
            self._answerable_notifications -= 1
            if http.status < 400 and (http.status != 202 or http.body):
                rule = "notification-reply" if b'"jsonrpc"' in http.body else "http-notification"
                body = " and a body" if http.body else ""
                self.record(rule, f"It answered {method} with HTTP {http.status}{body}.")
        return http

    async def send(
        self, body: bytes, headers: Mapping[str, str], *, is_request: bool = False
    ) -> HttpResult | None:
        """Send bytes as they are, without waiting for a JSON-RPC response."""
        if self.lost:
            raise self.lost
        self.trace("->", body.decode())
        try:
            return await self.channel.send(body, headers, is_request=is_request)
        except UpstreamFailure as failure:
            raise as_violation(failure) from None

    def record(self, rule: str, detail: str) -> None:
        self.violations.setdefault(rule, Violation(rule, detail))

    def trace(self, label: str, text: str) -> None:
        if text:
            self._trace(label, text)

    def on_lost(self, violation: Violation) -> None:
        self.lost = self.lost or violation
        self._finish_request(self.lost)

    def on_frame(self, frame: bytes) -> None:
        self._frames += 1
        if self._frames > MAX_FRAMES:
            self.on_lost(
                Violation("flood", f"It sent over {MAX_FRAMES:,} frames without an answer.")
            )
        if self.lost:
            return
        self.trace("<-", frame.decode(errors="replace"))
        try:
            message = jsontext.parse(frame)
        except jsontext.InvalidJson as error:
            place = "wrote to stdout" if self.channel.name == "stdio" else "sent"
            text = quoted(frame[:1000].decode(errors="replace"))
            self.record("json-only", f"It {place} {text}, which is {error}.")
            return
        if problem := _shape_problem(message):
            self.record("jsonrpc", f"{problem}: {quoted(message)}")
        if isinstance(message, dict) and "method" in message:
            self._on_request(message)
        elif isinstance(message, dict) and message.keys() & {"id", "result", "error"}:
            self._on_response(message)

    async def _exchange(
        self,
        message: JsonObject,
        headers: Mapping[str, str],
        answer: asyncio.Future[JsonObject | Violation],
    ) -> RpcReply:
        http = await self.send(jsontext.encode_line(message), headers, is_request=True)
        if http and http.status >= 300:
            return RpcReply(_error_in(http.body), http)
        if http and isinstance(self.channel, StreamableHttpChannel):
            if not answer.done() and self._wrong_id_timer is None:
                return RpcReply(None, http)
            if http.media_type not in (JSON, EVENT_STREAM):
                self.record("http-content-type", f"A response came as {quoted(http.media_type)}.")
        outcome = await answer
        if isinstance(outcome, Violation):
            raise outcome
        return RpcReply(outcome, http)

    def _on_request(self, message: JsonObject) -> None:
        method = str(message["method"])
        if "id" not in message:
            return
        capability = protocol.QUESTIONS.get(method)
        if self.is_modern or (capability and capability not in self.capabilities):
            self.record("server-request", f"It sent the client the request {quoted(method)}.")
        answer = answer_without_user(method)
        self._background.start(self._answer(protocol.response(message["id"], answer)))

    async def _answer(self, response: JsonObject) -> None:
        with suppress(Violation):
            await self.send(jsontext.encode_line(response), {})

    def _on_response(self, message: JsonObject) -> None:
        """Match a response to the open request, or record why it cannot be its answer."""
        found = message.get("id")
        wanted = self._open_request.id if self._open_request and not self.is_answered else None
        if wanted is not None and type(found) is type(wanted) and found == wanted:
            if self._wrong_id_timer:
                self.record("one-response", "It sent a response that no request was waiting for.")
            self._finish_request(message)
        elif found in self._timed_out_ids:
            self._timed_out_ids.remove(found)
        elif found is None and self._answerable_notifications and "id-echo" not in self.violations:
            self._answerable_notifications -= 1
            self.record("notification-reply", f"It answered a notification: {quoted(message)}")
        elif wanted is None:
            self.record("one-response", f"No request was waiting for {quoted(message)}")
        elif self._wrong_id_timer is None:
            seconds = 0 if "id-echo" in self.violations else STRAY_SECONDS
            loop = asyncio.get_running_loop()
            self._wrong_id_timer = loop.call_later(seconds, self._accept_wrong_id, message, wanted)

    def _accept_wrong_id(self, message: JsonObject, wanted: RequestId) -> None:
        """Take a response with a wrong ID as the answer, since no better one has come."""
        found = quoted(message["id"]) if "id" in message else "none"
        self.record(
            "id-echo", f"The request had the id {quoted(wanted)}, and its response {found}."
        )
        self._finish_request(message)

    def _finish_request(self, outcome: JsonObject | Violation) -> None:
        if self._wrong_id_timer:
            self._wrong_id_timer.cancel()
            self._wrong_id_timer = None
        if self._open_request and not self._open_request.answer.done():
            self._open_request.answer.set_result(outcome)


def _routing_headers(
    method: str, params: JsonObject, mirrored: MirroredParameters
) -> dict[str, str]:
    """Build the routing headers, leaving out those for which the params are too malformed."""
    with suppress(RpcError, LookupError, TypeError, AttributeError):
        return routing_headers(method, params, mirrored)
    return routing_headers(method, {}, {})


def _shape_problem(message: Any) -> str | None:
    """Say why a message is not valid JSON-RPC. Returns None if it is valid."""
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        return 'A message is not an object with "jsonrpc": "2.0"'
    if "method" in message:
        return None if isinstance(message["method"], str) else "A method is not a string"
    if ("result" in message) == ("error" in message):
        return "A response has both or neither of result and error"
    if "error" in message and not protocol.is_error(message["error"]):
        return "An error lacks an integer code or a message"
    return None if isinstance(message.get("result", {}), dict) else "A result is not an object"


def _error_in(body: bytes) -> JsonObject | None:
    """Parse a body that is a JSON-RPC error response. Returns None for any other."""
    with suppress(jsontext.InvalidJson):
        message = as_object(jsontext.parse(body))
        if protocol.is_error(message.get("error")):
            return message
    return None


def _error_text(body: bytes) -> str:
    """Quote the message in an error's body, or else the body itself."""
    text = body.decode(errors="replace")
    with suppress(jsontext.InvalidJson):
        parsed = as_object(jsontext.parse(text))
        text = as_object(parsed.get("error")).get("message") or parsed.get("detail") or text
    return quoted(text) if text else ""


def _diagnose(method: str, http: HttpResult) -> Violation:
    """Diagnose an HTTP response that is no answer to the request."""
    is_page = http.media_type == "text/html"
    content = "an HTML page" if is_page else _error_text(http.body)
    answered = f"HTTP {http.status} and {content}" if content else f"HTTP {http.status}"
    detail = f"It answered {method} with {answered}."
    if http.status in (401, 403):
        return Violation("credentials", detail, http.status)
    if http.status in (404, 405) or (is_page and http.status < 500):
        return Violation("endpoint", detail, http.status)
    return Violation("no-response", f"{detail} That holds no JSON-RPC response.", http.status)
