"""Tasks through the gateway: each client's form, or none, with each server's."""

import json

import pytest

from tests.servers.scripted import Failure, text
from tests.servers.tasks import DECLARED, EXTENSION, QUESTION, RELATED, TaskServer
from tests.servers.web import Reply
from tests.support.agents import text_of
from tests.support.tasks import ACCEPTED, TaskAgent
from tests.support.waiting import eventually, read_until

JOB = {"name": "up__job", "_meta": {"progressToken": "mine"}}


@pytest.fixture
def server(portal, task_server):
    portal.add_bundle("up", **task_server.bundle)
    return task_server


@pytest.fixture
def client(portal, server, era):
    return TaskAgent(portal, era)


def outcomes(portal):
    return [call["outcome"] for call in portal.listed_calls()]


def test_a_task_is_created_read_and_ended_with_one_record(portal, server, client):
    task_id = client.start(city="Oslo")
    task = server.started()
    assert task.call.arguments == {"city": "Oslo"}
    task.message = "Halfway"
    seen = client.until(task_id, statusMessage="Halfway")
    assert (seen["taskId"], seen["status"]) == (task_id, "working")
    assert 600_000 <= seen["ttlMs" if client.is_modern else "ttl"] < 660_000
    assert outcomes(portal) == ["working"]

    task.finish(structuredContent={"big": 2**70})
    result = client.outcome(task_id)["result"]
    assert (text_of(result), result["structuredContent"]) == ("done", {"big": 2**70})
    assert task.id not in json.dumps([seen, result])
    assert client.said(task_id) == "done"
    assert outcomes(portal) == ["ok"]
    [record] = portal.calls("up")
    assert (record["arguments"], "done" in record["reply"]) == ('{"city":"Oslo"}', True)
    totals = "SELECT sum(calls) AS calls FROM gateway_callrollup WHERE unit = 'minute' AND level"
    assert portal.sql(f"{totals} IN ('fresh', 'bundle')") == [{"calls": 1}]


def test_the_record_ends_though_nobody_polls(portal, server, client):
    client.start()
    server.started().finish(isError=True)
    read_until(lambda: outcomes(portal), lambda found: found == ["tool_error"])


@pytest.mark.once
def test_a_question_in_mid_task_is_answered(server, client):
    task_id = client.start()
    task = server.started()
    task.ask()
    assert client.answer(task_id) == QUESTION["params"]
    assert client.said(task_id) == "green"
    related = {} if server.is_modern else {"_meta": {RELATED: {"taskId": task.id}}}
    assert task.answers == [ACCEPTED | related]


@pytest.mark.once
def test_cancelling_reaches_the_server(portal, server, client):
    task_id = client.start()
    cancelled = client.agent.result("tasks/cancel", {"taskId": task_id})
    assert cancelled.get("status") == (None if client.is_modern else "cancelled")
    assert client.get(task_id)["status"] == "cancelled"
    eventually(lambda: server.started().status == "cancelled")
    read_until(lambda: outcomes(portal), lambda found: found == ["cancelled"])
    if not client.is_modern:
        assert client.error(task_id, "tasks/cancel")["code"] == -32602


@pytest.mark.once
def test_each_way_to_end_keeps_its_meaning(portal, server, client):
    error = {"code": -32050, "message": "Out of paper", "data": {"tray": 2}}
    ids = [client.start() for _ in range(3)]
    failing, erring, dropped = server.tasks.values()
    failing.end("failed", error=error)
    erring.finish("No such city", isError=True)
    dropped.end("cancelled")
    statuses = [client.ended(task_id)["status"] for task_id in ids]
    assert statuses == ["failed", "completed" if client.is_modern else "failed", "cancelled"]
    assert client.outcome(ids[0]) == {"error": error}
    assert client.said(ids[1]) == client.get(ids[1])["statusMessage"] == "No such city"
    assert outcomes(portal) == ["cancelled", "tool_error", "error"]


@pytest.mark.once
def test_status_notices_reach_a_client_that_listens(server, client):
    task_id = client.start()
    listening = (
        client.agent.streaming(
            "subscriptions/listen", {"notifications": {"taskIds": [task_id, "x"]}}
        )
        if client.is_modern
        else client.agent.listening()
    )
    with listening as stream:
        if client.is_modern:
            assert next(stream)["params"]["notifications"] == {"taskIds": [task_id]}
            assert next(stream)["params"]["status"] == "working"
        server.started().message = "Halfway"
        assert next(stream)["params"]["statusMessage"] == "Halfway"
        server.started().finish()
        notice = next(stream)
    assert (notice["params"]["taskId"], notice["params"]["status"]) == (task_id, "completed")
    if client.is_modern:
        assert notice["method"] == "notifications/tasks"
        assert text_of(notice["params"]["result"]) == "done"
    else:
        assert notice["method"] == "notifications/tasks/status"


@pytest.mark.once
def test_a_legacy_servers_progress_and_notices_go_on_after_its_answer(portal):
    with TaskServer("legacy") as server:
        server.announce_changes()
        portal.add_bundle("up", **server.bundle)
        client = TaskAgent(portal, "legacy")
        with client.agent.listening() as stream:
            task_id = client.agent.result("tools/call", JOB | {"task": {}})["task"]["taskId"]
            task = server.started()
            related = {RELATED: {"taskId": task.id}}
            server.announce("tasks/status", taskId="another", status="working")
            token = task.call.meta["progressToken"]
            server.announce("progress", progressToken=token, progress=5, _meta=related)
            assert next(stream)["params"] == {
                "progressToken": "mine",
                "progress": 5,
                "_meta": {RELATED: {"taskId": task_id}},
            }


@pytest.mark.once
def test_a_task_works_behind_execute_tool(portal, server, era):
    client = TaskAgent(portal, era, "/mcp")
    if era == "legacy":
        assert client.agent.tools()["execute_tool"]["execution"] == {"taskSupport": "optional"}
        assert client.said(client.start("execute_tool", name="up__plain")) == "at once"
        assert "Unknown tool" in client.said(client.start("execute_tool", name="nothing"))
    task_id = client.start("execute_tool", name="up__job", arguments={})
    server.started().ask()
    client.answer(task_id)
    assert client.said(task_id) == "green"


@pytest.mark.once
def test_a_client_with_no_tasks_waits_with_progress_and_is_asked(portal, server, era):
    agent = portal.agent(era=era, capabilities={"elicitation": {}})
    assert agent.say("up__either") == "at once"
    with agent.streaming("tools/call", JOB) as stream:
        first = next(stream)["params"]
        server.started().message = "Halfway"
        later = next(each["params"] for each in stream if each["params"]["message"] == "Halfway")
        assert (first["progressToken"], first["progress"] < later["progress"]) == ("mine", True)
        server.started().ask()
        asked = next(each for each in stream if "id" in each)
        if era == "legacy":
            assert asked["params"] == QUESTION["params"]
            agent.answer(asked, ACCEPTED)
            result = list(stream)[-1]["result"]
        else:
            [key] = asked["result"]["inputRequests"]
            retry = {"inputResponses": {key: ACCEPTED}}
            result = agent.result(
                "tools/call", JOB | retry | {"requestState": asked["result"]["requestState"]}
            )
    assert (text_of(result), "_meta" in result, len(server.tasks)) == ("green", False, 1)


@pytest.mark.once
def test_a_client_with_no_tasks_that_gives_up_cancels_the_task(portal, server):
    with portal.agent().streaming("tools/call", JOB) as stream:
        next(stream)
    eventually(lambda: server.started().status == "cancelled")


@pytest.mark.once
def test_a_task_outlasts_the_time_out_and_leaves_its_slot(portal, task_server, era):
    portal.add_bundle("up", timeoutSeconds=1, maxConcurrency=1, **task_server.bundle)
    client = TaskAgent(portal, era)
    task_id = client.start()
    assert client.agent.say("up__plain") == "at once"
    # The polls are at least 0.1 s apart.
    eventually(lambda: task_server.started().polls > 12)
    task_server.started().finish()
    assert client.said(task_id) == "done"


@pytest.mark.once
def test_tasks_are_offered_only_where_there_are_some(portal, server, upstream):
    portal.add_bundle("other", **upstream.bundle)

    def offer(path, era):
        agent = portal.agent(path, era)
        greeting = agent.result("server/discover") if era == "modern" else agent.greeting
        capabilities = greeting["capabilities"]
        is_declared = "tasks" in capabilities or EXTENSION in capabilities.get("extensions", {})
        return is_declared, {name: tool.get("execution") for name, tool in agent.tools().items()}

    optional = {"taskSupport": "optional"}
    plain = optional if server.is_modern else None
    assert offer("/mcp/bundles/up", "legacy") == (
        True,
        {"job": optional, "either": optional, "plain": plain},
    )
    assert offer("/mcp/bundles/up", "modern")[0] is True
    assert offer("/mcp/bundles/up", "2025-06-18")[0] is False
    for era in ("legacy", "modern"):
        assert offer("/mcp/bundles/other", era) == (False, {"echo": None})
    asked = portal.agent(era="legacy").result("tools/call", {"name": "other__echo", "task": {}})
    assert (text_of(asked), "task" in upstream.called()[0].params) == ("echo", False)


@pytest.mark.once
def test_a_server_that_forgets_its_task_fails_it(portal, server, client):
    task_id = client.start()
    server.tasks.clear()
    task = client.ended(task_id)
    assert (task["status"], "no longer knows the task" in task["statusMessage"]) == ("failed", True)
    assert not client.is_modern or task["error"]["code"] == -32603
    assert outcomes(portal) == ["failed"]


@pytest.mark.once
def test_a_short_outage_is_outlasted_and_a_long_one_is_not(portal, stateless_server):
    server = stateless_server
    portal.add_bundle("up", timeoutSeconds=0.5, **server.bundle)
    client = TaskAgent(portal, "modern")
    faults = [Reply(b"", 503), Reply(b"garbage")]
    server.handlers["tasks/get"] = lambda call: faults.pop() if faults else server.get(call)
    first = client.start()
    server.started().finish()
    assert (client.said(first), faults) == ("done", [])

    def refuse(call):
        raise Failure(-32603, "The store is down")

    server.handlers["tasks/get"] = refuse
    message = client.ended(client.start())["statusMessage"]
    assert "could no longer be followed" in message
    assert ("The store is down" in message, server.started(2).status) == (True, "cancelled")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"status": "resting"}, "no valid status"),
        ({"status": "completed"}, "has no result"),
        ({"status": "completed", "result": {"content": 3}}, "no list named 'content'"),
        ({"status": "input_required", "inputRequests": {"q": {}}}, "has no method"),
    ],
)
@pytest.mark.once
def test_a_malformed_task_fails_with_its_cause(portal, stateless_server, reply, cause):
    stateless_server.handlers["tasks/get"] = lambda call: {"taskId": "t", **reply}
    portal.add_bundle("up", **stateless_server.bundle)
    assert cause in portal.agent().error_text("up__job")


@pytest.mark.once
def test_a_task_that_was_not_allowed_is_not_passed_on(portal, upstream):
    upstream.on_call(lambda call: {"resultType": "task", "taskId": "theirs", "status": "working"})
    portal.add_bundle("up", **upstream.bundle)
    assert "did not allow one" in portal.agent().error_text("up__echo")


@pytest.mark.once
def test_a_question_before_the_task_is_asked_in_rounds(portal, stateless_server):
    def ask_first(call):
        if "inputResponses" in call.params:
            return stateless_server.call_tool(call)
        return {"resultType": "input_required", "inputRequests": {"q": QUESTION}}

    stateless_server.on_call(ask_first)
    portal.add_bundle("up", **stateless_server.bundle)
    agent = TaskAgent(portal, "modern").agent
    assert agent.result("tools/call", JOB)["inputRequests"] == {"q": QUESTION}
    created = agent.result("tools/call", JOB | {"inputResponses": {"q": ACCEPTED}})
    assert created["resultType"] == "task"


@pytest.mark.once
def test_bad_requests_get_the_specifications_errors(portal, stateless_server):
    portal.add_bundle("up", **stateless_server.bundle)
    modern, legacy = TaskAgent(portal, "modern"), TaskAgent(portal, "legacy")
    task_id = modern.start()
    named = {"taskId": task_id}
    undeclared = portal.agent()
    for method, params in [
        ("tasks/get", named),
        ("subscriptions/listen", {"notifications": {"taskIds": [task_id]}}),
    ]:
        error = undeclared.error(method, params)
        assert (error["code"], error["data"]) == (-32021, {"requiredCapabilities": DECLARED})
    for agent, method, params, code in [
        (modern.agent, "tasks/result", named, -32601),
        (modern.agent, "tasks/get", {}, -32602),
        (modern.agent, "tasks/update", named | {"inputResponses": []}, -32602),
        (legacy.agent, "tasks/update", named, -32601),
        (legacy.agent, "tasks/list", {}, -32601),
        (legacy.agent, "tasks/get", {"taskId": 7}, -32602),
        (legacy.agent, "tools/call", JOB | {"task": {"ttl": "soon"}}, -32602),
        (legacy.agent, "tools/call", JOB | {"task": True}, -32602),
    ]:
        assert agent.error(method, params)["code"] == code, (method, params)
    mismatch = modern.agent.post(modern.agent.message("tasks/get", named), {"Mcp-Name": "other"})
    assert (mismatch.status_code, mismatch.json()["error"]["code"]) == (400, -32020)
    ignored = named | {"inputResponses": {"never-asked": text("x")}}
    assert modern.agent.result("tasks/update", ignored) == {"resultType": "complete"}
