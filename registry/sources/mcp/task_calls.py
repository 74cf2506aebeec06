"""Making a call that the server may run as a task, and following that task to its end.

In either form, the rest of the portal sees an ordinary call that takes long: it asks and notifies
through its peer, returns the result, and cancels the task if it is cancelled itself.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND

from registry import protocol
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object, tasks
from registry.protocol.failures import (
    InvalidReply,
    OutcomeUnknown,
    ReplyTooLarge,
    TaskCancelled,
    TaskLost,
    TaskTooLong,
    TimedOut,
    UpstreamFailure,
    as_clause,
)
from registry.protocol.progress import OwnProgress
from registry.protocol.tasks import TaskState
from registry.sources.base import INPUT_KEY_MEMBER, Peer, TaskClient
from registry.sources.mcp.bridging import ask_question
from registry.sources.mcp.connection import Connection, describe_error

# A task outlasts an outage of its server that is up to this many times the bundle's time-out.
PATIENCE_IN_TIMEOUTS = 10
# Cancelling is a courtesy, which must not hold up the client or a shutdown.
CANCEL_SECONDS = 2

_UNKNOWN_TASK_CODES = (INVALID_PARAMS, METHOD_NOT_FOUND, protocol.RESOURCE_NOT_FOUND)


class TaskCall:
    """One call on one connection. `timeout` is for each request, and not for the task."""

    def __init__(
        self, connection: Connection, params: JsonObject, peer: Peer, timeout: float
    ) -> None:
        self._connection = connection
        self._params = params
        self._timeout = timeout
        self._started = time.monotonic()
        self._client = peer.task or TaskClient()
        # A client with no tasks learns of the task's status as progress.
        self._progress = OwnProgress(peer.notify, {} if peer.task else params)
        self._peer = peer._replace(task=self._client, notify=self._on_notification)
        if connection.era == "modern":
            self._peer = self._peer._replace(capabilities=tasks.with_extension(peer.capabilities))
        self._state = TaskState("", "working")
        self._pause = tasks.MIN_POLL_SECONDS
        self._is_poll_due = asyncio.Event()
        self._jobs: set[asyncio.Task[JsonObject | None]] = set()
        # The jobs that ask the client, by the key of their question.
        self._asking: dict[str, asyncio.Task[JsonObject | None]] = {}
        # Holds a failure as a value: an exception that nobody fetches would be logged.
        self._outcome: asyncio.Future[JsonObject | BaseException] = asyncio.Future()

    async def make(self, send: Callable[[JsonObject, Peer], Awaitable[JsonObject]]) -> JsonObject:
        """Send the call with `send`, and follow its task if it gets one."""
        params = self._params
        if self._connection.era == "legacy":
            ttl = self._client.ttl_seconds
            params = params | {"task": {"ttl": round(ttl * 1000)} if ttl else {}}
        try:
            result = await send(params, self._peer)
            created = tasks.created_in(result, self._connection.era)
            if created is None:
                return result
            state = self._read_state(created)
            if self._connection.adapter.is_stateless:
                self._client.resumption = f"{self._connection.era}:{state.id}"
            # Even a task that has ended already must be asked for its result.
            self._report(state._replace(status="working"))
            return await self.follow(state.id)
        finally:
            self._connection.end_task(self._client)

    async def follow(self, task_id: str) -> JsonObject:
        """Wait for the task's result. Raises RpcError or an UpstreamFailure."""
        self._state = self._state._replace(id=task_id)
        seconds = self._longest_wait()
        self._start(self._keep_polling())
        self._start(self._progress.keep_telling())
        try:
            async with asyncio.timeout(seconds - (time.monotonic() - self._started)):
                outcome = await self._outcome
        except TimeoutError:
            outcome = TaskTooLong(seconds)
        except asyncio.CancelledError:
            await self._stop(cancels=not self._client.is_handed_over)
            raise
        has_failed = isinstance(outcome, BaseException)
        await self._stop(cancels=has_failed and not isinstance(outcome, TaskLost))
        if not self._state.has_ended:
            status = "failed" if has_failed else "completed"
            self._peer.on_task(self._state._replace(status=status, message=""))
        if isinstance(outcome, BaseException):
            raise outcome
        # The result is the call's now, and no longer a task's.
        return {name: value for name, value in outcome.items() if name != "resultType"}

    def _longest_wait(self) -> float:
        if not self._client.is_polling:
            return limits.MAX_CALL_SECONDS
        if self._connection.era == "modern" and self._connection.adapter.is_stateless:
            return limits.MAX_TASK_SECONDS
        return limits.MAX_STATEFUL_TASK_SECONDS

    def _start(
        self, work: Coroutine[Any, Any, JsonObject | None]
    ) -> asyncio.Task[JsonObject | None]:
        """Start a job. The first that returns a result, or raises, gives the task's outcome."""
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._on_job_done)
        return job

    def _on_job_done(self, job: asyncio.Task[JsonObject | None]) -> None:
        self._jobs.discard(job)
        if job.cancelled():
            return
        outcome = job.exception() or job.result()
        if outcome is not None and not self._outcome.done():
            self._outcome.set_result(outcome)

    async def _stop(self, *, cancels: bool) -> None:
        for job in self._jobs:
            job.cancel()
        if cancels and not self._state.has_ended:
            request = asyncio.create_task(self._ask_to_cancel())
            try:
                await asyncio.shield(request)
            finally:
                # A call can be cancelled twice, as when its key is deleted. The server must hear.
                await request

    async def _ask_to_cancel(self) -> None:
        with suppress(RpcError, UpstreamFailure, TimeoutError):
            await asyncio.wait_for(self._request(tasks.CANCEL), CANCEL_SECONDS)

    async def _keep_polling(self) -> JsonObject:
        fetching = None
        while True:
            self._is_poll_due.clear()
            stated = await self._get()
            state = self._read_state(stated)
            if self._connection.era == "modern":
                self._ask_anything_new(as_object(stated.get("inputRequests")))
            elif state.status not in ("working", "cancelled") and fetching is None:
                fetching = self._start(self._fetch_legacy_result())
            self._report(state)
            if state.status == "cancelled":
                reason = f": {state.message[:500].rstrip('.')}" if state.message else ""
                raise TaskCancelled(f"it has cancelled the task{reason}")
            if state.has_ended and fetching is None:
                return _outcome_in(stated, state)
            if state.has_ended:
                # If `fetching` gets the result, this job is cancelled while it sleeps.
                await asyncio.sleep(self._timeout * PATIENCE_IN_TIMEOUTS)
                raise OutcomeUnknown("its task has ended, but it gave no result")
            await self._wait_for_next_poll()

    async def _wait_for_next_poll(self) -> None:
        """Wait twice as long each time, up to the server's interval, so a short task ends soon."""
        await asyncio.sleep(tasks.MIN_POLL_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_poll_due.wait(), self._pause - tasks.MIN_POLL_SECONDS)
        self._pause = min(2 * self._pause, self._state.poll_seconds)

    async def _get(self) -> JsonObject:
        give_up_at = time.monotonic() + self._timeout * PATIENCE_IN_TIMEOUTS
        while True:
            try:
                return await self._request_in_time(tasks.GET)
            except RpcError as error:
                if error.code in _UNKNOWN_TASK_CODES:
                    raise TaskLost("it no longer knows the task") from None
                cause = f"it answered {describe_error(error)}"
            except ReplyTooLarge:
                raise
            except UpstreamFailure as failure:
                cause = as_clause(failure)
            if self._connection.lost.is_set():
                raise TaskLost(f"the task was lost when its session or process ended: {cause}")
            if time.monotonic() >= give_up_at:
                raise OutcomeUnknown(f"its task could no longer be followed, since {cause}")
            await self._wait_for_next_poll()

    async def _fetch_legacy_result(self) -> JsonObject:
        """The request waits until the task has ended. Meanwhile it carries the task's questions."""
        while True:
            try:
                return tasks.unrelated(await self._request(tasks.RESULT))
            except ReplyTooLarge:
                raise
            except UpstreamFailure:
                # Polling finds out whether the server has gone for good.
                await asyncio.sleep(self._state.poll_seconds)

    def _ask_anything_new(self, questions: JsonObject) -> None:
        for key in self._asking.keys() - questions.keys():
            self._asking[key].cancel()
        for key, question in questions.items():
            if key not in self._asking:
                self._asking[key] = self._start(self._ask(key, as_object(question)))

    async def _ask(self, key: str, question: JsonObject) -> None:
        if self._client.is_polling:
            params = as_object(question.get("params"))
            meta = as_object(params.get("_meta")) | {INPUT_KEY_MEMBER: key}
            question = question | {"params": params | {"_meta": meta}}
        answer = await ask_question(question, self._peer)
        while True:
            # A server ignores an answer that it has had already, so sending it again is safe.
            with suppress(UpstreamFailure):
                await self._request_in_time(tasks.UPDATE, inputResponses={key: answer})
                break
            await asyncio.sleep(self._state.poll_seconds)
        self._pause = tasks.MIN_POLL_SECONDS
        self._is_poll_due.set()

    def _request(self, method: str, **params: Any) -> Awaitable[JsonObject]:
        return self._connection.request(method, {"taskId": self._state.id, **params}, self._peer)

    async def _request_in_time(self, method: str, **params: Any) -> JsonObject:
        try:
            return await asyncio.wait_for(self._request(method, **params), self._timeout)
        except TimeoutError:
            raise TimedOut(self._timeout) from None

    def _read_state(self, stated: JsonObject) -> TaskState:
        state = tasks.read_state(stated, self._connection.era)
        if state is None:
            raise InvalidReply("its task has no taskId, or no valid status")
        return state._replace(id=self._state.id or state.id)

    def _report(self, state: TaskState) -> None:
        has_changed = (state.id, state.message) != (self._state.id, self._state.message)
        self._state = state
        self._peer.on_task(state)
        if has_changed:
            self._progress.tell(state.message or "The server runs this call as a task.")

    def _on_notification(self, method: str, params: JsonObject) -> None:
        if method in tasks.NOTICES.values():
            self._is_poll_due.set()
        else:
            self._progress.relay(method, params)


def _outcome_in(stated: JsonObject, state: TaskState) -> JsonObject:
    """Return the result of a modern task that has ended, or raise its error."""
    if state.status == "failed":
        if protocol.is_error(stated.get("error")):
            raise RpcError.relayed(stated["error"])
        raise RpcError(INTERNAL_ERROR, state.message or "The task has failed")
    if not isinstance(result := stated.get("result"), dict):
        raise InvalidReply("its task is completed, but has no result")
    return result
