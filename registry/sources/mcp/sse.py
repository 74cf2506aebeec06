"""Legacy HTTP+SSE: one event stream from the server, and a POST for each message to it."""

import asyncio
from collections.abc import Mapping
from urllib.parse import urljoin

from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject
from registry.outbound.framing import read_events
from registry.outbound.http import read_body
from registry.protocol.failures import (
    ConnectionLost,
    HttpRefusal,
    InvalidReply,
    OutcomeUnknown,
    UpstreamFailure,
)
from registry.sources.mcp.transport import Transport
from registry.sources.replies import error_detail, html_page


class SseTransport(Transport):
    async def start(self) -> None:
        self._endpoint: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self.background.start(self._read_stream())
        await self._endpoint

    async def send(self, message: JsonObject, headers: Mapping[str, str]) -> None:
        async with self.outbound.http.request(
            "POST",
            self._endpoint.result(),
            {**self.spec.request_headers, "content-type": "application/json"},
            jsontext.encode(message),
        ) as response:
            self.receiver.note_status(message.get("id") if "method" in message else None, response)
            body = await read_body(response)
        if response.status == 404:
            raise ConnectionLost("it no longer knows the session")
        if response.status >= 300:
            raise HttpRefusal(response.status, error_detail(response, body, self.spec.redactor))

    async def _read_stream(self) -> None:
        failure: UpstreamFailure = OutcomeUnknown("its event stream ended")
        try:
            await self._read_events()
        except UpstreamFailure as error:
            failure = error
        except jsontext.InvalidJson as error:
            failure = InvalidReply(f"it sent an event that is {error}")
        if self._endpoint.done():
            self.receiver.lose(failure)
        else:
            self._endpoint.set_exception(failure)

    async def _read_events(self) -> None:
        headers = {**self.spec.request_headers, "accept": "text/event-stream"}
        async with self.outbound.http.request("GET", self.spec.url, headers) as response:
            if response.status != 200:
                detail = error_detail(response, await read_body(response), self.spec.redactor)
                raise HttpRefusal(response.status, detail)
            if response.content_type != "text/event-stream":
                found = html_page(response, await read_body(response)) or response.content_type
                raise InvalidReply(f"it served {found} in place of an event stream")
            async for event in read_events(response.content.iter_any()):
                if event.name == "endpoint" and not self._endpoint.done():
                    self._endpoint.set_result(self._own_url(event.data.decode(errors="replace")))
                elif event.name == "message" and event.data:
                    self.receiver.deliver(jsontext.parse(event.data))

    def _own_url(self, endpoint: str) -> str:
        """The bundle's credentials go with each POST, so it must stay on the bundle's origin."""
        try:
            url = urljoin(self.spec.url, endpoint.strip())
            if addresses.origin(url) == addresses.origin(self.spec.url):
                return url
        except ValueError:
            pass
        raise InvalidReply("it named a message endpoint that is not on its own origin")
