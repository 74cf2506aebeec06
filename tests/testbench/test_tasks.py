"""Suites, the test API, the Playground and a tab's connection all wait for a task's result."""

import json

import pytest

from tests.support.agents import text_of
from tests.support.commands import run_toolwharf


@pytest.fixture
def quick(portal, task_server):
    task_server.on_start = lambda task: task.finish("from the task")
    portal.add_bundle("up", **task_server.bundle)
    return task_server


def saying(name, said):
    return {
        "request": {"method": "tools/call", "params": {"name": name}},
        "assert": [{"path": "$.content[0].text", "equals": said}],
    }


def test_the_test_api_and_a_stored_suite_take_any_task(portal, quick):
    for name in ("job", "either"):
        answer = portal.ok("POST", "/api/test/call", {"serverId": "up", "name": name})
        assert text_of(answer["result"]) == "from the task"
    cases = {name: saying(name, "from the task") for name in ("job", "either")}
    suite = portal.ok("POST", "/api/suites", {"name": "s", "bundleId": "up", "cases": cases})
    assert portal.ok("POST", f"/api/suites/{suite['id']}/runs")["status"] == "passed"


@pytest.mark.once
def test_a_suite_file_takes_a_task_only_where_one_is_required(quick, tmp_path):
    cases = {"job": saying("job", "from the task"), "either": saying("either", "at once")}
    (tmp_path / "suite.json").write_text(json.dumps(cases))
    ran = run_toolwharf("suite", "run", tmp_path / "suite.json", quick.url)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.parametrize(("route", "name"), [("shop", "up__job"), ("outside", "job")])
@pytest.mark.once
def test_the_model_gets_the_tasks_result(portal, quick, models, route, name):
    for definition in quick.lists["tools"]:
        definition["annotations"] = {"readOnlyHint": True}
    portal.sync("up")
    portal.add_route("shop", "up")
    portal.add_route("outside", "up", endpointUrl=quick.url)
    models.register(portal)
    models.script([(name, {})], "Done.")
    portal.ok("POST", "/api/agent/chat", {"message": "Hi", "model": "a", "routeKey": route})
    assert models.tool_results() == ["from the task"]


def test_a_tabs_connection_follows_a_task_and_keeps_its_secrets(bench, task_server):
    def finish(task):
        task.message = "Signed in with hunter2hunter2"
        task.finish()

    task_server.on_start = finish
    secret = {"headers_name": "X-Key", "headers_value": "hunter2hunter2"}
    tab, _ = bench.connect(url=task_server.url, **secret)
    page = bench.send("job", {}, tab=tab)
    assert "It ran as a task: Signed in with [REDACTED]" in page
    assert "done" in page
