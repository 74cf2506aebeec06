"""Questions that a server has asked in mid-call, while they wait for the client's answers."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from registry.lib.jsontext import JsonObject
from registry.protocol import RequestId, RpcError


@dataclass(eq=False)
class PendingQuestion:
    """A request from a server to the client, and the future that gets the answer."""

    id: RequestId
    method: str
    params: JsonObject
    answer: asyncio.Future[JsonObject | RpcError] = field(default_factory=asyncio.Future)


Q = TypeVar("Q", bound=PendingQuestion)


class PendingQuestions(Generic[Q]):
    """The open questions by ID. They belong to the event loop; any thread may read `unanswered`."""

    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        self._on_change = on_change
        self._by_id: dict[RequestId, Q] = {}

    @property
    def unanswered(self) -> list[Q]:
        """The questions that are still open, oldest first."""
        return list(self._by_id.values())

    def as_input_requests(self) -> JsonObject:
        """The open questions, as the modern era words them."""
        return {
            str(question.id): {"method": question.method, "params": question.params}
            for question in self.unanswered
        }

    async def ask(self, question: Q) -> JsonObject:
        """Wait for the answer. Raises the RpcError with which the client declines."""
        self._by_id[question.id] = question
        self._on_change()
        try:
            answer = await question.answer
        finally:
            self._by_id.pop(question.id, None)
            self._on_change()
        if isinstance(answer, RpcError):
            raise answer
        return answer

    def answer(self, question_id: RequestId, answer: JsonObject | RpcError) -> None:
        """Answer a question. A second answer, or one for a cancelled call, is ignored."""
        question = self._by_id.pop(question_id, None)
        if question and not question.answer.done():
            question.answer.set_result(answer)
