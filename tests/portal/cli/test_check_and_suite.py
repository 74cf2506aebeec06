"""`check` and `suite run`, as CI runs them: with no portal and no data folder."""

import json
import os
import re
import shlex
import signal
import subprocess
from xml.etree import ElementTree

import pytest

from tests.servers import faulty
from tests.servers.scripted import text, tool
from tests.support.commands import TOOLWHARF
from tests.support.processes import is_alive
from tests.support.waiting import WAIT_SECONDS, eventually

SECRET = 's3cr3t-"välue"'


def call(name, arguments=None, **expected):
    params = {"name": name, "arguments": arguments or {}}
    return {"request": {"method": "tools/call", "params": params}, **expected}


def test_it_prints_a_line_for_each_step_and_a_total(toolwharf, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps({"adds": call("add", expected_fields=["sum"])}))
    server = faulty.command("legacy-only", "no-description")
    ran = toolwharf("check", "--call", "add", "--fixtures", "s.json", "--debug", "--", *server)
    assert ran.returncode == 0, ran.stdout
    lines = ran.stdout.splitlines()
    assert lines[0] == "PASS  Handshake: faulty 1.2, over stdio"
    count = sum(line.startswith(("PASS", "WARN")) for line in lines)
    assert [sum(line.startswith(each) for line in lines) for each in ("WARN", "SKIP")] == [1, 1]
    total = f"Total: {count}/{count} tests passed, 1 warning, 1 skipped"
    assert lines[-2:] == ["PASS  adds", total]
    assert '-> {"jsonrpc":"2.0","id":1,"method":"initialize"' in ran.stderr
    assert toolwharf("check", "--strict", shlex.join(server)).returncode == 1
    assert (
        toolwharf("check", "--strict", "--ignore", "tool-description", "--", *server).returncode
        == 0
    )


def test_json_and_junit_say_the_same_and_hold_no_control_character(toolwharf, tmp_path):
    ran = toolwharf("check", "--json", "--junit", "out/r.xml", "--", *faulty.command("banner"))
    report = json.loads(ran.stdout)
    assert (ran.returncode, list(report), report["failed"]) == (
        1,
        ["passed", "failed", "results"],
        2,
    )
    assert {tuple(result) for result in report["results"]} == {("name", "status", "detail")}
    suite = ElementTree.parse(tmp_path / "out/r.xml").find("testsuite")
    assert [case.get("name") for case in suite] == [result["name"] for result in report["results"]]
    assert (suite.get("failures"), len(suite.findall("*/failure"))) == ("2", 2)


def test_a_process_that_exits_is_reported_with_its_code_and_stderr(toolwharf, tmp_path):
    content = f"# Mine\r\nexport TOKEN='{SECRET}'\r\nOTHER=\"a b\" # too\r\n"
    (tmp_path / ".env").write_text(content, encoding="utf-16")
    ran = toolwharf("check", "--env-file", ".env", "--", *faulty.command("exits"))
    assert ran.returncode == 1
    assert re.search(r"process-exit.*code 3.*\n +no token in \[REDACTED\]", ran.stdout)


@pytest.mark.slow
def test_a_server_that_hangs_leaves_no_process_even_if_the_check_is_stopped(toolwharf, tmp_path):
    folder = tmp_path / "pids"
    folder.mkdir()
    options = ("--env", f"PID_FOLDER={folder}", "--", *faulty.command("hangs"))
    ran = toolwharf("check", "--timeout", "1", *options)
    assert (ran.returncode, "within 1 s" in ran.stdout, "buffered" in ran.stdout) == (1, True, True)
    seen = len(list(folder.iterdir()))
    with subprocess.Popen([TOOLWHARF, "check", *options]) as checker:
        eventually(lambda: len(list(folder.iterdir())) == seen + 2)
        checker.send_signal(signal.SIGTERM)
        assert checker.wait(WAIT_SECONDS) != 0
    assert not [path for path in folder.iterdir() if is_alive(int(path.name))]


@pytest.mark.slow
def test_an_image_is_run_by_docker_and_removed_if_it_does_not_end(toolwharf, tmp_path):
    docker = tmp_path / "docker"
    docker.write_text(
        f'#!/bin/sh\necho "$@" >> {tmp_path}/ran\n[ "$1" = run ] || exit\n'
        f"exec {shlex.join(faulty.command())} $FAULT\n"
    )
    docker.chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    ran = toolwharf("check", "--image", "shop:1", "--env", f"TOKEN={SECRET}", PATH=path)
    assert ran.returncode == 0, ran.stdout
    for line in (tmp_path / "ran").read_text().splitlines():
        assert re.fullmatch(r"run -i --rm --name=\S+ -e TOKEN shop:1|rm -f \S+", line)
    (tmp_path / "ran").unlink()
    assert (
        toolwharf(
            "check", "--image", "shop:1", "--timeout", "1", PATH=path, FAULT="hangs"
        ).returncode
        == 1
    )
    log = (tmp_path / "ran").read_text()
    assert set(re.findall(r"rm -f (\S+)", log)) == set(re.findall(r"--name=(\S+)", log)) != set()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("check", "Give a target"),
        ("check localhost:1/mcp", "http://"),
        ("check --call a --args [] true", "JSON object"),
        ("check --ignore timeout true", "not a rule that can be ignored"),
        ("check --env-file bad true", "bad, line 3"),
        ("suite run bad true", "bad: "),
        ("suite run absent true", "absent: No such file"),
        ("suite start 1 --portal http://127.0.0.1:1", "PORTAL_KEY"),
    ],
)
def test_wrong_usage_is_2(toolwharf, tmp_path, arguments, complaint):
    (tmp_path / "bad").write_text("A=1\n\nB='open\n")
    ran = toolwharf(*arguments.split())
    assert (ran.returncode, ran.stdout, complaint in ran.stderr) == (2, "", True), ran.stderr


def test_a_suite_runs_in_order_with_its_variables_in_either_era(
    toolwharf, tmp_path, one_era_upstream
):
    server = one_era_upstream
    schema = {"type": "object", "properties": {"size": {"type": "integer"}}}
    server.offer("first", tool("last", inputSchema=schema))
    server.page_size = 1
    server.on_call(lambda call: text(json.dumps({"id": 7, **call.arguments})))
    typed = {"id": "{{id}}", "size": "{{size}}", "token": "{{env.TOKEN}}"}
    cases = {
        "lists": {"request": {"method": "tools/list"}, "expected_tools": ["last"], "min_tools": 2},
        "creates": call("first", save={"id": "$.json.id"}),
        "differs": call("last", typed, **{"assert": [{"path": "$.json.token", "equals": "é"}]}),
        "misspelt": call("last", {"a": "{{sise}}"}),
    }
    (tmp_path / "s.json").write_text(json.dumps(cases, indent=1), encoding="utf-16", newline="\r\n")
    options = ("--var", "size=5", "--header", "X-Key: mine")
    ran = toolwharf("suite", "run", "s.json", server.url, *options, TOKEN=SECRET)
    assert ran.stdout.splitlines()[:3] == [
        "PASS  lists",
        "PASS  creates",
        'FAIL  differs: $.json.token: expected "é", got "[REDACTED]"',
    ]
    assert re.search(r"Did you mean \{\{size\}\}\?\nTotal: 2/4 tests passed\n$", ran.stdout)
    assert (ran.returncode, server.sessions) == (1, {})
    assert server.called()[1].arguments == {"id": 7, "size": 5, "token": SECRET}
    assert {request.headers["X-Key"] for request in server.requests} == {"mine"}


def test_a_suite_may_shake_hands_itself_and_a_crash_fails_the_rest(toolwharf, tmp_path):
    hello = {"method": "initialize", "params": {"protocolVersion": "2024-11-05"}}
    cases = {
        "hello": {"request": hello, "expected_fields": ["serverInfo"]},
        "ready": {"request": {"method": "notifications/initialized"}},
        "crashes": call("add", expect_error=True),
        "after": {"request": {"method": "ping"}},
    }
    (tmp_path / "s.json").write_text(json.dumps(cases))
    ran = toolwharf(
        "suite", "run", "s.json", "--json", "--debug", "--", *faulty.command("crash-on-call")
    )
    results = json.loads(ran.stdout)["results"]
    assert [result["status"] for result in results] == ["pass", "pass", "fail", "fail"]
    assert "the adder overflowed" in results[2]["detail"]
    assert (ran.returncode, ran.stderr.count("notifications/initialized")) == (1, 1)


@pytest.mark.slow
def test_a_baseline_fails_a_check_on_a_breaking_change_alone(toolwharf, tmp_path):
    def check(*options, fault="legacy-only"):
        server = faulty.command("legacy-only", fault)
        ran = toolwharf("check", "--baseline", "known.json", *options, "--", *server)
        return ran.returncode, ran.stdout + ran.stderr

    assert "commit it" in check()[1]
    status, said = check(fault="no-description")
    assert (status, "Changes: 1, breaking: 0" in said) == (0, True)
    status, said = check(fault="dotted-name")
    assert (status, "add removed [breaking]" in said) == (1, True)
    check("--update-baseline", fault="dotted-name")
    assert "Nothing has changed" in check(fault="dotted-name")[1]
    (tmp_path / "known.json").write_text("{")
    status, said = check()
    assert (status, "line 1, column 2" in said) == (2, True)
