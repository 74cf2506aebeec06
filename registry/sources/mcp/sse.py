"""The gateway's adapter for legacy HTTP+SSE."""

from collections.abc import Mapping

from registry.lib.jsontext import JsonObject
from registry.lib.large_json import writing
from registry.outbound import Outbound
from registry.outbound.bodies import read_body
from registry.outbound.http import Response
from registry.protocol import retry_after
from registry.protocol.failures import ConnectionLost, HttpRefusal, InvalidReply
from registry.sources.base import IDENTITY_HEADER
from registry.sources.mcp.adapter import (
    SESSION_LOST,
    MessageReceiver,
    SkippedEvent,
    TransportAdapter,
    read_event,
    request_id_of,
)
from registry.sources.mcp.refusals import Refusal
from registry.sources.replies import error_detail, html_page
from registry.sources.spec import BundleSpec
from registry.transports.endpoints import EVENT_STREAM, RemoteEndpoint
from registry.transports.sse import SseTransport


class SseAdapter(TransportAdapter):
    def __init__(self, spec: BundleSpec, outbound: Outbound, receiver: MessageReceiver) -> None:
        super().__init__(spec, outbound, receiver)
        self._transport = SseTransport(
            RemoteEndpoint(outbound.http, spec.url, spec.request_headers),
            on_response=self._require_event_stream,
            on_frame=self._on_frame,
            on_end=receiver.on_lost,
        )

    async def start(self) -> None:
        await self._transport.start()

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None:
        request_id = request_id_of(message)
        # The routing headers belong to Streamable HTTP.
        kept = {name: value for name, value in headers.items() if name == IDENTITY_HEADER}
        async with self._transport.post(await writing.encode(message), kept) as response:
            self.receiver.on_http_response(request_id, response)
            if response.status < 300:
                await read_body(response)
                return
            refusal = await Refusal.read(response)
        if refusal.answers(request_id):
            self.receiver.on_message(refusal.as_answer(), request_id)
        elif refusal.status == 404 and refusal.suggests_lost_session:
            raise ConnectionLost(SESSION_LOST)
        else:
            raise refusal.as_failure(self.spec.redactor)

    async def close(self) -> None:
        await self._transport.close()

    async def _require_event_stream(self, response: Response) -> None:
        if response.status != 200:
            body = await read_body(response)
            detail = error_detail(response, body, self.spec.redactor)
            seconds = retry_after.seconds_in(response.headers)
            raise HttpRefusal(response.status, detail, retry_after=seconds)
        if response.content_type != EVENT_STREAM:
            body = await read_body(response)
            found = html_page(response, body) or response.content_type
            raise InvalidReply(f"it served {found} in place of an event stream")

    async def _on_frame(self, frame: bytes) -> None:
        message = await read_event(self.receiver, frame)
        if not isinstance(message, SkippedEvent):
            self.receiver.route(message)
