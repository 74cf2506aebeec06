"""What the legacy era's messages mean, whichever transport brings them."""

import asyncio
from functools import partial

from mcp_types import INVALID_PARAMS, INVALID_REQUEST

from gateway.callpath.path import CallPath
from gateway.endpoint import client_info, methods
from gateway.endpoint.legacy import tasks as legacy_tasks
from gateway.endpoint.legacy.sessions import Session, Sessions
from gateway.endpoint.messages import Message, Rejection, outcome_of
from gateway.endpoint.outbox import Outbox
from gateway.endpoint.revisions import fit_result
from gateway.endpoint.tasks import tickets
from gateway.endpoint.tasks.store import Tasks
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.protocol import RequestId, RpcError, tasks
from registry.sources.base import Peer

ReplyTask = asyncio.Task[JsonObject]


class LegacyEra:
    def __init__(self, path: CallPath, sessions: Sessions, task_store: Tasks) -> None:
        self._path = path
        self._tasks = task_store
        self.sessions = sessions
        # In this era a lost stream is no cancellation, so work goes on without its request.
        self.work = BackgroundTasks()

    def initialize(self, session: Session, message: Message) -> JsonObject:
        wanted = message.params.get("protocolVersion")
        if not isinstance(wanted, str):
            error = RpcError(INVALID_PARAMS, "params.protocolVersion must be a string")
            raise Rejection(error, message.id)
        session.revision = wanted if wanted in protocol.LEGACY_REVISIONS else protocol.LATEST_LEGACY
        session.capabilities = client_info.relayed_capabilities(message.params.get("capabilities"))
        session.name = client_info.client_name(message.params.get("clientInfo"))
        session.stated_name = client_info.stated_name(message.params.get("clientInfo"))
        catalog = session.catalog
        event = f"connected to {catalog.target.path} with revision {session.revision}"
        client_info.log_connection(catalog, session.name, event)
        result = {"protocolVersion": session.revision, "serverInfo": protocol.IDENTITY}
        described = methods.describe_server(self._path, catalog, session.revision)
        return protocol.response(message.id, result | described)

    def handle(
        self, session: Session, catalog: Catalog, message: Message, outbox: Outbox | None
    ) -> ReplyTask | None:
        """Take one message. For a request, returns the task that makes its reply."""
        if tickets.answered_in(message):
            self.work.start(legacy_tasks.take_answer(self._tasks, catalog, message, session.peer()))
        elif message.method is None:
            session.take_answer(message)
        elif message.id is None:
            self._take_notification(session, message)
        elif message.id in session.requests:
            error = RpcError(INVALID_REQUEST, "A request with this id is still in progress")
            return self.work.start(_reply_now(message.id, error))
        else:
            request_id = message.id
            peer = session.peer(outbox)
            reply = self.work.start(self._reply(catalog, message, peer, session, outbox))
            session.requests[request_id] = reply
            reply.add_done_callback(lambda _: session.note_request_ended(request_id))
            return reply
        return None

    def handle_without_session(
        self, catalog: Catalog, message: Message, revision: str, outbox: Outbox | None
    ) -> ReplyTask | None:
        """Take a message that comes with no session, as from cURL."""

        def notify(method: str, params: JsonObject) -> None:
            if outbox and method == "notifications/progress":
                outbox.put(protocol.notification(method, params))

        owner = None if catalog.caller.is_anonymous else catalog.caller.id
        peer = Peer(owner, revision, notify=notify)
        if tickets.answered_in(message):
            self.work.start(legacy_tasks.take_answer(self._tasks, catalog, message, peer))
        if not message.is_request:
            return None
        return self.work.start(self._reply(catalog, message, peer, None, outbox))

    def _take_notification(self, session: Session, message: Message) -> None:
        request_id = message.params.get("requestId")
        if message.method == "notifications/roots/list_changed":
            self._path.upstreams.pass_on_notification(session.owner, message.method, message.params)
        elif message.method == "notifications/cancelled":
            reply = session.requests.get(request_id) if protocol.is_id(request_id) else None
            if reply:
                reply.cancel()

    async def _reply(
        self,
        catalog: Catalog,
        message: Message,
        peer: Peer,
        session: Session | None,
        outbox: Outbox | None,
    ) -> JsonObject:
        return protocol.response(
            message.id, await outcome_of(self._answer(catalog, message, peer, session, outbox))
        )

    async def _answer(
        self,
        catalog: Catalog,
        message: Message,
        peer: Peer,
        session: Session | None,
        outbox: Outbox | None,
    ) -> JsonObject:
        method = message.method or ""
        params = message.relayed_params()
        if method in ("logging/setLevel", "resources/subscribe", "resources/unsubscribe"):
            if session is None:
                raise RpcError(INVALID_REQUEST, f"{method} needs a session: initialize first")
            await _change_session(session, method, params)
            return {}
        if method == "ping":
            return {}
        if method in tasks.METHODS["legacy"] and peer.revision == tasks.LEGACY_REVISION:
            send = partial(_send, session, outbox)
            return await legacy_tasks.answer(self._tasks, catalog, message, peer, send)
        if legacy_tasks.asks_for_task(catalog, message, peer):
            work = partial(methods.answer, self._path, catalog, method, params)
            return await legacy_tasks.call(self._tasks, catalog, message, peer, session, work)
        result = await methods.answer(self._path, catalog, method, params, peer)
        return fit_result(method, result, peer.revision)


def _send(session: Session | None, outbox: Outbox | None, message: JsonObject) -> None:
    if session:
        session.send(message, outbox)
    elif outbox:
        outbox.put(message)


async def _change_session(session: Session, method: str, params: JsonObject) -> None:
    if method == "logging/setLevel":
        session.log_level = client_info.checked_log_level(params.get("level"))
    elif method == "resources/subscribe":
        await session.subscriptions.add(params.get("uri"), session.peer())
    elif isinstance(uri := params.get("uri"), str):
        session.subscriptions.remove(uri)
    else:
        raise RpcError(INVALID_PARAMS, "params.uri must be a string")


async def _reply_now(request_id: RequestId, error: RpcError) -> JsonObject:
    return protocol.response(request_id, error)
