"""The sessions of legacy clients. Each belongs to one caller at one URL."""

import asyncio
import secrets
import time
from functools import partial
from itertools import count
from typing import Any

from mcp_types import INTERNAL_ERROR

from gateway.endpoint import client_info
from gateway.endpoint.authentication import AuthContext
from gateway.endpoint.connected_clients import ConnectedClient, ConnectedClients
from gateway.endpoint.messages import Message
from gateway.endpoint.outbox import Outbox
from gateway.endpoint.revisions import fit_question
from gateway.replicas.forwarding import Replicas
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.events.live_log import log
from registry.lib.jsontext import JsonObject
from registry.lib.large_json.writing import may_be_large
from registry.protocol import RequestId, RpcError
from registry.protocol.questions import PendingQuestion, PendingQuestions
from registry.sources.base import Peer

IDLE_SECONDS = 4 * 3600
# A client with no stream and no request for this long has most likely left.
ABSENT_SECONDS = 3
# Clients seldom end their sessions. At this limit, a caller's least recently used one ends.
MAX_PER_CALLER = 2000
# What waits for a client that has no stream open at the moment.
MAX_BACKLOG = 50


class Session(ConnectedClient):
    def __init__(self, sessions: "Sessions", auth: AuthContext, catalog: Catalog) -> None:
        super().__init__(auth, catalog, sessions.upstreams)
        token = secrets.token_urlsafe(24)
        self.id = f"{sessions.replicas.own_name}.{token}".removeprefix(".")
        self.owner = f"{catalog.caller.id}/{token}"
        self.name = ""
        self.stated_name = ""
        self.revision = protocol.LATEST_LEGACY
        self.capabilities: JsonObject = {}
        self.log_level: str | None = None
        self.requests: dict[RequestId, asyncio.Task[Any]] = {}
        # Whether replies go on the session's own stream, as over HTTP+SSE.
        self.replies_on_stream = False
        self._end_reason = ""
        self._last_used = time.monotonic()
        self._idle_timer: asyncio.TimerHandle | None = None
        self._is_absent = False
        self._sessions = sessions
        self._stream: Outbox | None = None
        self._backlog: list[JsonObject] = []
        self._question_ids = count(1)
        self._questions = PendingQuestions[PendingQuestion]()

    @property
    def is_listening(self) -> bool:
        return self._stream is not None and not self._stream.is_closed

    @property
    def is_busy(self) -> bool:
        return bool(self.requests)

    def open_stream(self) -> Outbox:
        """Open the stream for messages that belong to no request. It replaces an earlier one."""
        self.close_stream()
        self._stream = Outbox()
        for message in self._backlog:
            self._stream.put(message)
        self._backlog.clear()
        self.subscriptions.resume()
        self._sessions.clients.note_listening(self)
        return self._stream

    def note_stream_ended(self, stream: Outbox) -> None:
        stream.close()
        self._sessions.clients.note_listening(self)
        self.note_use()

    def note_request_ended(self, request_id: RequestId) -> None:
        del self.requests[request_id]
        self.note_use()

    def note_use(self) -> None:
        """Restart its idle time. A session that is busy or listening has no timer."""
        self._last_used = time.monotonic()
        if self._idle_timer is None or self._is_absent:
            self._is_absent = False
            self._check_idle_in(ABSENT_SECONDS)

    def close_stream(self) -> None:
        if self._stream:
            self._stream.close()

    def peer(self, outbox: Outbox | None = None) -> Peer:
        """The client of a request with that reply stream, or else of the session itself."""
        return Peer(
            self.owner,
            self.revision,
            self.capabilities,
            self.log_level,
            notify=partial(self._notify, outbox),
            ask=partial(self._ask, outbox),
            session=Peer(notify=partial(self._notify, None), ask=partial(self._ask, None)),
            name=self.stated_name,
        )

    def announce(self, method: str, params: JsonObject) -> None:
        self.send(protocol.notification(method, params))

    def send(self, message: JsonObject, outbox: Outbox | None = None) -> None:
        if outbox and not outbox.is_closed:
            outbox.put(message)
        elif self._stream and self.is_listening:
            self._stream.put(message)
        # Over HTTP+SSE no later stream comes.
        elif not self.replies_on_stream:
            self._hold_for_next_stream(message)

    def take_answer(self, message: Message) -> None:
        if message.id is not None:
            self._questions.answer(message.id, message.answer)

    def reply_to_cancelled(self, request_id: RequestId | None) -> JsonObject | None:
        """Make an error if the session's end cancelled the request. None if the client did."""
        if not self._end_reason:
            return None
        error = RpcError(INTERNAL_ERROR, f"{self._end_reason} The call was cancelled.")
        return protocol.response(request_id, error)

    def end(self, reason: str) -> None:
        if self._sessions.forget(self):
            self._end_reason = reason
            if self._idle_timer:
                self._idle_timer.cancel()
            for request_id, request in self.requests.items():
                if request.cancel():
                    reply = self.reply_to_cancelled(request_id)
                else:
                    reply = None if request.cancelled() else request.result()
                if reply and self.replies_on_stream:
                    self.send(reply)
            self.subscriptions.close()
            self.close_stream()
            self._sessions.upstreams.release(self.owner)
            client_info.log_connection(self.catalog, self.name, "disconnected")

    def _hold_for_next_stream(self, message: JsonObject) -> None:
        method = message["method"]
        if method == "notifications/resources/updated" and may_be_large(message):
            # All that a client needs of a resource's update is the URI.
            message = message | {"params": {"uri": message["params"].get("uri")}}
        # A change of a list is kept even in a full backlog. There are only three kinds of those.
        has_room = len(self._backlog) < MAX_BACKLOG or method.endswith("/list_changed")
        if has_room and message not in self._backlog:
            self._backlog.append(message)

    def _check_idle_in(self, seconds: float) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        if not self._end_reason:
            self._idle_timer = asyncio.get_running_loop().call_later(seconds, self._check_idle)

    def _check_idle(self) -> None:
        self._idle_timer = None
        if self.is_busy or self.is_listening:
            return
        idle_seconds = time.monotonic() - self._last_used
        if idle_seconds >= IDLE_SECONDS:
            self.end("The session was idle for too long.")
        elif idle_seconds >= ABSENT_SECONDS:
            self._is_absent = True
            self.subscriptions.pause()
            self._check_idle_in(IDLE_SECONDS - idle_seconds)
        else:
            self._check_idle_in(ABSENT_SECONDS - idle_seconds)

    def _notify(self, outbox: Outbox | None, method: str, params: JsonObject) -> None:
        # Progress and log messages are soon out of date, so they are not held for a later stream.
        can_go_now = self.is_listening or (outbox is not None and not outbox.is_closed)
        if can_go_now and client_info.is_wanted(
            method, params, self.log_level or protocol.LOG_LEVELS[0]
        ):
            self.send(protocol.notification(method, params), outbox)

    async def _ask(self, outbox: Outbox | None, method: str, params: JsonObject) -> JsonObject:
        client_info.check_can_answer(self.capabilities, method)
        if not self.is_listening and (outbox is None or outbox.is_closed):
            raise RpcError(
                INTERNAL_ERROR, "The client cannot be asked, since it has no event stream open"
            )
        question = PendingQuestion(next(self._question_ids), method, params)
        request = protocol.request(question.id, method, fit_question(params, self.revision))
        self.send(request, outbox)
        try:
            return await self._questions.ask(question)
        except asyncio.CancelledError:
            self._notify(outbox, "notifications/cancelled", {"requestId": question.id})
            raise


class Sessions:
    def __init__(self, clients: ConnectedClients, replicas: Replicas) -> None:
        self.replicas = replicas
        self.upstreams = clients.upstreams
        self.clients = clients
        # By caller, least recently used first.
        self._open: dict[str, dict[str, Session]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._open.values()))

    def open(self, auth: AuthContext, catalog: Catalog) -> Session:
        session = Session(self, auth, catalog)
        own = self._open.setdefault(catalog.caller.id, {})
        own[session.id] = session
        self.clients.add(session)
        session.note_use()
        if len(own) > MAX_PER_CALLER:
            _close_to_make_room(next(iter(own.values())))
        return session

    def find(self, session_id: str, auth: AuthContext, catalog: Catalog) -> Session | None:
        own = self._open.get(catalog.caller.id, {})
        session = own.get(session_id)
        if session is None or session.auth.target != auth.target:
            return None
        # This moves it to the end, as the most recently used.
        own[session_id] = own.pop(session_id)
        # The key may have been rotated.
        if session.auth != auth:
            session.auth = auth
            self.clients.review([session])
        session.note_use()
        return session

    def forget(self, session: Session) -> bool:
        """Remove the session. Returns whether it was still open."""
        caller_id = session.catalog.caller.id
        was_open = self._open.get(caller_id, {}).pop(session.id, None) is not None
        if not self._open.get(caller_id):
            self._open.pop(caller_id, None)
        self.clients.discard(session)
        return was_open


def _close_to_make_room(session: Session) -> None:
    caller = session.catalog.caller
    cause = f"{caller.label} has reached the limit of {MAX_PER_CALLER:,} sessions"
    if log.once_a_minute(("session limit", caller.id)):
        message = f"{cause}, so its least recently used ones are closed to make room."
        log.write("WARN", "connection", message, caller_id=caller.id)
    session.end(f"{cause}, so this one was closed to make room.")
