"""A call that needs an approval: asking, waiting, and what an approval lets through."""

import json
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from mcp_types import ElicitResult

from gateway.approvals.store import MAX_ARGUMENT_CHARACTERS, MAX_PENDING
from tests.servers.scripted import text
from tests.support.agents import text_of
from tests.support.policies import ask, decide, pending, refused_by, status_of
from tests.support.sdk import sdk_client
from tests.support.waiting import WAIT_SECONDS
from tests.support.webhooks import wait_for_event

LONG_AGO = "2020-01-01 00:00:00"


@pytest.fixture
def key(portal, files):
    return portal.new_key("bundle:files")


def add_approval(portal, name="ask", **fields):
    portal.add_policy(name, "approve", **{"when": "tool.destructive", "waitSeconds": 0} | fields)


def test_tries_share_one_request_whose_approval_runs_the_call_once(
    portal, files, key, web, add_hook
):
    add_hook("approval.requested")
    add_approval(portal)
    agent = portal.agent(key=key)
    agent.say("read")
    result = agent.call("purge", path="/the-plain-text", tenant="t")
    [request] = pending(portal)
    assert result["_meta"] == {"toolwharf/policy": "ask", "toolwharf/approvalId": request["id"]}
    assert request["url"] == f"{portal.url}/approvals/{request['id']}"
    assert request["url"] in text_of(result)
    shown = [request[name] for name in ("serverId", "name", "callerName", "policy", "arguments")]
    assert shown == ["files", "purge", "agent", "ask", {"path": "/the-plain-text", "tenant": "t"}]
    other_url = portal.agent("/mcp/bundles/files", key=key)
    assert ask(other_url, tenant="t", path="/the-plain-text") == request["id"]
    announced = wait_for_event(web, "approval.requested", "files/purge")
    assert announced["url"] == request["url"]
    assert "the-plain-text" not in str([announced, portal.sql("SELECT * FROM gateway_approval")])

    assert decide(portal, request["id"], reason="Fine").json()["status"] == "approved"
    assert decide(portal, request["id"], "deny").status_code == 409
    agent.say("purge", path="/the-plain-text", tenant="t")
    assert status_of(portal, request["id"]) == "used"
    assert ask(agent, path="/the-plain-text", tenant="t") != request["id"]
    assert len(files.called()) == 2
    [event] = portal.sql(f"SELECT * FROM registry_auditevent WHERE detail LIKE '%{request['id']}%'")
    assert (event["actor"], event["detail"].endswith("Reason: Fine")) == ("key 'root'", True)


@pytest.mark.once
def test_a_waiting_call_sends_rising_progress_and_goes_on_when_approved(portal, files, key, era):
    def with_progress(call):
        figures = {"progressToken": call.meta["progressToken"], "progress": 0, "total": 2}
        yield {"method": "notifications/progress", "params": figures}
        return text("Purged")

    files.on_call(with_progress)
    add_approval(portal, waitSeconds=WAIT_SECONDS)
    params = {"name": "purge", "_meta": {"progressToken": "p"}}
    with portal.agent(era=era, key=key).streaming("tools/call", params) as stream:
        first = next(stream)["params"]
        [request] = pending(portal)
        assert (first["progressToken"], request["url"] in first["message"]) == ("p", True)
        decide(portal, request["id"])
        *notices, reply = stream
    figures = [first["progress"], *(notice["params"]["progress"] for notice in notices)]
    assert figures == sorted(set(figures))
    assert notices[-1]["params"]["total"] == figures[-1] + 2
    assert text_of(reply["result"]) == "Purged"


def test_a_denial_gives_its_reason_and_stands_for_the_same_call(portal, files, key):
    add_approval(portal, waitSeconds=WAIT_SECONDS)
    agent = portal.agent(key=key)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.error_text, "purge")
        decide(portal, pending(portal)[0]["id"], "deny", reason="Not on a Friday.")
        assert waiting.result().endswith("The reason: Not on a Friday.")
    assert agent.error_text("purge") == waiting.result()
    assert (pending(portal, 0), files.called()) == ([], [])


def test_an_approval_is_for_one_call_of_one_caller_under_one_policy(portal, files, key):
    add_approval(portal, when="!tool.readOnly")
    agent = portal.agent(key=key)

    def approved(path):
        approval_id = ask(agent, path=path)
        assert decide(portal, approval_id).is_success
        return approval_id

    first = approved("/a")
    others = [ask(agent, path="/b"), ask(agent, "write", path="/a")]
    others.append(ask(portal.agent(key=portal.new_key("bundle:files")), path="/a"))
    assert first not in others
    portal.sql(f"UPDATE gateway_approval SET expires_at = '{LONG_AGO}'")
    assert decide(portal, others[0]).status_code == 409
    assert (status_of(portal, first), approved("/a") != first) == ("expired", True)

    changed = approved("/b")
    for mode in ("observe", "enforce"):
        portal.ok("PATCH", "policies/ask", {"mode": mode})
    assert (status_of(portal, changed), ask(agent, path="/b") != changed) == ("expired", True)
    assert files.called() == []


def test_a_policy_that_comes_during_the_wait_is_not_skipped(portal, files, key):
    add_approval(portal, waitSeconds=WAIT_SECONDS)
    agent = portal.agent(key=key)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(agent.error_text, "purge")
        [request] = pending(portal)
        portal.add_policy("never", "deny")
        decide(portal, request["id"])
        assert "have changed" in waiting.result()
    assert (refused_by(agent, "purge"), files.called()) == ("never", [])


def test_each_policy_needs_its_approval_and_one_that_was_not_used_is_kept(portal, files, key):
    for name in ("first", "second"):
        add_approval(portal, name)
    portal.add_policy("quota", "limit", calls=1, per="month")
    agent = portal.agent(key=key)
    agent.say("read")
    first = ask(agent)
    decide(portal, first)
    second = ask(agent)
    decide(portal, second)
    assert refused_by(agent, "purge") == "quota"
    assert [status_of(portal, each) for each in (first, second)] == ["approved"] * 2
    portal.ok("DELETE", "policies/quota")
    agent.say("purge")
    assert [status_of(portal, each) for each in (first, second)] == ["used"] * 2


@pytest.mark.once
def test_a_flood_of_requests_is_bounded_for_its_holder_alone(portal, files, people):
    people.team("sales", bundles=["files"])
    add_approval(portal)
    first, second = (portal.agent(key=people.admin.new_key("/teams/sales/keys")) for _ in range(2))
    with ThreadPoolExecutor(10) as pool:
        results = list(pool.map(lambda n: first.error_text("purge", n=n), range(MAX_PENDING + 10)))
    assert sum("pending already" in result for result in results) == 10
    assert "pending already" in second.error_text("purge")
    assert ask(portal.agent())
    assert "at most" in portal.agent().error_text("purge", path="x" * MAX_ARGUMENT_CHARACTERS)


@pytest.mark.anyio
@pytest.mark.once
async def test_the_sdks_client_gets_through_an_approval(portal, files, key, era):
    add_approval(portal, waitSeconds=WAIT_SECONDS)

    async def approve_once_told(progress, total, message):
        await anyio.to_thread.run_sync(decide, portal, message.rpartition("/")[2])

    async with sdk_client(portal, "/mcp/bundles/files", era, key) as client:
        result = await client.call_tool(
            "purge", {"tenant": "t"}, progress_callback=approve_once_told
        )
    assert (result.is_error, json.loads(result.content[0].text)) == (False, {"tenant": "t"})


@pytest.mark.anyio
async def test_the_person_behind_a_call_decides_in_the_sdks_client(portal, files, people, era):
    portal.add_policy("zone", "pin", arguments={"tenant": "north-7"})
    add_approval(portal, approvers="caller")
    actions = {"/yes": "accept", "/no": "decline", "/later": "cancel"}
    questions = []

    async def answer(context, params):
        questions.append(params.message)
        return ElicitResult(
            action=next(actions[path] for path in actions if path in params.message)
        )

    key = people.admin.new_key()
    async with sdk_client(
        portal, "/mcp/bundles/files", era, key, elicitation_callback=answer
    ) as client:
        results = [await client.call_tool("purge", {"path": path}) for path in actions]
    assert [result.is_error for result in results] == [False, True, True]
    assert [call.arguments for call in files.called()] == [{"path": "/yes", "tenant": "north-7"}]
    listed = portal.ok("GET", "/api/approvals")["results"]
    assert [each["status"] for each in listed] == ["pending", "denied", "used"]
    assert "north-7" not in str(questions)
    assert "has none" in portal.agent().error_text("purge")


@pytest.mark.once
def test_a_question_in_the_client_is_withdrawn_when_the_browser_decides(portal, files, people):
    add_approval(portal, approvers="caller")
    agent = portal.agent(era="legacy", key=people.admin.new_key(), capabilities={"elicitation": {}})
    with agent.streaming("tools/call", {"name": "purge"}) as stream:
        assert next(stream)["method"] == "elicitation/create"
        people.admin.post(f"/approvals/{pending(portal)[0]['id']}/decide", {"decision": "approve"})
        withdrawal, reply = stream
    assert (withdrawal["method"], text_of(reply["result"])) == ("notifications/cancelled", "{}")
