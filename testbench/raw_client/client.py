"""One request at a time. It goes on where it can, and notes what was wrong on the way."""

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
from registry.protocol import RequestId, RpcError, as_object
from registry.protocol.failures import UpstreamFailure
from registry.protocol.routing_headers import MirroredParameters, routing_headers
from testbench.raw_client.channels import Channel, Head, StreamableChannel
from testbench.raw_client.faults import Fault, fault_of
from testbench.raw_client.wires import EVENT_STREAM, JSON

Trace = Callable[[str, str], None]

# Between a request and its response.
MAX_FRAMES = 50_000
# After a response with a wrong ID, the right one may yet come.
STRAY_SECONDS = 0.3
_NO_USER: dict[str, JsonObject] = {
    "ping": {},
    "roots/list": {"roots": []},
    "elicitation/create": {"action": "decline"},
}


@dataclass(frozen=True)
class Reply:
    # None if HTTP gave no JSON-RPC response.
    message: JsonObject | None
    head: Head | None = None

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
        """Completes "It answered …"."""
        status = f"HTTP {self.head.status}" if self.head else ""
        if self.message is None:
            return status
        said = as_object(self.message.get("error")).get("message")
        body = f"error {self.code}: {quoted(said)}" if self.is_error else "a result"
        return f"{status} with {body}" if self.head and self.head.status >= 300 else body


def quoted(value: Any, length: int = 200) -> str:
    text = jsontext.to_text(value)
    return text if len(text) <= length else f"{text[:length]}…"


class Client:
    def __init__(
        self, channel: Channel, seconds: float, capabilities: JsonObject, trace: Trace
    ) -> None:
        self.channel, channel.listener = channel, self
        self.seconds = seconds
        self.capabilities = capabilities
        self.revision = ""
        self.greeting: JsonObject = {}
        # The first of each kind, by rule.
        self.noted: dict[str, Fault] = {}
        self.lost: Fault | None = None
        self.latency = 0.0
        self._trace = trace
        self._ids = count(1)
        self._waiting: tuple[RequestId, asyncio.Future[JsonObject | Fault]] | None = None
        self._given_up: list[RequestId] = []
        self._notifications = self._frames = 0
        self._stray: asyncio.TimerHandle | None = None
        self._background = BackgroundTasks()

    @property
    def is_modern(self) -> bool:
        return self.revision == protocol.MODERN

    @property
    def is_answered(self) -> bool:
        return self._waiting is None or self._waiting[1].done()

    async def start(self, seconds: float) -> None:
        try:
            await asyncio.wait_for(self.channel.start(), seconds)
        except TimeoutError:
            raise Fault("timeout", f"No stream named its endpoint within {seconds:g} s.") from None
        except UpstreamFailure as failure:
            raise fault_of(failure) from None

    async def close(self) -> None:
        await self._background.cancel()
        await self.channel.close()

    async def ask(self, method: str, params: JsonObject | None = None, **options: Any) -> Reply:
        """As probe(), but anything other than a JSON-RPC response is a fault."""
        reply = await self.probe(method, params, **options)
        if reply.head and (reply.message is None or reply.head.status in (401, 403)):
            raise _refusal(method, reply.head)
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
    ) -> Reply:
        params, own_headers = dict(params or {}), {}
        if self.is_modern:
            params["_meta"] = protocol.envelope(self.capabilities) | as_object(params.get("_meta"))
            if isinstance(self.channel, StreamableChannel):
                own_headers = _routing(method, params, mirrored or {})
        request_id = next(self._ids) if request_id is None else request_id
        message = protocol.request(request_id, method, params)
        answer: asyncio.Future[JsonObject | Fault] = asyncio.Future()
        self._waiting, self._frames = (request_id, answer), 0
        seconds, started = seconds or self.seconds, time.monotonic()
        try:
            async with asyncio.timeout(seconds):
                reply = await self._exchange(message, {**own_headers, **(headers or {})}, answer)
        except TimeoutError:
            self._given_up.append(request_id)
            detail = f"No answer to {method} within {seconds:g} s."
            raise Fault("timeout", detail + self.channel.diagnosis()) from None
        finally:
            self._waiting = None
        self.latency = time.monotonic() - started
        return reply

    async def notify(self, method: str, params: JsonObject | None = None) -> Head | None:
        self._notifications += 1
        headers = _routing(method, {}, {}) if self.is_modern else {}
        try:
            sending = self.send(
                jsontext.encode_line(protocol.notification(method, params)), headers
            )
            head = await asyncio.wait_for(sending, self.seconds)
        except TimeoutError:
            raise Fault("timeout", f"It took no {method} within {self.seconds:g} s.") from None
        if head and isinstance(self.channel, StreamableChannel):
            self._notifications -= 1
            if head.status < 400 and (head.status != 202 or head.body):
                rule = "notification-reply" if b'"jsonrpc"' in head.body else "http-notification"
                body = " and a body" * bool(head.body)
                self.note(rule, f"It answered {method} with HTTP {head.status}{body}.")
        return head

    async def send(
        self, body: bytes, headers: Mapping[str, str], *, is_request: bool = False
    ) -> Head | None:
        if self.lost:
            raise self.lost
        self.trace("->", body.decode())
        try:
            return await self.channel.send(body, headers, is_request=is_request)
        except UpstreamFailure as failure:
            raise fault_of(failure) from None

    def note(self, rule: str, detail: str) -> None:
        self.noted.setdefault(rule, Fault(rule, detail))

    def trace(self, label: str, text: str) -> None:
        if text:
            self._trace(label, text)

    def lose(self, fault: Fault) -> None:
        self.lost = self.lost or fault
        self._settle(self.lost)

    def hear(self, frame: bytes) -> None:
        self._frames += 1
        if self._frames > MAX_FRAMES:
            self.lose(Fault("flood", f"It sent over {MAX_FRAMES:,} frames without an answer."))
        if self.lost:
            return
        self.trace("<-", frame.decode(errors="replace"))
        try:
            message = jsontext.parse(frame)
        except jsontext.InvalidJson as error:
            place = "wrote to stdout" if self.channel.name == "stdio" else "sent"
            text = quoted(frame[:1000].decode(errors="replace"))
            self.note("json-only", f"It {place} {text}, which is {error}.")
            return
        if fault := _shape_fault(message):
            self.note("jsonrpc", f"{fault}: {quoted(message)}")
        if isinstance(message, dict) and "method" in message:
            self._hear_request(message)
        elif isinstance(message, dict) and message.keys() & {"id", "result", "error"}:
            self._hear_response(message)

    async def _exchange(
        self,
        message: JsonObject,
        headers: Mapping[str, str],
        answer: asyncio.Future[JsonObject | Fault],
    ) -> Reply:
        head = await self.send(jsontext.encode_line(message), headers, is_request=True)
        if head and head.status >= 300:
            return Reply(_error_in(head.body), head)
        if head and isinstance(self.channel, StreamableChannel):
            if not answer.done() and self._stray is None:
                return Reply(None, head)
            if head.media_type not in (JSON, EVENT_STREAM):
                self.note("http-content-type", f"A response came as {quoted(head.media_type)}.")
        if isinstance(outcome := await answer, Fault):
            raise outcome
        return Reply(outcome, head)

    def _hear_request(self, message: JsonObject) -> None:
        method = str(message["method"])
        if "id" not in message:
            return
        capability = protocol.QUESTIONS.get(method)
        if self.is_modern or (capability and capability not in self.capabilities):
            self.note("server-request", f"It sent the client the request {quoted(method)}.")
        answer = _NO_USER.get(method, RpcError(METHOD_NOT_FOUND, "No user is there"))
        self._background.start(self._answer(protocol.response(message["id"], answer)))

    async def _answer(self, response: JsonObject) -> None:
        with suppress(Fault):
            await self.send(jsontext.encode_line(response), {})

    def _hear_response(self, message: JsonObject) -> None:
        found = message.get("id")
        wanted = self._waiting[0] if self._waiting and not self.is_answered else None
        if wanted is not None and type(found) is type(wanted) and found == wanted:
            if self._stray:
                self.note("one-response", "It sent a response that no request was waiting for.")
            self._settle(message)
        elif found in self._given_up:
            self._given_up.remove(found)
        elif found is None and self._notifications and "id-echo" not in self.noted:
            self._notifications -= 1
            self.note("notification-reply", f"It answered a notification: {quoted(message)}")
        elif wanted is None:
            self.note("one-response", f"No request was waiting for {quoted(message)}")
        elif self._stray is None:
            seconds = 0 if "id-echo" in self.noted else STRAY_SECONDS
            loop = asyncio.get_running_loop()
            self._stray = loop.call_later(seconds, self._accept_stray, message, wanted)

    def _accept_stray(self, message: JsonObject, wanted: RequestId) -> None:
        found = quoted(message["id"]) if "id" in message else "none"
        self.note("id-echo", f"The request had the id {quoted(wanted)}, and its response {found}.")
        self._settle(message)

    def _settle(self, outcome: JsonObject | Fault) -> None:
        if self._stray:
            self._stray.cancel()
            self._stray = None
        if self._waiting and not self._waiting[1].done():
            self._waiting[1].set_result(outcome)


def _routing(method: str, params: JsonObject, mirrored: MirroredParameters) -> dict[str, str]:
    """A request that is too malformed to have these headers goes without them."""
    with suppress(RpcError, LookupError, TypeError, AttributeError):
        return routing_headers(method, params, mirrored)
    return routing_headers(method, {}, {})


def _shape_fault(message: Any) -> str | None:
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
    with suppress(jsontext.InvalidJson):
        if protocol.is_error((message := as_object(jsontext.parse(body))).get("error")):
            return message
    return None


def _gist(body: bytes) -> str:
    text = body.decode(errors="replace")
    with suppress(jsontext.InvalidJson):
        said = as_object(jsontext.parse(text))
        text = as_object(said.get("error")).get("message") or said.get("detail") or text
    return quoted(text) if text else ""


def _refusal(method: str, head: Head) -> Fault:
    is_page = head.media_type == "text/html"
    said = "an HTML page" if is_page else _gist(head.body)
    detail = f"It answered {method} with HTTP {head.status}" + (f" and {said}." if said else ".")
    if head.status in (401, 403):
        return Fault("credentials", detail)
    if head.status in (404, 405) or (is_page and head.status < 500):
        return Fault("endpoint", detail)
    return Fault("no-response", f"{detail} That holds no JSON-RPC response.")
