"""Sending a payload to an MCP URL."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib import jsontext, limits
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.outbound.framing import read_events
from registry.protocol import RpcError, as_object
from registry.protocol.failures import UpstreamFailure
from testbench.console.payloads import Payload, hello
from testbench.console.recording import MAX_FRAMES, Recording, title_of
from testbench.raw_client.wires import (
    EVENT_STREAM,
    GOODBYE_SECONDS,
    POST_HEADERS,
    SESSION_HEADER,
    Reply,
    Wire,
)
from testbench.refusals import Refused
from testbench.runtime.runs import Run

TOO_MUCH = (
    f"The console stops at {MAX_FRAMES} frames, or {limits.UPSTREAM_BYTES // limits.MIB} MiB."
)


class HttpConsole:
    def __init__(self, run: Run, wire: Wire, typed_headers: Mapping[str, str]) -> None:
        self._run = run
        self._wire = wire
        self._typed_headers = typed_headers
        self._session: dict[str, str] = {}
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
                await self._shake_hands(payload.revision)
            headers = payload.headers(catalog) | self._session
            await self._post(Recording(self._run, title_of(payload.message)), payload.body, headers)
        finally:
            await self._answering.cancel()
            if SESSION_HEADER in self._session:
                await self._end_session()

    async def _shake_hands(self, revision: str) -> None:
        reply, message = await self._add(protocol.request(0, "initialize", hello(revision)))
        agreed = as_object(as_object(message).get("result")).get("protocolVersion")
        if not isinstance(agreed, str) or not (agreed.isascii() and agreed.isprintable()):
            raise Refused("The handshake failed, so the payload was not sent.")
        self._session = {"mcp-protocol-version": agreed}
        if (session_id := reply.header(SESSION_HEADER)) and session_id.isprintable():
            self._session[SESSION_HEADER] = session_id
        await self._add(protocol.notification("notifications/initialized"))

    async def _add(self, message: JsonObject) -> tuple[Reply, Any]:
        recording = Recording(self._run, title_of(message), is_added=True)
        return await self._post(recording, jsontext.encode(message), self._session)

    async def _post(
        self, recording: Recording, body: bytes, headers: Mapping[str, str]
    ) -> tuple[Reply, Any]:
        """Returns the reply with its last message."""
        headers = {**POST_HEADERS, **self._wire.headers, **headers, **self._typed_headers}
        recording.note_request(headers)
        recording.note_bytes(body, is_sent=True)
        async with self._wire.request("POST", headers, body) as reply:
            recording.note_status(reply.status, reply.headers)
            if reply.media_type == EVENT_STREAM:
                return reply, await self._read_stream(recording, reply)
            whole = await reply.read()
            return reply, recording.note_bytes(whole) if whole else None

    async def _read_stream(self, recording: Recording, reply: Reply) -> Any:
        message = None
        async for event in read_events(reply.chunks):
            if event.data:
                if recording.is_full:
                    raise Refused(TOO_MUCH)
                message = recording.note_bytes(event.data)
                if isinstance(message, dict) and message.keys() >= {"id", "method"}:
                    self._answering.start(self._answer(message))
        return message

    async def _answer(self, question: JsonObject) -> None:
        answer: JsonObject | RpcError
        try:
            answer = await self._run.ask(str(question["method"]), as_object(question.get("params")))
        except RpcError as error:
            answer = error
        with suppress(UpstreamFailure, Refused):
            await self._add(protocol.response(question["id"], answer))

    async def _end_session(self) -> None:
        recording = Recording(self._run, "DELETE", is_added=True)
        recording.note_request(
            headers := {**self._wire.headers, **self._session, **self._typed_headers}
        )
        with suppress(UpstreamFailure, TimeoutError):
            async with (
                asyncio.timeout(GOODBYE_SECONDS),
                self._wire.request("DELETE", headers) as reply,
            ):
                recording.note_status(reply.status, reply.headers)
