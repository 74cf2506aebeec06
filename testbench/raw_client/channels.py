"""The raw client's use of each transport.

A channel passes frames on unparsed, traces the HTTP that carries them, and turns a transport's
failures into violations.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from registry.outbound.bodies import read_to_end
from registry.outbound.http import Response
from registry.outbound.sandbox.settings import Sandbox
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol import SESSION_HEADER
from registry.protocol.failures import OutcomeUnknown, UpstreamFailure
from registry.transports.endpoints import (
    EVENT_STREAM,
    EndpointResponse,
    HttpEndpoint,
    RemoteEndpoint,
    header_of,
    media_type_of,
)
from registry.transports.framing import StreamPosition
from registry.transports.sse import ForeignMessageUrl, SseTransport, StreamEnded
from registry.transports.stdio import StdioTransport
from registry.transports.streamable_http import (
    POST_HEADERS,
    HttpSession,
    end_session,
    read_stream,
    resume_stream,
)
from testbench.raw_client.violations import Violation, as_violation

STDERR_CHARACTERS = 1500
# The pause before a stream is resumed, unless the server names one.
RESUME_SECONDS = 0.5
# Ending a session is a courtesy, which must not hold up the result.
GOODBYE_SECONDS = 2


class FrameReceiver(Protocol):
    """The client, as its channel sees it."""

    @property
    def is_answered(self) -> bool:
        """Whether no request is waiting for its response."""

    def on_frame(self, frame: bytes) -> None: ...

    def on_lost(self, violation: Violation) -> None:
        """Learn that nothing more will arrive."""

    def trace(self, label: str, text: str) -> None: ...


@dataclass(frozen=True)
class HttpResult:
    """What the checker judges of an HTTP response."""

    status: int
    media_type: str = ""
    session_id: str = ""
    # Empty if the body was passed on as frames.
    body: bytes = b""


class Channel(ABC):
    # The transport's name, as a report shows it.
    name: str
    # Set by the client that takes the channel.
    receiver: FrameReceiver

    async def start(self) -> None:  # noqa: B027
        """Start the process or open the event stream, if the transport has one."""

    @abstractmethod
    async def send(
        self, body: bytes, headers: Mapping[str, str], *, is_request: bool
    ) -> HttpResult | None:
        """Send a frame. Returns None on stdio."""

    @abstractmethod
    async def close(self) -> None: ...

    def diagnosis(self) -> str:
        """Say what may explain a silence, in sentences that follow a space, or else nothing."""
        return ""


class StdioChannel(Channel):
    name = "stdio"

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        policy: StdioPolicy,
        cwd: str = "",
        sandbox: Sandbox | None = None,
    ) -> None:
        self._transport = StdioTransport(
            command,
            env,
            policy,
            on_frame=lambda frame: self.receiver.on_frame(frame),
            on_too_large=lambda failure: self.receiver.on_lost(as_violation(failure)),
            on_end=self._on_end,
            on_stderr=self._on_stderr,
        )
        self._transport.process.cwd = cwd
        self._transport.process.sandbox = sandbox

    async def start(self) -> None:
        await self._transport.start()

    async def send(self, body: bytes, headers: Mapping[str, str], *, is_request: bool) -> None:
        if not self._transport.write(body):
            self._transport.mark_ended()

    async def close(self) -> None:
        await self._transport.close()

    def diagnosis(self) -> str:
        stderr = self._transport.stderr.strip()
        if len(stderr) > STDERR_CHARACTERS:
            # From the start of a line, so that no secret is cut in two.
            stderr = stderr[-STDERR_CHARACTERS:].split("\n", maxsplit=1)[-1]
        sandbox = self._transport.process.sandbox
        sentences = f" {sandbox.hint.capitalize()}." if sandbox else ""
        if self._transport.is_mid_line:
            sentences += " Its last output has no newline at its end."
        if stderr:
            sentences += f" Its stderr ends with:\n{stderr}"
        return sentences

    def _on_stderr(self, chunk: bytes) -> None:
        self.receiver.trace("stderr", chunk.decode(errors="replace").rstrip())

    def _on_end(self) -> None:
        code = self._transport.process.exit_code
        what = "closed its input or output" if code is None else f"exited with code {code}"
        self.receiver.on_lost(Violation("process-exit", f"The process {what}.{self.diagnosis()}"))


class StreamableHttpChannel(Channel):
    name = "Streamable HTTP"

    def __init__(self, endpoint: HttpEndpoint) -> None:
        self.endpoint = endpoint.for_session()
        self.session = HttpSession()

    async def send(
        self, body: bytes, headers: Mapping[str, str], *, is_request: bool
    ) -> HttpResult:
        position = StreamPosition(RESUME_SECONDS)
        try:
            async with self.endpoint.request("POST", self._headers(headers), body) as response:
                result = self._trace_response(response)
                is_success = result.status < 300
                if is_success and result.media_type == EVENT_STREAM:
                    if is_request:
                        await self._read_stream(response, position)
                elif is_success and is_request and result.media_type != "text/html":
                    if frame := await read_to_end(response.content):
                        self.receiver.on_frame(frame)
                else:
                    result = replace(result, body=await read_to_end(response.content))
                    self.receiver.trace("<-", result.body.decode(errors="replace"))
        except OutcomeUnknown:
            if not position.event_id:
                raise
        if position.event_id:
            await self._resume(position)
        return result

    async def send_without_body(self, method: str, headers: Mapping[str, str]) -> HttpResult:
        """Send a GET or a DELETE, and read only the status and the headers of its response."""
        self.receiver.trace("->", method)
        headers = self._headers({"content-type": "", **headers})
        async with self.endpoint.request(method, headers) as response:
            return self._trace_response(response)

    async def close(self) -> None:
        if self.session.id:
            self.receiver.trace("->", "DELETE")
            headers = self._headers({"content-type": ""})
            if response := await end_session(self.endpoint, headers, GOODBYE_SECONDS):
                self._trace_response(response)
            self.session = HttpSession()

    def _headers(self, overrides: Mapping[str, str]) -> dict[str, str]:
        """Put a request's headers together. An empty value leaves that header out."""
        merged = {**POST_HEADERS, **self.endpoint.headers, **self.session.headers, **overrides}
        return {name: value for name, value in merged.items() if value}

    def _trace_response(self, response: EndpointResponse) -> HttpResult:
        self.receiver.trace("<-", f"HTTP {response.status} {header_of(response, 'content-type')}")
        session_id = header_of(response, SESSION_HEADER)
        return HttpResult(response.status, media_type_of(response), session_id)

    async def _read_stream(self, response: EndpointResponse, position: StreamPosition) -> None:
        """Read until the answer comes, or the stream ends."""
        async for event in read_stream(response, position):
            if event.is_frame:
                self.receiver.on_frame(event.data)
            if self.receiver.is_answered:
                break

    async def _resume(self, position: StreamPosition) -> None:
        """Poll for the answer, since a server may close a stream whose events have IDs."""
        headers = self._headers({"accept": EVENT_STREAM, "content-type": ""})
        await resume_stream(
            lambda further: self.endpoint.request("GET", {**headers, **further}),
            position,
            read=lambda response: self._read_stream(response, position),
            is_over=lambda: self.receiver.is_answered,
            on_response=self._trace_response,
        )


class _NoEventStream(UpstreamFailure):
    """The GET of HTTP+SSE was answered with something else."""

    def __init__(self, status: int, summary: str) -> None:
        super().__init__(f"A GET for an event stream got {summary}.")
        self.rule = "credentials" if status in (401, 403) else "endpoint"


class SseChannel(Channel):
    name = "HTTP+SSE"

    def __init__(self, endpoint: RemoteEndpoint) -> None:
        self._transport = SseTransport(
            endpoint,
            on_response=self._require_event_stream,
            on_frame=lambda frame: self.receiver.on_frame(frame),
            on_end=lambda failure: self.receiver.on_lost(_as_stream_violation(failure)),
        )

    async def start(self) -> None:
        self.receiver.trace("->", "GET")
        try:
            await self._transport.start()
        except UpstreamFailure as failure:
            raise _as_stream_violation(failure) from None

    async def send(
        self, body: bytes, headers: Mapping[str, str], *, is_request: bool
    ) -> HttpResult:
        async with self._transport.post(body, headers) as response:
            self.receiver.trace("<-", f"HTTP {response.status}")
            content = await read_to_end(response.content)
        return HttpResult(response.status, media_type_of(response), body=content)

    async def close(self) -> None:
        await self._transport.close()

    async def _require_event_stream(self, response: Response) -> None:
        media_type = media_type_of(response)
        summary = f"HTTP {response.status} {media_type}".strip()
        self.receiver.trace("<-", summary)
        if response.status != 200 or media_type != EVENT_STREAM:
            raise _NoEventStream(response.status, summary)


def _as_stream_violation(failure: UpstreamFailure) -> Violation:
    """Diagnose the end of the event stream of HTTP+SSE."""
    if isinstance(failure, _NoEventStream):
        return Violation(failure.rule, str(failure))
    if isinstance(failure, ForeignMessageUrl):
        return Violation("endpoint", "Its stream names a message endpoint on another origin.")
    if isinstance(failure, StreamEnded):
        return Violation("unreachable", "Its event stream ended.")
    return as_violation(failure)
