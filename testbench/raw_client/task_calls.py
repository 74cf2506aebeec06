"""Calling a tool that runs as a task, in either form, and waiting for what it returns."""

import asyncio
import time
from collections.abc import Callable

from registry import protocol
from registry.lib import limits
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object, tasks
from registry.protocol.routing_headers import MirroredParameters, mirrored_parameters
from testbench.raw_client.client import RawClient, RpcReply, answer_without_user, quoted
from testbench.raw_client.servers import Connector
from testbench.raw_client.violations import Violation

# Takes each request's method and its reply.
OnReply = Callable[[str, RpcReply], None]


def declares_tasks(client: RawClient) -> bool:
    return tasks.is_declared(as_object(client.greeting.get("capabilities")), client.era)


def with_tasks_declared(client: RawClient, params: JsonObject) -> JsonObject:
    """In the modern era, each request about a task must declare the extension."""
    if not client.is_modern:
        return params
    declared = {protocol.CAPABILITIES_KEY: tasks.with_extension(client.capabilities)}
    return params | {"_meta": as_object(params.get("_meta")) | declared}


class TaskCall:
    """One tools/call that may become a task. It has the time limit of a call on the gateway."""

    def __init__(self, client: RawClient, on_reply: OnReply = lambda method, reply: None) -> None:
        self._client = client
        self._on_reply = on_reply
        # Empty if the server has answered with no task.
        self.task_id = ""

    async def make(
        self,
        params: JsonObject,
        mirrored: MirroredParameters | None,
        request_id: protocol.RequestId | None = None,
    ) -> RpcReply:
        """Returns the reply that the call would have had without a task. Raises Violation."""
        client = self._client
        started = time.monotonic()
        params = with_tasks_declared(client, params) if client.is_modern else params | {"task": {}}
        reply = await client.ask("tools/call", params, mirrored=mirrored, request_id=request_id)
        created = tasks.created_in(reply.result, client.era)
        if created is None:
            return reply
        self._on_reply("tools/call", reply)
        self.task_id = self._state_in("tools/call", created).id
        try:
            async with asyncio.timeout(limits.MAX_CALL_SECONDS):
                outcome = await self._wait()
        except TimeoutError:
            await self.ask(tasks.CANCEL)
            detail = f"Its task has not ended within {limits.MAX_CALL_SECONDS // 60} minutes."
            raise Violation("timeout", detail) from None
        client.latency = time.monotonic() - started
        return RpcReply(protocol.response(as_object(reply.message).get("id"), outcome))

    async def ask(self, method: str, seconds: float | None = None, **params: object) -> RpcReply:
        params = with_tasks_declared(self._client, {"taskId": self.task_id, **params})
        reply = await self._client.ask(method, params, seconds=seconds)
        self._on_reply(method, reply)
        return reply

    async def _wait(self) -> JsonObject | RpcError:
        pause = tasks.MIN_POLL_SECONDS
        answered: set[str] = set()
        while True:
            reply = await self.ask(tasks.GET)
            if reply.is_error:
                raise Violation("task-kept", f"Asking for its own task gave {reply.summary}.")
            state = self._state_in(tasks.GET, reply.result)
            if state.status == "cancelled":
                return protocol.tool_error(f"The server has cancelled the task. {state.message}")
            if not self._client.is_modern and state.status != "working":
                # tasks/result waits for the task's end, and meanwhile carries its questions.
                return _outcome_of(await self.ask(tasks.RESULT, limits.MAX_CALL_SECONDS + 1))
            if state.has_ended:
                return _outcome_in(reply.result, state)
            questions = as_object(reply.result.get("inputRequests"))
            if keys := questions.keys() - answered:
                answered |= keys
                if refusal := await self._answer({key: questions[key] for key in keys}):
                    return refusal
            await asyncio.sleep(pause)
            pause = min(2 * pause, state.poll_seconds)

    async def _answer(self, questions: JsonObject) -> RpcError | None:
        """Returns an error, and cancels the task, if only a user could answer."""
        answers = {}
        for key, question in questions.items():
            answer = answer_without_user(str(as_object(question).get("method")))
            if isinstance(answer, RpcError):
                await self.ask(tasks.CANCEL)
                return answer
            answers[key] = answer
        await self.ask(tasks.UPDATE, inputResponses=answers)
        return None

    def _state_in(self, method: str, stated: JsonObject) -> tasks.TaskState:
        state = tasks.read_state(stated, self._client.era)
        if state is None:
            detail = f"{method} gave no taskId, or no valid status: {quoted(stated)}"
            raise Violation("task-shape", detail)
        return state


def _outcome_of(reply: RpcReply) -> JsonObject | RpcError:
    error = as_object(reply.message).get("error")
    return RpcError.relayed(error) if protocol.is_error(error) else tasks.unrelated(reply.result)


def _outcome_in(stated: JsonObject, state: tasks.TaskState) -> JsonObject | RpcError:
    if state.status == "failed" and protocol.is_error(stated.get("error")):
        return RpcError.relayed(stated["error"])
    if state.status == "completed" and isinstance(stated.get("result"), dict):
        return {"resultType": "complete", **stated["result"]}
    member = "error" if state.status == "failed" else "result"
    raise Violation("task-shape", f"A task is {state.status}, but has no valid {member}.")


async def call_tool(
    connector: Connector,
    client: RawClient,
    params: JsonObject,
    tool: JsonObject,
    mirrored: MirroredParameters | None,
    request_id: protocol.RequestId | None = None,
) -> RpcReply:
    """Call a tool, as a task only if it requires one. `tool` is its definition, or else empty."""
    if tasks.support_of(tool) == "required" and declares_tasks(client):
        return await TaskCall(client).make(params, mirrored, request_id)
    reply = await client.ask("tools/call", params, mirrored=mirrored, request_id=request_id)
    if not tasks.requires_extension(as_object(as_object(reply.message).get("error"))):
        return reply
    if client.is_modern:
        return await TaskCall(client).make(params, mirrored, request_id)
    # Only the modern era has the extension.
    modern = await connector.open_modern()
    try:
        mirrored = mirrored_parameters(as_object(tool.get("inputSchema")))
        return await TaskCall(modern).make(params, mirrored, request_id)
    finally:
        client.latency = modern.latency
        await modern.close()
