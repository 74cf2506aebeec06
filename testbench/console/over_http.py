"""Sending a payload to an MCP endpoint by Streamable HTTP, in a session of its own if needed."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib import jsontext, limits
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound.bodies import read_to_end
from registry.protocol import SESSION_HEADER, RpcError, as_object
from registry.protocol.failures import UpstreamFailure
from registry.transports.endpoints import (
    EVENT_STREAM,
    EndpointResponse,
    HttpEndpoint,
    header_of,
    media_type_of,
)
from registry.transports.streamable_http import POST_HEADERS, HttpSession, end_session, read_stream
from testbench.console.payloads import Payload, initialize_params
from testbench.console.step_writer import MAX_FRAMES, StepWriter, title_of
from testbench.raw_client.channels import GOODBYE_SECONDS
from testbench.refusals import Refused
from testbench.runtime.runs import Run

LIMIT_REACHED = (
    f"The console stops at {MAX_FRAMES} frames, or {limits.UPSTREAM_BYTES // limits.MIB} MiB."
)


class HttpConsole:
    """Sends one payload. The headers that the user typed override all others."""

    def __init__(self, run: Run, endpoint: HttpEndpoint, typed_headers: Mapping[str, str]) -> None:
        self._run = run
        self._endpoint = endpoint.for_session()
        self._typed_headers = typed_headers
        self._session = HttpSession()
        self._answering = BackgroundTasks()

    async def send(self, payload: Payload, catalog: Catalog | None) -> None:
        needs_handshake = not (
            payload.is_exact
            or payload.revision == protocol.MODERN
            or payload.method == "initialize"
            or SESSION_HEADER in self._typed_headers
        )
        try:
            if needs_handshake:
                await self._handshake(payload.revision)
            headers = payload.headers(catalog) | self._session.headers
            await self._post(
                StepWriter(self._run, title_of(payload.message)), payload.body, headers
            )
        finally:
            await self._answering.cancel()
            if self._session.id:
                await self._end_session()

    async def _handshake(self, revision: str) -> None:
        response, message = await self._send_added(
            protocol.request(0, "initialize", initialize_params(revision))
        )
        agreed = as_object(as_object(message).get("result")).get("protocolVersion")
        if not isinstance(agreed, str) or not (agreed.isascii() and agreed.isprintable()):
            raise Refused("The handshake failed, so the payload was not sent.")
        self._session.set_revision(agreed)
        self._session.set_id(header_of(response, SESSION_HEADER))
        await self._send_added(protocol.notification("notifications/initialized"))

    async def _send_added(self, message: JsonObject) -> tuple[EndpointResponse, Any]:
        """Send a message that the user did not type, as a step of its own."""
        writer = StepWriter(self._run, title_of(message), is_added=True)
        return await self._post(writer, jsontext.encode(message), self._session.headers)

    async def _post(
        self, writer: StepWriter, body: bytes, headers: Mapping[str, str]
    ) -> tuple[EndpointResponse, Any]:
        """Send a body and record what follows. Returns the HTTP response, and its last message."""
        headers = {**POST_HEADERS, **self._endpoint.headers, **headers, **self._typed_headers}
        writer.add_request_headers(headers)
        writer.add_frame(body, is_sent=True)
        async with self._endpoint.request("POST", headers, body) as response:
            _record_status(writer, response)
            if media_type_of(response) == EVENT_STREAM:
                return response, await self._read_stream(writer, response)
            frame = await read_to_end(response.content)
            message = writer.add_frame(frame) if frame else None
            return response, message

    async def _read_stream(self, writer: StepWriter, response: EndpointResponse) -> Any:
        """Record each event, whatever its name, and put the server's questions to the user."""
        message = None
        async for event in read_stream(response):
            if event.data:
                if writer.is_full:
                    raise Refused(LIMIT_REACHED)
                parsed = writer.add_frame(event.data)
                if isinstance(parsed, dict) and parsed.keys() >= {"id", "method"}:
                    self._answering.start(self._answer(parsed))
                # A keep-alive may follow the answer.
                message = parsed or message
        return message

    async def _answer(self, question: JsonObject) -> None:
        answer: JsonObject | RpcError
        try:
            answer = await self._run.ask(str(question["method"]), as_object(question.get("params")))
        except RpcError as error:
            answer = error
        with suppress(UpstreamFailure, Refused):
            await self._send_added(protocol.response(question["id"], answer))

    async def _end_session(self) -> None:
        writer = StepWriter(self._run, "DELETE", is_added=True)
        headers = {**self._endpoint.headers, **self._session.headers, **self._typed_headers}
        writer.add_request_headers(headers)
        if response := await end_session(self._endpoint, headers, GOODBYE_SECONDS):
            _record_status(writer, response)


def _record_status(writer: StepWriter, response: EndpointResponse) -> None:
    headers = [(name.lower(), value) for name, value in response.headers.items()]
    writer.add_status(response.status, headers)
