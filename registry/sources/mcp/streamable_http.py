"""The gateway's adapter for Streamable HTTP.

Most calls pass through `send()`. It runs in the caller's task, and a JSON reply touches none of the
code for event streams.
"""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field

from aiohttp import ClientError

from registry import protocol
from registry.lib import jsontext
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.lib.large_json import writing
from registry.outbound import Outbound
from registry.outbound.bodies import read_body
from registry.outbound.http import Response
from registry.protocol import SESSION_HEADER, RequestId
from registry.protocol.failures import (
    ConnectionLost,
    InvalidReply,
    MissingScope,
    OutcomeUnknown,
    UpstreamFailure,
)
from registry.sources.mcp.adapter import (
    SESSION_LOST,
    MessageReceiver,
    SkippedEvent,
    TransportAdapter,
    is_response_to,
    read_event,
    request_id_of,
)
from registry.sources.mcp.refusals import Refusal
from registry.sources.replies import html_page
from registry.sources.spec import BundleSpec
from registry.transports.endpoints import EVENT_STREAM, RemoteEndpoint
from registry.transports.framing import StreamPosition
from registry.transports.streamable_http import (
    POST_HEADERS,
    HttpSession,
    end_session,
    is_event_stream,
    is_temporary_refusal,
    read_stream,
    resume_stream,
)

# Some servers hold back the headers of a quiet stream, so opening one is not awaited for long.
LISTEN_WAIT_SECONDS = 0.5
# Ending a session is a courtesy, which must not hold up a shutdown.
GOODBYE_SECONDS = 1
# A stream that ends right after its response leaves a socket that can be used again.
DRAIN_SECONDS = 0.05
# The pause before a stream is resumed, unless the server names one.
RESUME_SECONDS = 1
# The ping that tells whether a session is lost. The refused call's answer waits for it.
SESSION_CHECK_ID = "session-check"
SESSION_CHECK_SECONDS = 5


@dataclass
class _Stream:
    """An event stream, which may take several HTTP responses to read."""

    # None for the stream that belongs to no request.
    request_id: RequestId | None
    position: StreamPosition = field(default_factory=lambda: StreamPosition(RESUME_SECONDS))
    # The last event that was not JSON, which may explain a missing answer.
    skipped: SkippedEvent | None = None


class StreamableHttpAdapter(TransportAdapter):
    has_reply_streams = True

    def __init__(self, spec: BundleSpec, outbound: Outbound, receiver: MessageReceiver) -> None:
        super().__init__(spec, outbound, receiver)
        self._endpoint = RemoteEndpoint(outbound.http, spec.url, spec.request_headers)
        # The modern era has no sessions, and its one connection serves every caller.
        if receiver.era == "legacy":
            self._endpoint = self._endpoint.for_session()
        self._post_headers = spec.request_headers | POST_HEADERS
        self._session = HttpSession()
        self._is_session_lost = False
        self._open_streams: set[Response] = set()
        self._background = BackgroundTasks()

    @property
    def is_stateless(self) -> bool:
        return not self._session.id

    def set_revision(self, revision: str) -> None:
        self._session.set_revision(revision)

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None:
        """Send a message. For a request, return once the receiver has had its response."""
        request_id = request_id_of(message)
        headers = {**self._post_headers, **self._session.headers, **headers}
        frame = await writing.encode(message)
        stream = None
        try:
            async with self._endpoint.request("POST", headers, frame) as response:
                self.receiver.on_http_response(request_id, response)
                if response.status >= 300:
                    await self._take_refusal(await Refusal.read(response), request_id)
                    return
                if request_id is None:
                    return
                if message["method"] == "initialize":
                    self._session.set_id(response.headers.get(SESSION_HEADER, ""))
                if response.content_type != EVENT_STREAM:
                    await self._read_json(response, await read_body(response), request_id)
                    return
                stream = _Stream(request_id)
                await self._read_stream(response, stream)
        except OutcomeUnknown:
            if stream is None or not self._can_resume(stream):
                raise
        if stream and request_id is not None and not self.receiver.has_outcome(request_id):
            await self._resume(stream, request_id)

    async def listen(self) -> None:
        opened = asyncio.Event()
        self._background.start(self._keep_listening(opened))
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), LISTEN_WAIT_SECONDS)

    async def close(self) -> None:
        await self._background.cancel()
        for stream in list(self._open_streams):
            stream.close()
        if self._session.id and not self._is_session_lost:
            headers = self._post_headers | self._session.headers
            await end_session(self._endpoint, headers, GOODBYE_SECONDS)

    async def _take_refusal(self, refusal: Refusal, request_id: RequestId | None) -> None:
        """Deliver the JSON-RPC error in a response with an error status, or else raise.

        An error with the request's ID is the request's answer, even if it mentions a session. The
        exception is a 404, which the specification prescribes for an unknown session: if a ping
        gets a 404 too, the request has not run.
        """
        is_answer = refusal.answers(request_id)
        is_lost = await self._has_lost_session(refusal, is_answer=is_answer)
        if is_lost:
            self._is_session_lost = True
            if refusal.status == 404 or not is_answer:
                raise ConnectionLost(SESSION_LOST)
        if not is_answer:
            raise refusal.as_failure(self.spec.redactor)
        self.receiver.on_message(refusal.as_answer(), request_id)
        if is_lost:
            self.receiver.on_lost(OutcomeUnknown(SESSION_LOST))

    async def _has_lost_session(self, refusal: Refusal, *, is_answer: bool) -> bool:
        if not self._session.id or not refusal.suggests_lost_session:
            return False
        if refusal.status == 404 and not is_answer:
            return True
        # A tool's error may be about some other session. If MCP's is lost, a ping fails too.
        ping = jsontext.encode(protocol.request(SESSION_CHECK_ID, "ping", {}))
        headers = self._post_headers | self._session.headers
        with suppress(UpstreamFailure, TimeoutError):
            async with (
                asyncio.timeout(SESSION_CHECK_SECONDS),
                self._endpoint.request("POST", headers, ping) as response,
            ):
                if response.status == refusal.status:
                    return (await Refusal.read(response)).suggests_lost_session
        return False

    async def _read_json(self, response: Response, body: bytes, request_id: RequestId) -> None:
        try:
            reply = await self.receiver.read_frame(body)
        except jsontext.InvalidJson as error:
            problem = str(error) if body.strip() else "empty"
            raise InvalidReply(f"its reply is {html_page(response, body) or problem}") from None
        if not is_response_to(reply, request_id):
            raise InvalidReply("its reply is not a JSON-RPC response to the request")
        self.receiver.route(reply, request_id)

    async def _read_stream(self, response: Response, stream: _Stream) -> None:
        """Deliver a response's messages, until it ends or has answered the stream's request."""
        self._open_streams.add(response)
        try:
            async for event in read_stream(response, stream.position):
                if not event.is_frame:
                    continue
                message = await read_event(self.receiver, event.data)
                if isinstance(message, SkippedEvent):
                    stream.skipped = message
                    continue
                self.receiver.route(message, stream.request_id)
                if is_response_to(message, stream.request_id):
                    await _drain(response)
                    return
        finally:
            self._open_streams.discard(response)

    def _can_resume(self, stream: _Stream) -> bool:
        # In the modern era a stream that is cut cancels its request.
        return bool(stream.position.event_id) and self.receiver.era == "legacy"

    async def _resume(self, stream: _Stream, request_id: RequestId) -> None:
        """Fetch the rest of a reply stream that has ended before its answer."""
        if not self._can_resume(stream):
            cause = "its reply stream ended before the answer"
            if stream.skipped:
                cause += f", and had an event that is {stream.skipped.problem}"
            raise OutcomeUnknown(cause)
        await resume_stream(
            self._get,
            stream.position,
            read=lambda response: self._read_stream(response, stream),
            is_over=lambda: self.receiver.has_outcome(request_id),
        )

    async def _keep_listening(self, opened: asyncio.Event) -> None:
        """Read the stream that belongs to no request, and reopen it until the server refuses."""
        stream = _Stream(None)
        while True:
            least_pause = 0
            try:
                async with self._get(stream.position.headers) as response:
                    was_open = opened.is_set()
                    opened.set()
                    if is_event_stream(response):
                        await self._read_stream(response, stream)
                    elif was_open and response.status in (400, 404):
                        self._is_session_lost = True
                        self.receiver.on_lost(OutcomeUnknown(SESSION_LOST))
                        return
                    elif was_open and is_temporary_refusal(response):
                        # A short "retry" is no reason to press a server that is in trouble.
                        least_pause = RESUME_SECONDS
                    else:
                        return
            except MissingScope:
                opened.set()
                return
            except UpstreamFailure:
                pass
            await asyncio.sleep(max(stream.position.retry_seconds, least_pause))

    def _get(self, further: Mapping[str, str]) -> AbstractAsyncContextManager[Response]:
        headers = {**self._post_headers, **self._session.headers, **further, "accept": EVENT_STREAM}
        del headers["content-type"]
        return self._endpoint.request("GET", headers)


async def _drain(response: Response) -> None:
    """Give a stream a moment to end."""
    if not response.content.at_eof():
        with suppress(TimeoutError, ClientError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await response.content.readany()
