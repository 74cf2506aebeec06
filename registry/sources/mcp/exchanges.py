"""The requests in flight on a connection, and the routing of incoming messages to their clients."""

import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from mcp_types import INTERNAL_ERROR, METHOD_NOT_FOUND

from registry import protocol
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.protocol import RequestId, RpcError, as_object, tasks
from registry.protocol.failures import InvalidReply, UpstreamFailure
from registry.sources.base import Peer, TaskClient

_MAY_ASK = frozenset({*protocol.CALLS, tasks.RESULT})
_TASK_NOTICES = tuple(tasks.NOTICES.values())


@dataclass(eq=False)
class Exchange:
    """A request that waits for its response."""

    method: str
    peer: Peer
    # The client's own token. The upstream gets the request's ID in its place.
    progress_token: Any
    # Holds the failure as a value: an exception that nobody fetches would be logged.
    outcome: asyncio.Future[JsonObject | Exception] = field(default_factory=asyncio.Future)

    @property
    def is_answered(self) -> bool:
        """Whether the server has sent a result or an error."""
        if not self.outcome.done() or self.outcome.cancelled():
            return False
        return not isinstance(self.outcome.result(), UpstreamFailure)

    def finish(self, outcome: JsonObject | Exception) -> None:
        """Set the outcome, unless there is one already."""
        if not self.outcome.done():
            self.outcome.set_result(outcome)


@dataclass
class _Question:
    """A request from the server, which a client is answering."""

    answering: asyncio.Task[None]
    # The calls that it may belong to. It is withdrawn when the last of them ends.
    askers: list[Exchange]


class Exchanges:
    """Matches each incoming message to a request in flight, or to the client's session.

    `post` sends a message to the server. `on_change` takes the notifications about changed lists
    and resources.
    """

    def __init__(
        self,
        *,
        is_shared: bool,
        session: Peer | None,
        post: Callable[[JsonObject], None],
        on_change: Callable[[str, JsonObject], None],
    ) -> None:
        self._is_shared = is_shared
        self._session = None if is_shared else session
        self._post = post
        self._on_change = on_change
        self._open: dict[RequestId, Exchange] = {}
        # By a legacy task's ID, the call that started it, which stays open until the task ends.
        self._tasks: dict[str, RequestId] = {}
        self._questions: dict[RequestId, _Question] = {}
        self._background = BackgroundTasks()

    def __contains__(self, request_id: RequestId) -> bool:
        return request_id in self._open

    def has_outcome(self, request_id: RequestId) -> bool:
        """Whether nothing more is awaited for a request. That holds for an unknown one too."""
        exchange = self._open.get(request_id)
        return exchange is None or exchange.outcome.done()

    def begin(self, request_id: RequestId, exchange: Exchange) -> None:
        self._open[request_id] = exchange
        if self._session and exchange.peer.session:
            # It is the same client, but this newer peer applies the masks that are now in force.
            self._session = exchange.peer.session

    def end(self, request_id: RequestId) -> None:
        """Forget a request, and withdraw the questions that can only be its own."""
        if self._tasks and request_id in self._tasks.values():
            return
        exchange = self._open.pop(request_id)
        for question_id, question in list(self._questions.items()):
            if question.askers == [exchange]:
                self._withdraw(question_id)
                error = RpcError(INTERNAL_ERROR, "The call ended before the client answered")
                self._post(protocol.response(question_id, error))
            elif exchange in question.askers:
                question.askers.remove(exchange)

    def end_task(self, client: TaskClient) -> None:
        for task_id, request_id in list(self._tasks.items()):
            if self._open[request_id].peer.task is client:
                del self._tasks[task_id]
                self.end(request_id)

    def fail(self, failure: UpstreamFailure) -> None:
        for exchange in self._open.values():
            exchange.finish(failure)

    async def close(self) -> None:
        await self._background.cancel()

    def route(self, message: JsonObject, during: RequestId | None) -> None:
        """Route a message. `during` is the request on whose reply stream it came."""
        method = message.get("method")
        message_id = message.get("id")
        if not isinstance(method, str):
            # On a reply stream, only that stream's request can be answered.
            exchange = self._find(message_id)
            if exchange and during in (None, message_id):
                if exchange.peer.task and not exchange.outcome.done():
                    self._note_task(message, exchange)
                exchange.finish(_outcome_of(message))
            return
        params = as_object(message.get("params"))
        task_id = params.get("taskId") if method in _TASK_NOTICES else tasks.related_id(params)
        if isinstance(task_id, str) and task_id in self._tasks:
            during = self._tasks[task_id]
        if protocol.is_id(message_id):
            self._route_question(message_id, method, params, during)
        else:
            self._route_notification(method, tasks.unrelated(params), during)

    def _note_task(self, response: JsonObject, exchange: Exchange) -> None:
        """Remember a new task now, since its first message may be read before its call resumes."""
        task = tasks.created_in(as_object(response.get("result")), "legacy")
        if exchange.method == "tools/call" and task and isinstance(task["taskId"], str):
            self._tasks.setdefault(task["taskId"], response["id"])

    def _find(self, request_id: Any) -> Exchange | None:
        return self._open.get(request_id) if protocol.is_id(request_id) else None

    def _candidates(self, during: RequestId | None) -> list[Exchange]:
        """List the calls that a message may belong to, oldest first.

        On a shared connection there is no guessing, since the calls have different owners.
        """
        if during is not None or self._is_shared:
            exchange = self._find(during)
            return [exchange] if exchange else []
        calls = [
            call
            for call in self._open.values()
            if call.method in _MAY_ASK and not call.outcome.done()
        ]
        # A call that is waiting for an answer is unlikely to have sent the message.
        waiting = [q.askers[0] for q in self._questions.values() if len(q.askers) == 1]
        return [call for call in calls if call not in waiting] or calls

    def _route_notification(
        self, method: str, params: JsonObject, during: RequestId | None
    ) -> None:
        subscription = as_object(params.get("_meta")).get(protocol.SUBSCRIPTION_KEY)
        if method == "notifications/progress":
            exchange = self._find(params.get("progressToken"))
            if exchange and exchange.progress_token is not None:
                exchange.peer.notify(method, {**params, "progressToken": exchange.progress_token})
        elif method == "notifications/cancelled":
            self._withdraw(params.get("requestId"))
        elif subscription is not None:
            if exchange := self._find(subscription):
                exchange.peer.notify(method, params)
        elif method.endswith(("/list_changed", "/resources/updated")):
            self._on_change(method, params)
        elif calls := self._candidates(during):
            calls[-1].peer.notify(method, params)
        elif self._session:
            self._session.notify(method, params)

    def _route_question(
        self, question_id: RequestId, method: str, params: JsonObject, during: RequestId | None
    ) -> None:
        askers = self._candidates(during)
        peer = askers[-1].peer if askers else self._session
        if method == "roots/list" and during is None and self._session:
            # A server often asks for roots as it starts, and still wants them after the call.
            askers = []
        if method == "ping":
            self._post(protocol.response(question_id, {}))
        elif peer is None or self._is_shared:
            error = RpcError(METHOD_NOT_FOUND, f"No client is there to answer {method}")
            self._post(protocol.response(question_id, error))
        else:
            self._withdraw(question_id)
            answer = self._answer(question_id, method, params, peer, list(askers))
            self._questions[question_id] = _Question(self._background.start(answer), askers)

    async def _answer(
        self,
        question_id: RequestId,
        method: str,
        params: JsonObject,
        peer: Peer,
        askers: list[Exchange],
    ) -> None:
        answer: JsonObject | RpcError
        try:
            with ExitStack() as pauses:
                for asker in askers:
                    pauses.enter_context(asker.peer.waiting())
                answer = await peer.ask(method, tasks.unrelated(params))
            if isinstance(task_id := tasks.related_id(params), str):
                answer = tasks.related_to(task_id, answer)
        except RpcError as error:
            answer = error
        del self._questions[question_id]
        self._post(protocol.response(question_id, answer))

    def _withdraw(self, question_id: Any) -> None:
        if protocol.is_id(question_id) and question_id in self._questions:
            self._questions.pop(question_id).answering.cancel()


def _outcome_of(response: JsonObject) -> JsonObject | Exception:
    if protocol.is_error(response.get("error")):
        return RpcError.relayed(response["error"])
    result = response.get("result")
    if isinstance(result, dict):
        return result
    return InvalidReply("its response has neither a result object nor a well-formed error")
