"""Tasks in the form of revision 2025-11-25."""

import asyncio
import time
from collections.abc import Callable

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from gateway.endpoint.legacy.sessions import Session
from gateway.endpoint.messages import Message
from gateway.endpoint.revisions import fit_result
from gateway.endpoint.tasks import tickets
from gateway.endpoint.tasks.hosted import HostedTask, Work
from gateway.endpoint.tasks.store import MAX_RUNNING_PER_CALLER, Tasks, may_be_task
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, tasks
from registry.protocol.questions import PendingQuestion
from registry.sources.base import Peer

# The answer waits this long for the upstream's own task, so that the ID can name it.
START_SECONDS = 2

Send = Callable[[JsonObject], None]


def asks_for_task(catalog: Catalog, message: Message, peer: Peer) -> bool:
    """Whether the call asks to run as a task. That is ignored for a tool that offers none."""
    return (
        message.params.get("task") is not None
        and message.method == "tools/call"
        and peer.revision == tasks.LEGACY_REVISION
        and may_be_task(catalog, message.params.get("name"))
    )


async def call(
    store: Tasks,
    catalog: Catalog,
    message: Message,
    peer: Peer,
    session: Session | None,
    work: Work,
) -> JsonObject:
    """Answer with a task, even if the call has ended by then."""
    ttl_seconds = _wanted_ttl(message.params["task"])
    if not store.has_room_for(catalog):
        limit = f"A caller may have at most {MAX_RUNNING_PER_CALLER} tasks running"
        raise RpcError(INTERNAL_ERROR, f"{limit}. Wait for one to end, or cancel one.")
    task = HostedTask(peer, time.time(), ttl_seconds)
    await store.start(catalog, task, work, START_SECONDS)
    if task.has_ended:
        # An error needs no task to carry it.
        task.result()
    store.announce(catalog, task)

    def tell_status(task: HostedTask) -> None:
        if session and session.is_listening and store.is_open_to(session.catalog, task):
            session.announce(tasks.NOTICES["legacy"], task.described_in("legacy"))

    if not task.has_ended:
        task.watchers.add(tell_status)
    # A task must begin as working.
    return {"task": task.described_in("legacy") | {"status": "working"}}


def _wanted_ttl(requested: object) -> float | None:
    if not isinstance(requested, dict):
        raise RpcError(INVALID_PARAMS, "params.task must be an object")
    seconds = tasks.seconds_of(requested.get("ttl"))
    if seconds is None and requested.get("ttl") not in (None, 0):
        raise RpcError(INVALID_PARAMS, "params.task.ttl must be a number of milliseconds")
    return seconds


async def answer(
    store: Tasks, catalog: Catalog, message: Message, peer: Peer, send: Send
) -> JsonObject:
    """Answer tasks/get, tasks/cancel or tasks/result. `send` reaches the request's stream."""
    task = await store.find(catalog, message.params.get("taskId"), peer)
    if message.method == tasks.RESULT:
        await _ask_until_ended(store, catalog, task, peer, send)
        result = fit_result("tools/call", task.result(), peer.revision)
        return tasks.related_to(task.id, result)
    if message.method == tasks.CANCEL:
        if task.has_ended:
            status = task.status_in("legacy")
            raise RpcError(INVALID_PARAMS, f"The task cannot be cancelled: it is {status} already")
        task.cancel()
    return task.described_in("legacy")


async def take_answer(store: Tasks, catalog: Catalog, message: Message, peer: Peer) -> None:
    """Take a response that answers a task's question. One for an unknown task is ignored."""
    task_id, key = tickets.answered_in(message) or ("", "")
    try:
        task = await store.find(catalog, task_id, peer)
    except RpcError:
        return
    task.questions.answer(key, message.answer)


async def _ask_until_ended(
    store: Tasks, catalog: Catalog, task: HostedTask, peer: Peer, send: Send
) -> None:
    has_changed = asyncio.Event()
    asked: set[PendingQuestion] = set()

    def wake(task: HostedTask) -> None:
        has_changed.set()

    task.watchers.add(wake)
    try:
        while not task.has_ended:
            for question in task.questions.unanswered:
                if question not in asked:
                    asked.add(question)
                    question_id = tickets.question_id(task.id, question.id)
                    params = tasks.related_to(task.id, question.params)
                    send(protocol.request(question_id, question.method, params))
            await has_changed.wait()
            has_changed.clear()
            for question in [each for each in asked if each.answer.cancelled()]:
                asked.remove(question)
                withdrawn = {"requestId": tickets.question_id(task.id, question.id)}
                send(protocol.notification("notifications/cancelled", withdrawn))
            # The caller's rights may have changed while it waited.
            await store.find(catalog, task.id, peer)
    finally:
        task.watchers.discard(wake)
