"""The legacy era over Streamable HTTP: a handshake, then requests within a session."""

from mcp.shared import inbound
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, UNSUPPORTED_PROTOCOL_VERSION
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS

from gateway.callpath.path import CallPath
from gateway.endpoint import methods, streams
from gateway.endpoint.http import HttpExchange
from gateway.endpoint.messages import Message, Rejection, settled
from gateway.endpoint.revisions import fit_result
from gateway.endpoint.sessions import Session, Sessions
from gateway.endpoint.visitors import Visitor
from registry import protocol
from registry.background import Background
from registry.catalog import Catalog
from registry.jsontext import JsonObject
from registry.protocol import RpcError
from registry.sources.base import Peer

SESSION_HEADER = "mcp-session-id"


class LegacyEra:
    def __init__(self, path: CallPath) -> None:
        self._path = path
        self.sessions = Sessions(on_end=lambda session: path.upstreams.release(session.owner))
        self.work = Background()

    async def serve(
        self, http: HttpExchange, visitor: Visitor, catalog: Catalog, message: Message
    ) -> None:
        if message.is_request and message.method == "initialize":
            await self._initialize(http, visitor, catalog, message)
            return
        session = self._session_of(http, catalog)
        if message.id is None or message.method is None:
            await http.respond(202)
            return
        revision = session.revision if session else _stated_revision(http)
        owner = (
            session.owner if session else None if catalog.caller.is_anonymous else catalog.caller.id
        )
        outbox = streams.Outbox()
        answer = self._answer(catalog, message, message.method, Peer(owner, revision))
        # In this era a lost stream is no cancellation, so the work goes on without it.
        work = self.work.start(settled(answer))
        work.add_done_callback(outbox.close)
        may_stream = streams.may_stream(http, "progressToken" in message.meta)
        if await streams.pump(http, outbox, may_stream=may_stream):
            reply = None if work.cancelled() else protocol.response(message.id, work.result())
            await streams.finish(http, reply)

    async def delete(self, http: HttpExchange, catalog: Catalog) -> None:
        if (session := self._session_of(http, catalog)) is None:
            raise Rejection(RpcError(INVALID_REQUEST, "DELETE needs an Mcp-Session-Id header"))
        self.sessions.end(session)
        await http.respond(200)

    async def _initialize(
        self, http: HttpExchange, visitor: Visitor, catalog: Catalog, message: Message
    ) -> None:
        wanted = message.params.get("protocolVersion")
        if not isinstance(wanted, str):
            error = RpcError(INVALID_PARAMS, "params.protocolVersion must be a string")
            raise Rejection(error, message.id)
        revision = wanted if wanted in HANDSHAKE_PROTOCOL_VERSIONS else protocol.LATEST_LEGACY
        session = Session(catalog.caller.id, visitor, revision)
        self.sessions.add(session)
        result = {
            "protocolVersion": revision,
            "serverInfo": protocol.IDENTITY,
            **methods.greeting(catalog),
        }
        reply = protocol.response(message.id, result)
        await streams.finish(http, reply, headers={SESSION_HEADER: session.id})

    async def _answer(
        self, catalog: Catalog, message: Message, method: str, peer: Peer
    ) -> JsonObject:
        if method == "ping":
            return {}
        result = await methods.answer(self._path, catalog, method, message.relayed_params(), peer)
        return fit_result(method, result, peer.revision)

    def _session_of(self, http: HttpExchange, catalog: Catalog) -> Session | None:
        """A request may come with no session, as from cURL."""
        _stated_revision(http)
        if (session_id := http.headers.get(SESSION_HEADER)) is None:
            return None
        if session := self.sessions.find(session_id, catalog):
            return session
        raise Rejection(
            RpcError(INVALID_REQUEST, "Session not found: initialize again"), status=404
        )


def _stated_revision(http: HttpExchange) -> str:
    revision = http.headers.get(inbound.MCP_PROTOCOL_VERSION_HEADER, protocol.LATEST_LEGACY)
    if revision not in HANDSHAKE_PROTOCOL_VERSIONS:
        data = {"supported": list(KNOWN_PROTOCOL_VERSIONS), "requested": revision}
        raise Rejection(
            RpcError(UNSUPPORTED_PROTOCOL_VERSION, "Unsupported protocol version", data)
        )
    return str(revision)
