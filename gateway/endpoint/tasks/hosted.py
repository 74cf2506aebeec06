"""One call that may become a task: its status, its questions and its reply."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from mcp_types import INTERNAL_ERROR

from gateway.callpath.records import RecordedTaskClient
from gateway.callpath.sending import failure_message
from gateway.endpoint import client_info
from gateway.endpoint.messages import outcome_of
from registry.lib import limits
from registry.lib.background import BackgroundTasks
from registry.lib.jsontext import JsonObject
from registry.protocol import Era, RpcError, as_object, first_text, tasks, tool_error
from registry.protocol.failures import TaskCancelled, TaskLost, TaskLostAtRestart, UpstreamFailure
from registry.protocol.questions import PendingQuestion, PendingQuestions
from registry.sources.base import INPUT_KEY_MEMBER, Peer

# How long a task is kept from its start. The upstream or the client may name a shorter time.
KEEP_SECONDS = limits.MAX_TASK_SECONDS
# A task that has outlasted that time is still kept this long after its end.
LATE_KEEP_SECONDS = 600
# Reading a task asks no upstream, so clients need not keep to a slow server's interval.
POLL_SECONDS = 1
MAX_MESSAGE_CHARACTERS = 2000

Work = Callable[[Peer], Awaitable[JsonObject]]
Watcher = Callable[["HostedTask"], None]


class HostedTask:
    """Until it has become a task, its call asks and notifies the client as any call does."""

    def __init__(self, peer: Peer, started_at: float, ttl_seconds: float | None = None) -> None:
        # Empty until the client is told of it.
        self.id = ""
        self.client = RecordedTaskClient(ttl_seconds)
        self.started_at = started_at
        self.kept_until = started_at + min(ttl_seconds or KEEP_SECONDS, KEEP_SECONDS)
        self.questions = PendingQuestions[PendingQuestion](self._note_change)
        # They are told of each change that a client could see.
        self.watchers: set[Watcher] = set()
        self.on_upstream_task: Callable[[], None] = lambda: None
        # Set once it has something to say as a task, or has ended.
        self.is_ready = asyncio.Event()
        self._peer = peer
        self._message = ""
        self._upstream_started_at: float | None = None
        self._is_cancelled = False
        self._updated_at = time.time()
        self._last_seen: object = ("working", "", [])

    def start(self, background: BackgroundTasks, work: Work) -> None:
        peer = self._peer._replace(
            task=self.client,
            notify=self._notify,
            ask=self._ask,
            awaiting_approval=self._awaiting_approval,
            on_task=self._on_task,
        )

        async def run() -> JsonObject | RpcError:
            return await outcome_of(work(peer))

        self.work = background.start(run())
        self.work.add_done_callback(self._on_end)

    @property
    def has_ended(self) -> bool:
        return self._is_cancelled or self.work.done()

    @property
    def reply(self) -> JsonObject | RpcError:
        """What the call would have returned. Only for a task that has ended."""
        if self._is_cancelled or self.work.cancelled():
            return RpcError(INTERNAL_ERROR, "The task was cancelled")
        return self.work.result()

    def result(self) -> JsonObject:
        if isinstance(reply := self.reply, RpcError):
            raise reply
        return reply

    @property
    def failure(self) -> UpstreamFailure | None:
        return self.client.record.failure if self.client.record else None

    @property
    def expires_at(self) -> float:
        last_active = self._updated_at if self.has_ended else time.time()
        # If the upstream has forgotten the task after its time, it has simply expired.
        if last_active < self.kept_until or isinstance(self.failure, TaskLost):
            return self.kept_until
        return last_active + LATE_KEEP_SECONDS

    def status_in(self, era: Era) -> str:
        if not self.has_ended:
            return "input_required" if self.questions.unanswered else "working"
        if self._is_cancelled or self.work.cancelled() or isinstance(self.failure, TaskCancelled):
            return "cancelled"
        reply = self.reply
        if isinstance(reply, RpcError) or self.failure:
            return "failed"
        # Only the legacy form counts a tool's own error as a failure.
        return "failed" if era == "legacy" and reply.get("isError") else "completed"

    @property
    def message(self) -> str:
        if self._message or not self.has_ended:
            return self._message[:MAX_MESSAGE_CHARACTERS]
        reply = self.reply
        if isinstance(reply, RpcError):
            return str(reply)[:MAX_MESSAGE_CHARACTERS]
        return (first_text(reply) or "")[:MAX_MESSAGE_CHARACTERS] if reply.get("isError") else ""

    def described_in(self, era: Era) -> JsonObject:
        ttl_member, poll_member = tasks.TIME_MEMBERS[era]
        return {
            "taskId": self.id,
            "status": self.status_in(era),
            **({"statusMessage": self.message} if self.message else {}),
            "createdAt": _timestamp(self.started_at),
            "lastUpdatedAt": _timestamp(self._updated_at),
            ttl_member: round((self.expires_at - self.started_at) * 1000),
            poll_member: POLL_SECONDS * 1000,
        }

    def cancel(self) -> None:
        if not self.has_ended:
            self._is_cancelled = True
            self._message = ""
            self.work.cancel()
            self._note_change()

    def hand_over(self) -> None:
        """Stop, but leave the upstream's task running if another process can go on with it."""
        record = self.client.record
        if record and self.id and not self.has_ended:
            if self.client.resumption or record.resumption:
                self.client.is_handed_over = record.is_unfinished = True
            else:
                # The record says what the client will hear from the next process.
                record.failure = TaskLostAtRestart()
                record.reply = tool_error(failure_message(record.bundle, record.failure))
        self.cancel()

    def _become_task(self, message: str) -> None:
        self.client.is_polling = True
        self._message = message
        self.is_ready.set()
        self._note_change()

    @contextmanager
    def _awaiting_approval(self, tool_name: str, url: str) -> Iterator[None]:
        self._become_task(f"Waiting for approval: {url}")
        try:
            yield
        finally:
            self._message = ""
            self._note_change()

    def _on_task(self, state: tasks.TaskState) -> None:
        if self._upstream_started_at is None:
            is_resumed = self.client.record and self.client.record.is_resumed
            self._upstream_started_at = self.started_at if is_resumed else time.time()
            self.on_upstream_task()
        if state.ttl_seconds:
            self.kept_until = self._upstream_started_at + min(state.ttl_seconds, KEEP_SECONDS)
        if state.has_ended:
            # The client hears of the end once the result has passed the call path.
            self._message = state.message
        else:
            self._become_task(state.message)

    def _notify(self, method: str, params: JsonObject) -> None:
        if not self.client.is_polling:
            self._peer.notify(method, params)
        # The modern form has no progress and no log messages.
        elif self.id and self._peer.era == "legacy":
            self._peer.notify(method, tasks.related_to(self.id, params))

    async def _ask(self, method: str, params: JsonObject) -> JsonObject:
        if not self.client.is_polling:
            return await self._peer.ask(method, params)
        client_info.check_can_answer(self._peer.capabilities, method)
        params = dict(params)
        meta = dict(as_object(params.pop("_meta", None)))
        # The upstream's own key stays the same after a restart.
        key = str(meta.pop(INPUT_KEY_MEMBER, "") or f"question-{secrets.token_hex(4)}")
        if meta:
            params["_meta"] = meta
        return tasks.unrelated(await self.questions.ask(PendingQuestion(key, method, params)))

    def _on_end(self, work: object) -> None:
        self.is_ready.set()
        self._note_change()
        # It may be kept for hours, and must not keep a session in memory.
        self.watchers.clear()
        self.on_upstream_task = lambda: None
        self._peer = Peer()

    def _note_change(self) -> None:
        keys = [] if self.has_ended else [each.id for each in self.questions.unanswered]
        seen = (self.status_in("modern"), self.message, keys)
        if seen != self._last_seen:
            self._last_seen = seen
            self._updated_at = time.time()
            for watcher in list(self.watchers):
                watcher(self)


def _timestamp(seconds: float) -> str:
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")
