"""The requests in flight on one connection, and who gets each message that comes back."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from mcp_types import INTERNAL_ERROR, METHOD_NOT_FOUND

from registry import protocol
from registry.background import Background
from registry.failures import InvalidReply, UpstreamFailure
from registry.jsontext import JsonObject
from registry.protocol import RequestId, RpcError, as_object
from registry.sources.base import Peer


@dataclass
class Exchange:
    peer: Peer
    progress_token: Any
    # Holds the failure as a value: an exception that nobody fetches would be logged.
    outcome: asyncio.Future[JsonObject | Exception] = field(default_factory=asyncio.Future)
    questions: set[RequestId] = field(default_factory=set)

    def settle(self, outcome: JsonObject | Exception) -> None:
        if not self.outcome.done():
            self.outcome.set_result(outcome)


class Exchanges:
    def __init__(
        self,
        *,
        is_shared: bool,
        session: Peer | None,
        post: Callable[[JsonObject], None],
        announce: Callable[[str, JsonObject], None],
    ) -> None:
        self._is_shared = is_shared
        self._session = None if is_shared else session
        self._post = post
        self._announce = announce
        self._open: dict[RequestId, Exchange] = {}
        self._answering: dict[RequestId, asyncio.Task[None]] = {}
        self._background = Background()

    def __len__(self) -> int:
        return len(self._open)

    def begin(self, request_id: RequestId, exchange: Exchange) -> None:
        self._open[request_id] = exchange

    def end(self, request_id: RequestId) -> None:
        for question_id in self._open.pop(request_id).questions:
            if self._withdraw(question_id):
                error = RpcError(INTERNAL_ERROR, "The call ended before the client answered")
                self._post(protocol.response(question_id, error))

    def fail(self, failure: UpstreamFailure) -> None:
        for exchange in self._open.values():
            exchange.settle(failure)

    async def close(self) -> None:
        await self._background.cancel()

    def route(self, message: JsonObject, during: RequestId | None) -> None:
        method, params = message.get("method"), as_object(message.get("params"))
        message_id = message.get("id")
        if not isinstance(method, str):
            # On a reply stream, only that stream's request can be answered.
            if during in (None, message_id) and (exchange := self._find(message_id)) is not None:
                exchange.settle(_outcome_of(message))
        elif protocol.is_id(message_id):
            self._route_question(message_id, method, params, during)
        else:
            self._route_notification(method, params, during)

    def _find(self, request_id: Any) -> Exchange | None:
        return self._open.get(request_id) if protocol.is_id(request_id) else None

    def _likeliest(self, during: RequestId | None) -> Exchange | None:
        """The call that a message belongs to. Only a connection with one owner allows a guess."""
        if during is not None or self._is_shared:
            return self._find(during)
        return min(self._open.values(), key=lambda call: len(call.questions), default=None)

    def _route_notification(
        self, method: str, params: JsonObject, during: RequestId | None
    ) -> None:
        subscription = as_object(params.get("_meta")).get(protocol.SUBSCRIPTION_KEY)
        if method == "notifications/progress":
            exchange = self._find(params.get("progressToken"))
            if exchange is not None and exchange.progress_token is not None:
                exchange.peer.notify(method, {**params, "progressToken": exchange.progress_token})
        elif method == "notifications/cancelled":
            self._withdraw(params.get("requestId"))
        elif (listener := self._find(subscription)) is not None:
            listener.peer.notify(method, params)
        elif method.endswith(("/list_changed", "/resources/updated")):
            self._announce(method, params)
        elif (exchange := self._likeliest(during)) is not None:
            exchange.peer.notify(method, params)
        elif self._session is not None:
            self._session.notify(method, params)

    def _route_question(
        self, question_id: RequestId, method: str, params: JsonObject, during: RequestId | None
    ) -> None:
        exchange = self._likeliest(during)
        peer = self._session if exchange is None else exchange.peer
        if method == "ping":
            self._post(protocol.response(question_id, {}))
        elif peer is None or self._is_shared:
            error = RpcError(METHOD_NOT_FOUND, f"No client is there to answer {method}")
            self._post(protocol.response(question_id, error))
        else:
            if exchange is not None:
                exchange.questions.add(question_id)
            answer = self._answer(question_id, method, params, peer)
            self._answering[question_id] = self._background.start(answer)

    async def _answer(
        self, question_id: RequestId, method: str, params: JsonObject, peer: Peer
    ) -> None:
        answer: JsonObject | RpcError
        try:
            answer = await peer.ask(method, params)
        except RpcError as error:
            answer = error
        self._answering.pop(question_id, None)
        for exchange in self._open.values():
            exchange.questions.discard(question_id)
        self._post(protocol.response(question_id, answer))

    def _withdraw(self, question_id: Any) -> bool:
        task = self._answering.pop(question_id, None) if protocol.is_id(question_id) else None
        return task is not None and task.cancel()


def _outcome_of(response: JsonObject) -> JsonObject | Exception:
    if protocol.is_error(response.get("error")):
        return RpcError.relayed(response["error"])
    if isinstance(result := response.get("result"), dict):
        return result
    return InvalidReply("its response has neither a result object nor a well-formed error")
