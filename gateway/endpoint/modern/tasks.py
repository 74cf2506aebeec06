"""Tasks in the form of the extension io.modelcontextprotocol/tasks."""

import time

from mcp_types import INTERNAL_ERROR, INVALID_PARAMS

from gateway.endpoint.messages import Message
from gateway.endpoint.revisions import fit_result
from gateway.endpoint.tasks.hosted import HostedTask, Work
from gateway.endpoint.tasks.store import Tasks, may_be_task
from registry import protocol
from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, first_text, tasks
from registry.sources.base import Peer


def has_tasks(message: Message) -> bool:
    return tasks.has_extension(message.meta[protocol.CAPABILITIES_KEY])


def may_answer_with_task(store: Tasks, catalog: Catalog, message: Message) -> bool:
    """A caller at its limit of tasks is served like a client that does not support them."""
    return (
        message.method == "tools/call"
        and may_be_task(catalog, message.params.get("name"))
        and has_tasks(message)
        and store.has_room_for(catalog)
    )


async def call(store: Tasks, catalog: Catalog, peer: Peer, work: Work) -> JsonObject:
    """Answer with a task if the call becomes one, and else with its result."""
    task = HostedTask(peer, time.time())
    await store.start(catalog, task, work)
    if task.has_ended:
        return task.result()
    store.announce(catalog, task)
    return {"resultType": "task", **task.described_in("modern")}


async def answer(store: Tasks, catalog: Catalog, message: Message, peer: Peer) -> JsonObject:
    """Answer tasks/get, tasks/update or tasks/cancel."""
    if not has_tasks(message):
        raise tasks.extension_required()
    task = await store.find(catalog, message.params.get("taskId"), peer)
    if message.method == tasks.GET:
        return in_detail(task)
    if message.method == tasks.CANCEL:
        task.cancel()
        return {}
    answers = message.params.get("inputResponses")
    if not isinstance(answers, dict) or not all(isinstance(a, dict) for a in answers.values()):
        raise RpcError(INVALID_PARAMS, "params.inputResponses must be an object of objects")
    for key, given in answers.items():
        task.questions.answer(key, given)
    return {}


def in_detail(task: HostedTask) -> JsonObject:
    """Describe the task, with its questions, its result or its error."""
    described = task.described_in("modern")
    if described["status"] == "input_required":
        return described | {"inputRequests": task.questions.as_input_requests()}
    if described["status"] not in ("completed", "failed"):
        return described
    reply = task.reply
    if isinstance(reply, RpcError):
        return described | {"error": reply.error}
    if described["status"] == "failed":
        # The call path has worded the upstream's failure as a tool's error.
        return described | {"error": RpcError(INTERNAL_ERROR, first_text(reply) or "").error}
    return described | {"result": fit_result("tools/call", reply, protocol.MODERN)}
