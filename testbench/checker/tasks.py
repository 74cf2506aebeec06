"""Grading a server's tasks: how it answers for unknown ones, and the life of one that it starts."""

from datetime import datetime

from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND, MISSING_REQUIRED_CLIENT_CAPABILITY

from registry.lib.jsontext import JsonObject
from registry.protocol import as_object, tasks
from registry.protocol.routing_headers import MirroredParameters
from testbench.checker.grading import CheckContext
from testbench.raw_client.client import RpcReply, quoted
from testbench.raw_client.task_calls import TaskCall, with_tasks_declared

UNKNOWN_TASK = {"taskId": "toolwharf-no-such-task"}


async def unknown_tasks(context: CheckContext) -> str:
    if context.client.is_modern:
        await _check_extension(context)
        return f"the extension {tasks.EXTENSION}"
    declared = as_object(as_object(context.client.greeting.get("capabilities")).get("tasks"))
    methods = [tasks.GET, tasks.RESULT, *([tasks.CANCEL] if "cancel" in declared else [])]
    for method in methods:
        await _expect(context, "task-unknown", method, UNKNOWN_TASK, INVALID_PARAMS)
    if "list" in declared:
        reply = await context.probe("capability", "tasks/list")
        if not isinstance(reply.result.get("tasks"), list):
            detail = f"It declares tasks.list, but tasks/list gave {reply.summary} with no tasks."
            context.add_violation("capability", detail)
    return f"tasks as in {tasks.LEGACY_REVISION}"


async def _check_extension(context: CheckContext) -> None:
    declaring = with_tasks_declared(context.client, UNKNOWN_TASK)
    await _expect(context, "task-unknown", tasks.GET, declaring, INVALID_PARAMS)
    await _expect(context, "task-unknown-change", tasks.CANCEL, declaring, INVALID_PARAMS)
    with_answers: JsonObject = declaring | {"inputResponses": {}}
    await _expect(context, "task-unknown-change", tasks.UPDATE, with_answers, INVALID_PARAMS)
    await _expect(context, "unknown-method", tasks.RESULT, declaring, METHOD_NOT_FOUND)
    code = MISSING_REQUIRED_CLIENT_CAPABILITY
    await _expect(context, "task-capability", tasks.GET, UNKNOWN_TASK, code)


async def _expect(
    context: CheckContext, rule: str, method: str, params: JsonObject, code: int
) -> None:
    reply = await context.probe(rule, method, params)
    if reply.code != code:
        context.add_violation(rule, f"It answered {method} with {reply.summary}, not {code}.")


async def call_as_task(
    context: CheckContext, params: JsonObject, mirrored: MirroredParameters | None
) -> tuple[RpcReply, bool]:
    """Returns the call's final reply, and whether the server has made it a task."""
    grader = _LifeGrader(context)
    call = TaskCall(context.client, grader.grade)
    reply = await call.make(params, mirrored)
    if call.task_id:
        # Twice, since the legacy form gives the result without saying how the task has ended.
        for _ in range(2):
            await call.ask(tasks.GET)
        if not context.client.is_modern:
            await call.ask(tasks.CANCEL)
    return reply, bool(call.task_id)


class _LifeGrader:
    """Grades each reply about one task, from its start to its end."""

    def __init__(self, context: CheckContext) -> None:
        self._context = context
        self._era = context.client.era
        self._final_status = ""
        self._reported: set[str] = set()

    def grade(self, method: str, reply: RpcReply) -> None:
        if method == tasks.CANCEL and self._final_status and not reply.is_error:
            self._report("task-status", f"It let a {self._final_status} task be cancelled.")
        elif method == tasks.RESULT and not (reply.is_error or tasks.related_id(reply.result)):
            self._report("task-related", f"The result of {method} does not name its task.")
        elif method == tasks.GET and not reply.is_error:
            self._grade_state(method, reply.result)
        elif method == "tools/call" and (created := tasks.created_in(reply.result, self._era)):
            self._grade_state(method, created)
            if self._era == "legacy" and created.get("status") != "working":
                self._report("task-status", f"A task began as {quoted(created.get('status'))}.")

    def _grade_state(self, method: str, stated: JsonObject) -> None:
        for member in ("createdAt", "lastUpdatedAt"):
            if not _is_timestamp(stated.get(member)):
                self._report("task-shape", f"{method} gave no time in ISO 8601 as {member}.")
        ttl_member, _ = tasks.TIME_MEMBERS[self._era]
        if type(stated.get(ttl_member, "")) not in (int, float, type(None)):
            self._report("task-shape", f"{method} gave no number or null as {ttl_member}.")
        status = stated.get("status")
        if self._final_status and status != self._final_status:
            self._report("task-status", f"A {self._final_status} task became {quoted(status)}.")
        elif status in tasks.FINAL_STATUSES:
            self._final_status = status
        asks_nothing = status == "input_required" and not stated.get("inputRequests")
        if asks_nothing and self._era == "modern" and method == tasks.GET:
            self._report("task-shape", "A task requires input, but has no inputRequests.")

    def _report(self, rule: str, detail: str) -> None:
        """Report a violation once, although each poll finds it again."""
        if detail not in self._reported:
            self._reported.add(detail)
            self._context.add_violation(rule, detail)


def _is_timestamp(value: object) -> bool:
    try:
        datetime.fromisoformat(value if isinstance(value, str) else "")
    except ValueError:
        return False
    return True
