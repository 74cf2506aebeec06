"""The legacy era over HTTP+SSE: one stream carries everything that goes to the client."""

from urllib.parse import quote, urlencode

from gateway.endpoint import streams
from gateway.endpoint.authentication import AuthContext
from gateway.endpoint.http import EVENT_STREAM, HttpExchange, HttpProblem
from gateway.endpoint.legacy.era import LegacyEra, ReplyTask
from gateway.endpoint.legacy.sessions import Session
from gateway.endpoint.legacy.streamable_http import unknown_session
from gateway.endpoint.messages import Message, id_to_answer
from registry.catalog.catalogs import Catalog

SESSION_PARAMETER = "sessionId"


class LegacySse:
    def __init__(self, era: LegacyEra) -> None:
        self._era = era

    async def get(self, http: HttpExchange, auth: AuthContext, catalog: Catalog) -> None:
        if not http.accepts(EVENT_STREAM):
            raise HttpProblem(406, f"The Accept header must allow {EVENT_STREAM}.")
        session = self._era.sessions.open(auth, catalog)
        session.replies_on_stream = True
        # A path, so that it stays on whichever spelling of the host the client used.
        endpoint = (
            f"{quote(http.scope['path'])}?{urlencode(http.query | {SESSION_PARAMETER: session.id})}"
        )
        try:
            await streams.serve_stream(
                http, session.open_stream(), f"event: endpoint\ndata: {endpoint}\n\n".encode()
            )
        finally:
            session.end("The event stream has ended.")

    def session_id_of(self, http: HttpExchange) -> str:
        if (session_id := http.query.get(SESSION_PARAMETER)) is None:
            # This is also how a client that tries Streamable HTTP first learns to fall back.
            detail = "Open the event stream with GET first. For Streamable HTTP, use /mcp."
            raise HttpProblem(405, detail, {"allow": "GET"})
        return str(session_id)

    def session_of(
        self, session_id: str, auth: AuthContext, catalog: Catalog, messages: list[Message]
    ) -> Session:
        if session := self._era.sessions.find(session_id, auth, catalog):
            return session
        raise unknown_session(id_to_answer(messages))

    async def post(
        self, http: HttpExchange, session: Session, catalog: Catalog, messages: list[Message]
    ) -> None:
        def deliver(reply: ReplyTask) -> None:
            if not reply.cancelled():
                session.send(reply.result())

        for message in messages:
            if message.is_request and message.method == "initialize":
                session.send(self._era.initialize(session, message))
            elif reply := self._era.handle(session, catalog, message, None):
                reply.add_done_callback(deliver)
        await http.respond(202)
