"""A scripted server with tasks in one form. It keeps that form's rules, and tests end each task."""

import secrets
import threading

from tests.servers.scripted import PREFIX, Failure, ScriptedMcp, text, tool
from tests.support.waiting import WAIT_SECONDS, eventually

EXTENSION = f"{PREFIX}tasks"
RELATED = f"{PREFIX}related-task"
DECLARED = {"extensions": {EXTENSION: {}}}
FINAL = ("completed", "failed", "cancelled")
QUESTION = {
    "method": "elicitation/create",
    "params": {
        "message": "Which colour?",
        "requestedSchema": {"type": "object", "properties": {"colour": {"type": "string"}}},
    },
}


class Task:
    def __init__(self, call):
        self.id, self.call = f"upstream-{secrets.token_hex(4)}", call
        self.status, self.message, self.outcome, self.question = "working", "", {}, None
        self.answers, self.polls = [], 0
        self.changed = threading.Event()

    def end(self, status, **outcome):
        self.outcome, self.status = outcome, status
        self.changed.set()

    def finish(self, said="done", **result):
        self.end("completed", result=text(said) | result)

    def ask(self, question=QUESTION):
        self.question, self.status = question, "input_required"
        self.changed.set()

    def take_answer(self, answer):
        self.answers.append(answer)
        self.finish(answer.get("content", {}).get("colour", answer["action"]))


class TaskServer(ScriptedMcp):
    """The tool `job` requires a task, `either` may be one, and `plain` never is."""

    def __init__(self, era, port=0):
        super().__init__(era, port=port)
        self.is_modern = era == "modern"
        self.tasks, self.ttl = {}, 600_000
        # It is given each new task.
        self.on_start = lambda task: None
        supports = {} if self.is_modern else {"job": "required", "either": "optional"}
        marks = {name: {"execution": {"taskSupport": mode}} for name, mode in supports.items()}
        self.offer(
            *(
                tool(name, description="A tool.", **marks.get(name, {}))
                for name in ("job", "either", "plain")
            )
        )
        legacy = {"tasks": {"cancel": {}, "requests": {"tools": {"call": {}}}}}
        self.greeting["capabilities"] |= DECLARED if self.is_modern else legacy
        self.handlers |= {
            "tools/call": self.call_tool,
            "tasks/get": self.get,
            "tasks/cancel": self.cancel,
        }
        self.handlers |= (
            {"tasks/update": self.update} if self.is_modern else {"tasks/result": self.result}
        )

    def started(self, count=1):
        """The newest task, once there are so many."""
        eventually(lambda: len(self.tasks) >= count)
        return list(self.tasks.values())[-1]

    def described(self, task):
        times = ("ttlMs", "pollIntervalMs") if self.is_modern else ("ttl", "pollInterval")
        return {
            "taskId": task.id,
            "status": task.status,
            **({"statusMessage": task.message} if task.message else {}),
            **dict.fromkeys(("createdAt", "lastUpdatedAt"), "2026-01-01T00:00:00Z"),
            **dict(zip(times, (self.ttl, 100), strict=True)),
        }

    def declares(self, call):
        return EXTENSION in call.meta[f"{PREFIX}clientCapabilities"].get("extensions", {})

    def call_tool(self, call):
        name = call.params["name"]
        is_welcome = self.declares(call) if self.is_modern else "task" in call.params
        if name == "job" and not is_welcome:
            raise missing_extension() if self.is_modern else Failure(-32601, "It needs a task")
        if name == "plain" and is_welcome and not self.is_modern:
            raise Failure(-32601, "It cannot be a task")
        if name == "plain" or not is_welcome:
            return text("at once")
        task = Task(call)
        created = self.described(task)
        self.on_start(task)
        self.tasks[task.id] = task
        return {"resultType": "task", **created} if self.is_modern else {"task": created}

    def find(self, call):
        if self.is_modern and not self.declares(call):
            raise missing_extension()
        if self.is_modern and call.http.headers.get("Mcp-Name") != call.params["taskId"]:
            raise Failure(-32020, "Mcp-Name must be the task's ID")
        task = self.tasks.get(call.params["taskId"])
        if task is None or task.call.session is not call.session:
            raise Failure(-32602, "No such task")
        return task

    def get(self, call):
        task = self.find(call)
        task.polls += 1
        described = self.described(task)
        if self.is_modern and described["status"] == "input_required":
            return described | {"inputRequests": {"colour": task.question}}
        return described | (task.outcome if self.is_modern else {})

    def cancel(self, call):
        task = self.find(call)
        if task.status not in FINAL:
            task.end("cancelled")
        elif not self.is_modern:
            raise Failure(-32602, "It has ended")
        return {} if self.is_modern else self.described(task)

    def update(self, call):
        task = self.find(call)
        if task.status == "input_required":
            task.take_answer(call.params["inputResponses"]["colour"])
        return {}

    def result(self, call):
        task = self.find(call)
        related = {"_meta": {RELATED: {"taskId": task.id}}}

        def stream():
            while task.status not in FINAL:
                if task.status == "input_required":
                    yield {"id": "q", **task.question, "params": task.question["params"] | related}
                    answer = self.answers.get(timeout=WAIT_SECONDS)
                    task.take_answer(answer.get("result", {"action": "error"}))
                assert task.changed.wait(WAIT_SECONDS)
                task.changed.clear()
            if "result" in task.outcome:
                return task.outcome["result"] | related
            error = task.outcome.get("error", {"code": -32603, "message": "Cancelled"})
            yield {"id": call.id, "error": error}
            return None

        return stream()


def missing_extension():
    return Failure(-32021, "It needs tasks", data={"requiredCapabilities": DECLARED})
