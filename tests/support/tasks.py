"""A client that has tasks, in the form of its era, and servers for it."""

import pytest

from tests.servers.tasks import DECLARED, FINAL, RELATED, TaskServer
from tests.support.waiting import read_until

ACCEPTED = {"action": "accept", "content": {"colour": "green"}}


@pytest.fixture(params=["legacy-server", "modern-server"])
def task_server(request):
    with TaskServer(request.param.removesuffix("-server")) as server:
        yield server


@pytest.fixture
def stateless_server():
    with TaskServer("modern") as server:
        yield server


class TaskAgent:
    def __init__(self, portal, era, path="/mcp?meta=false", key="admin"):
        self.is_modern = era == "modern"
        capabilities = {"elicitation": {}} | (DECLARED if self.is_modern else {})
        self.agent = portal.agent(path, era, key, capabilities=capabilities)

    def start(self, name="up__job", /, **arguments):
        params = {"name": name, "arguments": arguments} | ({} if self.is_modern else {"task": {}})
        result = self.agent.result("tools/call", params)
        assert result.get("resultType") == ("task" if self.is_modern else None), result
        created = result if self.is_modern else result["task"]
        assert created["status"] == "working"
        return created["taskId"]

    def get(self, task_id):
        return self.agent.result("tasks/get", {"taskId": task_id})

    def error(self, task_id, method="tasks/get"):
        return self.agent.error(method, {"taskId": task_id, "inputResponses": {}})

    def until(self, task_id, **wanted):
        return read_until(lambda: self.get(task_id), lambda task: wanted.items() <= task.items())

    def ended(self, task_id):
        return read_until(lambda: self.get(task_id), lambda task: task["status"] in FINAL)

    def outcome(self, task_id):
        """The task's `result` or `error`, once it has ended."""
        task = self.ended(task_id)
        if not self.is_modern:
            task = self.agent.exchange("tasks/result", {"taskId": task_id})[-1]
            if "result" in task:
                assert task["result"]["_meta"].pop(RELATED) == {"taskId": task_id}
        return {member: task[member] for member in ("result", "error") if member in task}

    def said(self, task_id):
        return self.outcome(task_id)["result"]["content"][0]["text"]

    def answer(self, task_id, answer=ACCEPTED):
        """Answer the task's question, and return that."""
        task = self.until(task_id, status="input_required")
        if self.is_modern:
            [(key, question)] = task["inputRequests"].items()
            self.agent.result("tasks/update", {"taskId": task_id, "inputResponses": {key: answer}})
            return question["params"]
        with self.agent.streaming("tasks/result", {"taskId": task_id}) as stream:
            question = next(stream)
            assert question["params"].pop("_meta") == {RELATED: {"taskId": task_id}}
            self.agent.answer(question, answer)
            assert "result" in list(stream)[-1]
        return question["params"]
