"""The legacy era over Streamable HTTP."""

import asyncio

from mcp_types import INVALID_REQUEST, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from gateway.endpoint import streams
from gateway.endpoint.authentication import AuthContext
from gateway.endpoint.http import EVENT_STREAM, HttpExchange, HttpProblem
from gateway.endpoint.legacy.era import LegacyEra, ReplyTask
from gateway.endpoint.legacy.sessions import Session
from gateway.endpoint.messages import Message, Rejection, id_to_answer
from gateway.endpoint.outbox import Outbox
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.protocol import SESSION_HEADER, VERSION_HEADER, RequestId, RpcError, tasks

WITH_BATCHES = "2025-03-26"


class LegacyHttp:
    def __init__(self, era: LegacyEra) -> None:
        self._era = era

    async def post(
        self,
        http: HttpExchange,
        auth: AuthContext,
        catalog: Catalog,
        messages: list[Message],
        *,
        is_batch: bool,
    ) -> None:
        if not is_batch and messages[0].is_request and messages[0].method == "initialize":
            await self._initialize(http, auth, catalog, messages[0])
            return
        request_id = None if is_batch else id_to_answer(messages)
        session = self._session_of(http, auth, catalog, request_id)
        revision = (
            session.revision if session else _stated_revision(http, request_id, is_batch=is_batch)
        )
        if is_batch and revision != WITH_BATCHES:
            raise Rejection(RpcError(INVALID_REQUEST, f"Only revision {WITH_BATCHES} has batches"))
        outbox = Outbox()
        may_stream = streams.may_stream(http, any("progressToken" in m.meta for m in messages))
        stream = outbox if may_stream else None
        started = [
            self._era.handle(session, catalog, message, stream)
            if session
            else self._era.handle_without_session(catalog, message, revision, stream)
            for message in messages
        ]
        replies = {task: message for task, message in zip(started, messages, strict=True) if task}
        if not replies:
            await http.respond(202)
            return
        asyncio.gather(*replies, return_exceptions=True).add_done_callback(outbox.close)
        if await streams.pump(http, outbox, may_stream=may_stream):
            results = _results_of(replies, session)
            if not results:
                await streams.finish(http, None)
            else:
                await streams.finish(http, results if is_batch else results[0])
        else:
            # A call goes on without its client, but waiting for a task's result would be of no use.
            for reply, message in replies.items():
                if message.method == tasks.RESULT:
                    reply.cancel()

    async def get(self, http: HttpExchange, auth: AuthContext, catalog: Catalog) -> None:
        """Serve the session's stream, for the messages that belong to no request."""
        session = self._session_of(http, auth, catalog)
        if session is None or not http.accepts(EVENT_STREAM):
            detail = (
                "Send MCP messages by POST. GET only opens the event stream of a session, and "
                f"needs the header Mcp-Session-Id and an Accept header that allows {EVENT_STREAM}."
            )
            raise HttpProblem(405, detail, {"allow": "POST, DELETE"})
        stream = session.open_stream()
        try:
            await streams.serve_stream(http, stream)
        finally:
            session.note_stream_ended(stream)

    async def delete(self, http: HttpExchange, auth: AuthContext, catalog: Catalog) -> None:
        if (session := self._session_of(http, auth, catalog)) is None:
            raise HttpProblem(
                405,
                "DELETE ends a session, and needs the header Mcp-Session-Id.",
                {"allow": "POST"},
            )
        session.end("The client has ended the session.")
        await http.respond(200)

    async def _initialize(
        self, http: HttpExchange, auth: AuthContext, catalog: Catalog, message: Message
    ) -> None:
        session = self._era.sessions.open(auth, catalog)
        try:
            reply = self._era.initialize(session, message)
        except Rejection:
            self._era.sessions.forget(session)
            raise
        await streams.finish(http, reply, headers={SESSION_HEADER: session.id})

    def _session_of(
        self,
        http: HttpExchange,
        auth: AuthContext,
        catalog: Catalog,
        request_id: RequestId | None = None,
    ) -> Session | None:
        if (session_id := http.headers.get(SESSION_HEADER)) is None:
            return None
        _stated_revision(http, request_id)
        if session := self._era.sessions.find(session_id, auth, catalog):
            return session
        raise unknown_session(request_id)


def _results_of(replies: dict[ReplyTask, Message], session: Session | None) -> list[JsonObject]:
    results = []
    for task, request in replies.items():
        if not task.cancelled():
            results.append(task.result())
        elif session and (reply := session.reply_to_cancelled(request.id)):
            results.append(reply)
    return results


def unknown_session(request_id: RequestId | None) -> Rejection:
    error = RpcError(INVALID_REQUEST, "Session not found: initialize again")
    return Rejection(error, request_id, status=404)


def _stated_revision(
    http: HttpExchange, request_id: RequestId | None, *, is_batch: bool = False
) -> str:
    revision = http.headers.get(
        VERSION_HEADER, WITH_BATCHES if is_batch else protocol.LATEST_LEGACY
    )
    # A modern batch is refused later, with a clearer error.
    is_modern_batch = is_batch and revision == protocol.MODERN
    if revision not in protocol.LEGACY_REVISIONS and not is_modern_batch:
        data = {"supported": list(KNOWN_PROTOCOL_VERSIONS), "requested": revision}
        raise Rejection(
            RpcError(UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", data), request_id
        )
    return str(revision)
