"""Streamable HTTP: a POST for each message, answered by JSON or by an event stream."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any

from aiohttp import ClientError

from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound import Outbound
from registry.outbound.framing import read_events
from registry.outbound.http import Response, read_body
from registry.protocol import RequestId, as_object
from registry.protocol.failures import (
    ConnectionLost,
    HttpRefusal,
    InvalidReply,
    OutcomeUnknown,
    Unreachable,
    UpstreamFailure,
)
from registry.sources.mcp.transport import Receiver, Transport
from registry.sources.replies import error_detail, html_page
from registry.sources.spec import BundleSpec

EVENT_STREAM = "text/event-stream"
# Some servers hold back the headers of a quiet stream, so opening one is not awaited for long.
LISTEN_WAIT_SECONDS = 0.5
GOODBYE_SECONDS = 1
# A stream that ends right after its response leaves a socket that can be used again.
DRAIN_SECONDS = 0.05


@dataclass
class _Position:
    """Where to resume an event stream, and after how long."""

    event_id: str | None = None
    retry_seconds: float = 1


class StreamableTransport(Transport):
    has_reply_streams = True

    def __init__(self, spec: BundleSpec, outbound: Outbound, receiver: Receiver) -> None:
        super().__init__(spec, outbound, receiver)
        self._headers = {
            **spec.request_headers,
            "accept": f"application/json, {EVENT_STREAM}",
            "content-type": "application/json",
        }
        self._is_forgotten = False
        self._streams: set[Response] = set()

    @property
    def _has_session(self) -> bool:
        return "mcp-session-id" in self._headers

    def session_opened(self, revision: str) -> None:
        self._headers["mcp-protocol-version"] = revision

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None:
        """For a request, returns once its response has been delivered."""
        request_id = message.get("id") if "method" in message else None
        async with self.outbound.http.request(
            "POST", self.spec.url, {**self._headers, **headers}, jsontext.encode(message)
        ) as response:
            self.receiver.note_status(request_id, response)
            if response.status >= 300:
                self._read_refusal(response, await read_body(response), request_id)
                return
            if request_id is None:
                return
            if message["method"] == "initialize":
                session_id = response.headers.get("Mcp-Session-Id", "")
                if session_id and session_id.isprintable():
                    self._headers["mcp-session-id"] = session_id
            if response.content_type != EVENT_STREAM:
                self._read_json(response, await read_body(response), request_id)
                return
            if await self._read_stream(response, position := _Position(), request_id):
                return
        await self._resume(position, request_id)

    async def listen(self) -> None:
        opened = asyncio.Event()
        self.background.start(self._listen(opened))
        with suppress(TimeoutError):
            await asyncio.wait_for(opened.wait(), LISTEN_WAIT_SECONDS)

    async def close(self) -> None:
        await super().close()
        for stream in list(self._streams):
            stream.close()
        if self._has_session and not self._is_forgotten:
            with suppress(UpstreamFailure, TimeoutError):
                async with (
                    asyncio.timeout(GOODBYE_SECONDS),
                    self.outbound.http.request("DELETE", self.spec.url, self._headers),
                ):
                    pass

    def _read_refusal(self, response: Response, body: bytes, request_id: RequestId | None) -> None:
        if self._means_lost_session(response, body):
            self._is_forgotten = True
            raise ConnectionLost("it no longer knows the session")
        with suppress(jsontext.InvalidJson):
            reply = jsontext.parse(body)
            # The modern era sends some ordinary JSON-RPC errors with a 4xx status.
            is_own_error = _answers(reply, request_id) and protocol.is_error(reply.get("error"))
            if is_own_error and response.status not in (401, 403):
                self.receiver.deliver(reply, request_id)
                return
        refusal = HttpRefusal(response.status, error_detail(response, body, self.spec.redactor))
        raise OutcomeUnknown(str(refusal)) if response.status >= 500 else refusal

    def _means_lost_session(self, response: Response, body: bytes) -> bool:
        # The specification says 404. Servers modelled on the TypeScript examples say 400.
        said = body[:2000].lower()
        names_session = b"session" in said and (b"-32000" in said or b'"code"' not in said)
        never_started = b"not initialized" in said
        return self._has_session and (
            response.status == 404 or (response.status == 400 and (names_session or never_started))
        )

    def _read_json(self, response: Response, body: bytes, request_id: RequestId) -> None:
        try:
            reply = jsontext.parse(body)
        except jsontext.InvalidJson as error:
            found = html_page(response, body) or (error if body.strip() else "empty")
            raise InvalidReply(f"its reply is {found}") from None
        if not _answers(reply, request_id):
            raise InvalidReply("its reply is not a JSON-RPC response to the request")
        self.receiver.deliver(reply, request_id)

    async def _read_stream(
        self, response: Response, position: _Position, request_id: RequestId | None
    ) -> bool:
        """Whether the response to the request came."""
        self._streams.add(response)
        try:
            return await self._read_events(response, position, request_id)
        finally:
            self._streams.discard(response)

    async def _read_events(
        self, response: Response, position: _Position, request_id: RequestId | None
    ) -> bool:
        async for event in read_events(response.content.iter_any()):
            position.event_id = event.id or position.event_id
            if event.retry_ms is not None:
                position.retry_seconds = max(event.retry_ms / 1000, 0.05)
            if event.name != "message" or not event.data:
                continue
            try:
                message = jsontext.parse(event.data)
            except jsontext.InvalidJson as error:
                raise InvalidReply(f"it sent an event that is {error}") from None
            self.receiver.deliver(message, request_id)
            if _answers(message, request_id):
                await _drain(response)
                return True
        return False

    async def _resume(self, position: _Position, request_id: RequestId) -> None:
        """A legacy server may end a reply stream early and let the client poll for the rest."""
        ended = OutcomeUnknown("its reply stream ended before the answer")
        while position.event_id and self._has_session:
            await asyncio.sleep(position.retry_seconds)
            try:
                async with self._get_stream(position) as response:
                    if response.status != 200 or response.content_type != EVENT_STREAM:
                        break
                    if await self._read_stream(response, position, request_id):
                        return
            except Unreachable:
                break
        raise ended

    async def _listen(self, opened: asyncio.Event) -> None:
        position = _Position()
        while True:
            with suppress(UpstreamFailure):
                async with self._get_stream(position) as response:
                    was_open = opened.is_set()
                    opened.set()
                    if response.status != 200 or response.content_type != EVENT_STREAM:
                        if was_open and response.status in (400, 404):
                            self._is_forgotten = True
                            self.receiver.lose(OutcomeUnknown("it no longer knows the session"))
                        return
                    await self._read_stream(response, position, None)
            await asyncio.sleep(position.retry_seconds)

    def _get_stream(self, position: _Position) -> AbstractAsyncContextManager[Response]:
        headers = {**self._headers, "accept": EVENT_STREAM}
        del headers["content-type"]
        if position.event_id:
            headers["last-event-id"] = position.event_id
        return self.outbound.http.request("GET", self.spec.url, headers)


def _answers(message: Any, request_id: RequestId | None) -> bool:
    reply = as_object(message)
    return protocol.is_id(reply.get("id")) and "method" not in reply and reply["id"] == request_id


async def _drain(response: Response) -> None:
    if not response.content.at_eof():
        with suppress(TimeoutError, ClientError):
            async with asyncio.timeout(DRAIN_SECONDS):
                await response.content.readany()
