"""Modern requests in progress. One is parked while a legacy server waits for an answer."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine
from itertools import count
from typing import Any

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

from gateway.endpoint import client_info
from gateway.endpoint.messages import Message, outcome_of
from gateway.endpoint.outbox import Outbox
from registry import protocol
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object
from registry.protocol.questions import PendingQuestion, PendingQuestions
from registry.sources.base import Peer

MAX_PARKED_PER_CALLER = 200

_Work = Callable[[Peer], Coroutine[Any, Any, JsonObject]]


class RunningCall:
    """A call that may take several rounds. Each round is one HTTP request."""

    def __init__(self, owner: str | None, message: Message, work: _Work) -> None:
        self._capabilities = client_info.relayed_capabilities(
            message.meta[protocol.CAPABILITIES_KEY]
        )
        self._can_ask = message.method in protocol.CALLS
        self._keys = count(1)
        self._questions = PendingQuestions[PendingQuestion]()
        self.attach(message)
        level = message.meta.get(protocol.LOG_LEVEL_KEY)
        name = client_info.stated_name(message.meta.get(protocol.CLIENT_INFO_KEY))
        peer = Peer(
            owner, protocol.MODERN, self._capabilities, level, self._notify, self._ask, name=name
        )
        self.task = asyncio.create_task(self._run(work, peer))

    def attach(self, message: Message) -> None:
        """Start a round. Its outbox closes when the call ends, or asks something."""
        self.outbox = Outbox()
        self._meta = message.meta

    def resume(self, message: Message) -> None:
        self.attach(message)
        for key, answer in as_object(message.params.get("inputResponses")).items():
            if isinstance(answer, dict):
                self._questions.answer(key, answer)
        if self._questions.unanswered or self.task.done():
            self.outbox.close()

    @property
    def input_requests(self) -> JsonObject:
        return self._questions.as_input_requests()

    async def _run(self, work: _Work, peer: Peer) -> JsonObject | RpcError:
        try:
            return await outcome_of(work(peer))
        finally:
            self.outbox.close()

    def _notify(self, method: str, params: JsonObject) -> None:
        if method == "notifications/progress":
            # Each round has its own token, or none.
            if (token := self._meta.get("progressToken")) is not None:
                self.outbox.put(protocol.notification(method, params | {"progressToken": token}))
        elif client_info.is_wanted(method, params, self._meta.get(protocol.LOG_LEVEL_KEY)):
            self.outbox.put(protocol.notification(method, params))

    async def _ask(self, method: str, params: JsonObject) -> JsonObject:
        if method not in protocol.QUESTIONS or not self._can_ask:
            raise RpcError(METHOD_NOT_FOUND, f"The client cannot answer {method}")
        client_info.check_can_answer(self._capabilities, method)
        key = f"{protocol.QUESTIONS[method]}-{next(self._keys)}"
        self.outbox.close()
        return await self._questions.ask(PendingQuestion(key, method, params))


class ParkedCalls:
    def __init__(self) -> None:
        # By caller and handle, oldest first.
        self._parked: dict[str, dict[str, tuple[RunningCall, float]]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._parked.values()))

    def park(self, caller_id: str, call: RunningCall) -> str:
        own = self._parked.setdefault(caller_id, {})
        handle = secrets.token_urlsafe(16)
        own[handle] = call, time.monotonic()
        if len(own) > MAX_PARKED_PER_CALLER:
            oldest, _ = own.pop(next(iter(own)))
            oldest.task.cancel()
        return handle

    def take(self, caller_id: str, handle: str) -> RunningCall:
        """Remove and return a parked call. A handle works once, so a retry cannot run it twice."""
        if parked := self._parked.get(caller_id, {}).pop(handle, None):
            return parked[0]
        raise RpcError(
            INVALID_PARAMS, "Invalid requestState: it was used already, or its call has expired"
        )

    def cancel(self, *, older_than: float = limits.MAX_CALL_SECONDS) -> None:
        for caller_id, own in list(self._parked.items()):
            for handle, (call, since) in list(own.items()):
                if time.monotonic() - since >= older_than:
                    call.task.cancel()
                    del own[handle]
            if not own:
                del self._parked[caller_id]
