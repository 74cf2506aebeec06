"""Whose a task is, how long it lasts, and what a restart of the portal does to it."""

import signal
import threading
from types import SimpleNamespace

import pytest

from gateway.endpoint.tasks import ended
from gateway.endpoint.tasks.store import MAX_RUNNING_PER_CALLER
from registry.lib import limits
from tests.servers.scripted import text
from tests.servers.tasks import TaskServer
from tests.support.policies import decide, pending
from tests.support.tasks import ACCEPTED, TaskAgent
from tests.support.waiting import WAIT_SECONDS, eventually, read_until

METHODS = {
    "legacy": ("tasks/get", "tasks/result", "tasks/cancel"),
    "modern": ("tasks/get", "tasks/update", "tasks/cancel"),
}


def is_gone(client, task_id):
    return "error" in client.agent.exchange("tasks/get", {"taskId": task_id})[-1]


@pytest.mark.once
def test_unknown_expired_and_foreign_ids_look_alike(portal, stateless_server, era):
    portal.add_bundle("up", **stateless_server.bundle)
    client = TaskAgent(portal, era)
    running = client.start()
    stateless_server.ttl = 1500
    stateless_server.on_start = lambda task: task.finish()
    expired = client.start()
    eventually(lambda: is_gone(client, expired))
    stranger = TaskAgent(portal, era, key=portal.new_key("admin"))
    elsewhere = TaskAgent(portal, era, "/mcp/bundles/up")
    upstreams_id = next(iter(stateless_server.tasks))
    errors = [
        asker.error(task_id, method)
        for method in METHODS[era]
        for asker, task_id in [
            (client, "made-up"),
            (client, upstreams_id),
            (client, running[:-8] + "AAAAAAA="),
            (client, expired),
            (stranger, running),
            (elsewhere, running),
        ]
    ]
    assert errors == [errors[0]] * 18
    assert (errors[0]["code"], client.get(running)["status"]) == (-32602, "working")


@pytest.mark.once
def test_each_request_is_checked_against_the_present_rights(portal, stateless_server, era):
    portal.add_bundle("up", **stateless_server.bundle)
    portal.add_route("shop", "up")
    client = TaskAgent(portal, era, "/mcp/shop", portal.new_key("route:shop"))
    task_id = client.start()
    stateless_server.started().finish()
    assert client.said(task_id) == "done"

    portal.add_policy("gone", "hide", match={"tools": ["job"]})
    assert client.error(task_id) == client.error("made-up")
    portal.ok("DELETE", "policies/gone")
    assert client.said(task_id) == "done"
    portal.ok("PUT", "routes/shop", {"bundles": [{"bundleId": "up", "deny": ["job"]}]})
    assert client.error(task_id) == client.error("made-up")


@pytest.mark.once
def test_a_waiting_request_for_the_result_is_checked_too(portal, stateless_server):
    portal.add_bundle("up", **stateless_server.bundle)
    client = TaskAgent(portal, "legacy")
    task_id = client.start()
    stateless_server.started().ask()
    with client.agent.streaming("tasks/result", {"taskId": task_id}) as stream:
        next(stream)
        portal.add_policy("gone", "hide", match={"tools": ["job"]})
        stateless_server.started().finish("for nobody")
        assert list(stream)[-1]["error"] == client.error("made-up")


@pytest.mark.parametrize("loss", ["key", "bundle", "route", "denied", "hidden"])
@pytest.mark.once
def test_a_task_is_cancelled_when_its_caller_loses_the_tool(portal, task_server, loss):
    portal.add_bundle("up", **task_server.bundle)
    portal.add_route("shop", "up")
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["route:shop"]})
    client = TaskAgent(portal, "modern", "/mcp/shop", key["key"])
    task_id = client.start()
    portal.ok("PUT", "routes/shop", {"bundles": [{"bundleId": "up", "deny": ["plain"]}]})
    assert client.get(task_id)["status"] == "working"
    if loss == "denied":
        portal.ok("PUT", "routes/shop", {"bundles": [{"bundleId": "up", "deny": ["job"]}]})
    elif loss == "hidden":
        portal.add_policy("gone", "hide", match={"tools": ["job"]})
    elif loss == "bundle":
        portal.ok("PUT", "bundles/up", task_server.bundle | {"enabled": False})
    else:
        portal.ok("DELETE", f"keys/{key['id']}" if loss == "key" else "routes/shop")
    eventually(lambda: task_server.started().status == "cancelled")


def test_a_task_is_cancelled_when_its_key_is_deleted_during_a_poll(portal, task_server):
    """The poll has the open connection, so cancelling takes long enough to be interrupted."""
    is_polled = threading.Event()

    def answer_once_ended(call):
        is_polled.set()
        task_server.find(call).changed.wait(2 * WAIT_SECONDS)
        return task_server.get(call)

    task_server.handlers["tasks/get"] = answer_once_ended
    portal.add_bundle("up", **task_server.bundle)
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["bundle:up"]})
    TaskAgent(portal, "modern", key=key["key"]).start()
    assert is_polled.wait(WAIT_SECONDS)
    portal.ok("DELETE", f"keys/{key['id']}")
    eventually(lambda: task_server.started().status == "cancelled")


@pytest.mark.once
def test_a_result_that_is_too_large_fails_its_task_at_once(portal, task_server):
    portal.add_bundle("up", **task_server.bundle)
    client = TaskAgent(portal, "modern")
    task_id = client.start()
    task_server.started().finish("x" * (limits.UPSTREAM_BYTES + 1))
    assert "larger than the limit of 32 MiB" in client.ended(task_id)["statusMessage"]


@pytest.mark.once
def test_a_servers_session_stays_open_for_its_task(portal):
    with TaskServer("legacy") as server:
        portal.add_bundle("up", **server.bundle)
        first = TaskAgent(portal, "legacy")
        task_id = first.start()
        first.agent.close()
        server.started().ask()
        later = TaskAgent(portal, "legacy")
        later.answer(task_id)
        assert later.said(task_id) == "green"
        eventually(lambda: not server.sessions)


@pytest.mark.once
def test_a_task_ends_with_its_servers_session(portal):
    with TaskServer("legacy") as server:
        portal.add_bundle("up", **server.bundle)
        client = TaskAgent(portal, "modern")
        task_id = client.start()
        server.sessions.clear()
        assert "was lost when its session" in client.ended(task_id)["statusMessage"]
        assert len(server.called()) == 1


@pytest.mark.once
def test_a_caller_has_only_so_many_tasks(portal, stateless_server):
    portal.add_bundle("up", **stateless_server.bundle)
    key = portal.new_key("bundle:up")
    modern, legacy = (TaskAgent(portal, era, key=key) for era in ("modern", "legacy"))
    stateless_server.described = lambda task, plain=stateless_server.described: (
        plain(task) | {"pollIntervalMs": 60_000}
    )
    for _ in range(MAX_RUNNING_PER_CALLER):
        task_id = modern.start()
    error = legacy.agent.error("tools/call", {"name": "up__job", "task": {}})
    assert f"at most {MAX_RUNNING_PER_CALLER} tasks" in error["message"]
    assert modern.agent.say("up__either") == "at once"
    TaskAgent(portal, "modern").start()
    modern.agent.result("tasks/cancel", {"taskId": task_id})
    eventually(lambda: modern.agent.call("up__either")["resultType"] == "task")


def test_the_caller_who_keeps_the_most_makes_room(monkeypatch):
    monkeypatch.setattr(ended, "MAX_BYTES", 350_000)
    tasks = ended.EndedTasks()
    calls = [("modest", "a"), ("greedy", "b"), ("greedy", "c"), ("greedy", "d")]
    for caller_id, call_id in calls:
        client = SimpleNamespace(record=None)
        tasks.add(caller_id, call_id, SimpleNamespace(reply=text("x" * 100_000), client=client))
    assert [call_id for caller, call_id in calls if tasks.find(caller, call_id)] == ["a", "c", "d"]


@pytest.mark.slow
@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
def test_a_restart_keeps_the_tasks_of_a_stateless_server(new_portal, stateless_server, signum):
    portal = new_portal().start()
    with TaskServer("legacy") as stateful:
        portal.add_bundle("up", **stateless_server.bundle)
        portal.add_bundle("old", **stateful.bundle)
        portal.add_policy("private", "mask", detect=["email"], when="args.is_private")
        portal.add_policy("ask", "approve", match={"tools": ["either"]})
        portal.add_policy(
            "once", "limit", calls=1, per="month", by="all", match={"tools": ["either"]}
        )
        agents_key = portal.new_key("bundle:*")
        client = TaskAgent(portal, "modern", key=agents_key)
        finished = client.start(is_private=True)
        stateless_server.started().finish("for ann@example.com")
        client.ended(finished)
        asking = client.start()
        asking_task = stateless_server.started(2)
        asking_task.ask()
        [key] = client.until(asking, status="input_required")["inputRequests"]
        approved = client.start("up__either")
        decide(portal, pending(portal)[0]["id"])
        approved_task = stateless_server.started(3)
        eventually(lambda: approved_task.polls)
        lost = client.start("old__job")
        assert [each["outcome"] for each in portal.listed_calls()] == ["working"] * 3 + ["ok"]

        portal.server.send_signal(signum)
        portal.server.wait()
        portal.start(worker=False)
        client.agent.result("tasks/update", {"taskId": asking, "inputResponses": {key: ACCEPTED}})
        approved_task.finish()
        assert client.get(finished)["result"]["content"][0]["text"] == "for [EMAIL]"
        assert (
            client.said(asking),
            TaskAgent(portal, "legacy", key=agents_key).said(approved),
        ) == (
            "green",
            "done",
        )
        assert "lost when the portal restarted" in client.ended(lost)["statusMessage"]
        assert len(stateless_server.called()) == 3
        found = read_until(
            portal.listed_calls,
            lambda calls: [call["outcome"] for call in calls] == ["failed", "ok", "ok", "ok"],
        )
        assert found[1]["policy"] == "ask"
        assert portal.calls("up")[0]["arguments"] == '{"is_private":true}'
        assert "Traceback" not in portal.output


@pytest.mark.slow
def test_a_restart_gives_no_ended_task_another_status(new_portal, stateless_server):
    portal = new_portal().start()
    with TaskServer("legacy") as stateful:
        portal.add_bundle("up", **stateless_server.bundle)
        portal.add_bundle("old", **stateful.bundle)
        client = TaskAgent(portal, "modern")
        stateless_server.handlers["tasks/cancel"] = lambda call: {}
        cancelled = client.start()
        client.agent.result("tasks/cancel", {"taskId": cancelled})
        stateless_server.started().finish()
        completed = client.start("old__job")
        stateful.started().finish()
        assert client.said(completed) == "done"
        portal.add_policy("ask", "approve", match={"tools": ["either"]})
        waiting = client.start("up__either")

        portal.server.terminate()
        portal.server.wait()
        portal.start(worker=False)
        assert client.error(cancelled) == client.error(completed) == client.error("made-up")
        lost = client.ended(waiting)
        assert (lost["status"], len(pending(portal))) == ("failed", 1)
        assert "still waiting for approval, the tool has not run" in lost["statusMessage"]
