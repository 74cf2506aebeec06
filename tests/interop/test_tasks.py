"""Real clients with tasks in either form, or with none, and real servers of either form."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.commands import run_toolwharf
from tests.support.environments import environment
from tests.support.processes import listening, reserved_port
from tests.support.requirements import skip_or_fail
from tests.support.tasks import TaskAgent

pytestmark = [pytest.mark.slow, pytest.mark.once]

HERE = Path(__file__).parent
QUIET = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
# server-everything's task takes 4 s.
TIMEOUT_SECONDS = 3
TOPIC = {"topic": "tides", "ambiguous": True}
CALLS = {
    "everything": ("simulate-research-query", TOPIC),
    "fastmcp": ("research", TOPIC | {"seconds": TIMEOUT_SECONDS + 1}),
}


@pytest.fixture(scope="module")
def fastmcp_python():
    try:
        return environment("fastmcp[tasks]==4.2.8") / "python"
    except subprocess.CalledProcessError as error:
        skip_or_fail(f"FastMCP cannot be installed: {error}")


@pytest.fixture(scope="module")
def fastmcp_url(fastmcp_python):
    port = reserved_port()
    command = [fastmcp_python, HERE / "fastmcp_server.py", str(port)]
    with listening(command, port, os.environ | QUIET):
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.fixture
def bundles(everything, fastmcp_url):
    return {
        "everything": everything["streamable-http"],
        "fastmcp": {"kind": "mcp", "url": fastmcp_url},
    }


def output_of(command):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | QUIET)
    assert result.returncode == 0, result.stderr[-3000:]
    return json.loads(result.stdout)


@pytest.mark.parametrize("server", CALLS)
def test_each_client_outlasts_the_time_out_on_each_server(
    portal, node, fastmcp_python, bundles, server
):
    portal.add_bundle("up", timeoutSeconds=TIMEOUT_SECONDS, **bundles[server])
    name, arguments = CALLS[server]
    typescript = [node.bin / "node", HERE / "task_client.cjs", node.modules]
    clients = {
        "legacy": [*typescript, "tasks"],
        "modern": [fastmcp_python, HERE / "fastmcp_client.py"],
        "none": [*typescript, "none"],
    }
    calls = {
        "/mcp?meta=false": (f"up__{name}", arguments),
        "/mcp": ("execute_tool", {"name": f"up__{name}", "arguments": arguments}),
    }
    for path, (tool, given) in calls.items():
        call = [portal.url + path, portal.admin_key, tool, json.dumps(given)]
        with ThreadPoolExecutor() as threads:
            outputs = threads.map(output_of, [command + call for command in clients.values()])
        for form, output in zip(clients, outputs, strict=True):
            assert "Research Report: tides (historical)" in output.pop("text"), (path, form)
            waited = {"wasTask": False, "hadProgress": True}
            assert output == (waited if form == "none" else {"wasTask": True}), (path, form)
    records = portal.listed_calls()
    assert [record["outcome"] for record in records] == ["ok"] * 6
    assert min(record["durationMs"] for record in records) > TIMEOUT_SECONDS * 1000


@pytest.mark.parametrize("transport", ["stdio", "sse"])
def test_tasks_on_one_stream_are_not_mixed_up(portal, everything, transport):
    portal.add_bundle("up", **everything[transport])
    client = TaskAgent(portal, "modern")
    tool = "up__simulate-research-query"
    ids = {topic: client.start(tool, topic=topic, ambiguous=True) for topic in ("ebb", "flow")}
    for topic, task_id in ids.items():
        answer = {"action": "accept", "content": {"interpretation": f"of {topic}"}}
        assert f'"{topic}"' in client.answer(task_id, answer)["message"]
    for topic, task_id in ids.items():
        assert f"{topic} (of {topic})" in client.said(task_id)


def test_a_server_of_both_eras_gets_tasks_only_for_the_tools_that_have_them(portal, bundles):
    portal.add_bundle("up", **bundles["fastmcp"])
    legacy = TaskAgent(portal, "legacy")
    offered = {name for name, tool in legacy.agent.tools().items() if "execution" in tool}
    assert offered == {"up__research", "up__either"}
    assert legacy.said(legacy.start("up__either")) == "as a task"
    for era in ("legacy", "modern"):
        assert portal.agent(era=era).say("up__either") == "at once"
        assert "(plain)" in portal.agent(era=era).say("up__research", topic="tides")


@pytest.mark.parametrize("server", CALLS)
def test_the_checker_and_a_suite_wait_for_a_real_servers_task(bundles, server, tmp_path):
    url = bundles[server]["url"]
    name, _ = CALLS[server]
    checked = run_toolwharf(
        "check", url, "--call", name, "--args", json.dumps(TOPIC | {"ambiguous": False})
    )
    assert f"{name} gave 1 block, as a task" in checked.stdout, checked.stdout + checked.stderr
    assert "Tasks" in checked.stdout
    assert " task-" not in checked.stdout, checked.stdout

    request = {"method": "tools/call", "params": {"name": name, "arguments": {"topic": "tides"}}}
    expected = [{"path": "$.content[0].text", "contains": "Research Report: tides"}]
    (tmp_path / "suite.json").write_text(
        json.dumps({"c": {"request": request, "assert": expected}})
    )
    ran = run_toolwharf("suite", "run", tmp_path / "suite.json", url)
    assert ran.returncode == 0, ran.stdout + ran.stderr
