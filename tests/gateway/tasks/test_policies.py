"""Policies on a call that is a task, and approvals as tasks."""

import json

import pytest

from tests.servers.tasks import QUESTION
from tests.support.policies import decide, pending, status_of
from tests.support.tasks import TaskAgent
from tests.support.waiting import read_until

ADDRESS = "ann@example.com"


@pytest.mark.once
def test_masks_cover_all_that_a_task_returns(portal, task_server, era):
    portal.add_bundle("up", **task_server.bundle)
    portal.add_policy("private", "mask", detect=["email"])
    client = TaskAgent(portal, era, key=portal.new_key("bundle:*"))
    asking, failing = client.start(), client.start()
    first, second = task_server.tasks.values()
    first.message = f"Writing to {ADDRESS}"
    client.until(asking, statusMessage="Writing to [EMAIL]")
    first.ask(QUESTION | {"params": QUESTION["params"] | {"message": f"Is {ADDRESS} right?"}})
    answer = {"action": "accept", "content": {"colour": ADDRESS}}
    assert client.answer(asking, answer)["message"] == "Is [EMAIL] right?"
    assert client.said(asking) == "[EMAIL]"
    second.message = f"{ADDRESS} has left"
    second.end("failed", error={"code": -1, "message": f"No {ADDRESS}"})
    assert client.outcome(failing)["error"]["message"] == "No [EMAIL]"
    assert ADDRESS not in json.dumps([client.get(asking), client.get(failing)])
    portal.ok("GET", "/api/calls")
    assert ADDRESS not in portal.everything_stored()


@pytest.mark.once
def test_policies_apply_once_when_it_starts(portal, task_server, era):
    portal.add_bundle("up", **task_server.bundle)
    portal.add_policy("zone", "pin", arguments={"zone": "eu"})
    portal.add_policy("one", "limit", calls=1, per="month", by="all")
    client = TaskAgent(portal, era, key=portal.new_key("bundle:*"))
    task_id = client.start(zone="us")
    assert task_server.started().call.arguments == {"zone": "eu"}
    if era == "legacy":
        refused = client.outcome(client.start())["result"]
    else:
        refused = client.agent.call("up__job")
    assert (refused["_meta"]["toolwharf/policy"], len(task_server.tasks)) == ("one", 1)
    task_server.started().finish()
    assert client.said(task_id) == "done"


def test_a_wait_for_approval_is_a_task(portal, files, era):
    portal.add_policy("ask", "approve", match={"tools": ["purge"]}, waitSeconds=0)
    client = TaskAgent(portal, era, key=portal.new_key("bundle:*"))
    if era == "legacy":
        offered = [name for name, tool in client.agent.tools().items() if "execution" in tool]
        assert offered == ["files__purge"]
    approved, denied = client.start("files__purge", n=1), client.start("files__purge", n=2)
    second, first = pending(portal, 2)
    assert client.get(approved)["statusMessage"] == f"Waiting for approval: {first['url']}"
    assert files.called() == []

    decide(portal, first["id"])
    decide(portal, second["id"], "deny", reason="Not today")
    assert client.said(approved) == '{"n": 1}'
    assert "Not today" in client.said(denied)
    assert (status_of(portal, first["id"]), len(files.called())) == ("used", 1)
    calls = portal.listed_calls()
    assert [(call["outcome"], call["policy"]) for call in calls] == [
        ("denied", "ask"),
        ("ok", "ask"),
    ]
    assert "It waits for an admin's approval" in portal.agent(era=era).error_text("files__purge")


def test_one_task_waits_for_approval_and_then_for_its_server(portal, task_server, era):
    portal.add_bundle("up", **task_server.bundle)
    portal.add_policy("ask", "approve")
    client = TaskAgent(portal, era, key=portal.new_key("bundle:*"))
    task_id = client.start()
    decide(portal, pending(portal)[0]["id"])
    task_server.started().ask()
    client.answer(task_id)
    assert client.said(task_id) == "green"


@pytest.mark.once
def test_a_question_after_the_approval_is_the_tasks(portal, upstream):
    def ask_first(call):
        if answers := call.params.get("inputResponses"):
            return {"content": [{"type": "text", "text": answers["q"]["content"]["colour"]}]}
        return {"resultType": "input_required", "inputRequests": {"q": QUESTION}}

    upstream.on_call(ask_first)
    portal.add_bundle("up", **upstream.bundle)
    portal.add_policy("ask", "approve")
    client = TaskAgent(portal, "modern", key=portal.new_key("bundle:*"))
    task_id = client.start("up__echo")
    decide(portal, pending(portal)[0]["id"])
    client.answer(task_id)
    assert client.said(task_id) == "green"


@pytest.mark.once
def test_the_caller_approves_through_the_tasks_question(portal, people, files, era):
    portal.add_policy("ask", "approve", approvers="caller")
    client = TaskAgent(portal, era, key=people.admin.new_key())
    task_id = client.start("files__purge")
    assert "asks for your approval" in client.answer(task_id, {"action": "accept"})["message"]
    assert client.said(task_id) == "{}"


@pytest.mark.once
def test_an_approved_task_does_not_go_to_where_its_bundle_was(portal, files, new_upstream):
    portal.add_policy("ask", "approve")
    client = TaskAgent(portal, "modern", key=portal.new_key("bundle:*"))
    task_id = client.start("files__purge")
    moved = new_upstream()
    moved.lists = files.lists
    portal.ok("PUT", "bundles/files", moved.bundle)
    decide(portal, pending(portal)[0]["id"])
    assert "its bundle has changed" in client.said(task_id)
    assert files.called() == moved.called() == []


def test_an_observing_policy_counts_a_task_once(portal, stateless_server):
    portal.add_bundle("up", **stateless_server.bundle)
    portal.add_policy("watch", "deny", mode="observe")
    client = TaskAgent(portal, "modern", key=portal.new_key("bundle:*"))
    task_id = client.start()
    stateless_server.started().finish()
    client.ended(task_id)
    [call] = read_until(lambda: portal.calls("up"), lambda calls: calls[0]["outcome"] == "ok")
    seen = portal.sql("SELECT call_id FROM gateway_observation")
    assert [row["call_id"] for row in seen].count(call["id"]) == 1


@pytest.mark.once
def test_a_script_that_is_a_task_waits_for_each_approval_and_repeats_nothing(portal, files):
    code = "for n in 'ab':\n    await call('files__purge', {'tenant': n})\n'done'"
    portal.add_bundle("scripts", kind="custom", tools=[{"name": "both", "code": code}])
    portal.add_policy("ask", "approve", match={"tools": ["purge"]}, waitSeconds=0)
    client = TaskAgent(portal, "modern", key=portal.new_key("bundle:*"))
    task_id = client.start("scripts__both")
    for _ in "ab":
        [request] = pending(portal)
        client.until(task_id, statusMessage=f"Waiting for approval: {request['url']}")
        decide(portal, request["id"])
    assert client.said(task_id) == "done"
    assert len(files.called()) == 2
