"""A command's working folder, and its limit of processes."""

import json
import shutil

import pytest

from portal.config.stdio import read_stdio_policy
from registry.lib.environment import StartError
from registry.outbound.process import ChildProcess
from registry.protocol.failures import Unreachable
from registry.transfer import files
from tests.servers import rough_stdio

LOCAL = {"bundleId": "local", "command": ["true"], "enabled": False}


def options_of(bundle):
    return bundle["cwd"], bundle["maxProcesses"]


@pytest.mark.once
def test_a_command_runs_in_its_folder(portal, tmp_path):
    shutil.copy(rough_stdio.__file__, tmp_path / "server.py")
    command = [*rough_stdio.command()[:-1], "server.py"]
    portal.add_bundle("rough", command=command, cwd=str(tmp_path))
    assert portal.agent().say("rough__pids")
    job = portal.create_bundle("lost", command=command, cwd=str(tmp_path / "gone"))
    assert f"working folder (cwd) '{tmp_path}/gone' was not found" in job["problems"][0]["message"]
    job = portal.create_bundle("file", command=command, cwd=str(tmp_path / "server.py"))
    assert "server.py' is not a folder" in job["problems"][0]["message"]


@pytest.mark.once
def test_the_log_says_that_a_process_was_closed_to_make_room(portal):
    portal.add_bundle("narrow", command=rough_stdio.command(), maxProcesses=1)
    first, second = portal.agent(), portal.agent(key=portal.new_key("bundle:narrow"))
    pids = first.say("narrow__pids")
    assert "to make room" not in portal.api("GET", "/api/logs").text
    second.say("narrow__pids")
    log = portal.api("GET", "/api/logs").text
    assert "process was closed to make room for another, since maxProcesses is 1" in log
    assert first.say("narrow__pids") != pids


@pytest.mark.once
def test_the_options_are_kept_unless_they_are_sent(portal):
    assert options_of(portal.ok("POST", "bundles", LOCAL)) == (None, 32)
    read = portal.ok("PATCH", "bundles/local", {"cwd": "/srv", "maxProcesses": 4})
    assert options_of(read) == ("/srv", 4)
    assert portal.ok("PUT", "bundles/local", read) == read
    assert portal.ok("PUT", "bundles/local", LOCAL) == read
    assert portal.ok("POST", "import", {"bundles": [LOCAL]})["skipped"] == ["local"]
    [entry] = files.read(portal.output_of("export").encode())["bundles"]
    assert options_of(entry) == ("/srv", 4)

    reset = portal.ok("PATCH", "bundles/local", {"cwd": None, "maxProcesses": None})
    assert options_of(reset) == (None, 32)
    portal.ok("PUT", "bundles/local", read)
    by_url = portal.ok("PUT", "bundles/local", {"url": "http://127.0.0.1:9/", "enabled": False})
    assert options_of(by_url) == (None, 32)


@pytest.mark.once
def test_bad_options_are_refused_with_their_cause(portal):
    portal.ok("POST", "bundles", LOCAL | {"env": {"TOKEN": "a-stored-secret"}})
    by_url = {"command": None, "env": None, "url": "http://127.0.0.1:9/"}
    for members, field, cause in [
        ({"cwd": "tools"}, "cwd", "absolute path"),
        ({"cwd": "/a" * 600}, "cwd", "at most 1,024 characters"),
        ({"cwd": "/srv"}, "env", "Send this secret again"),
        ({"maxProcesses": 0}, "maxProcesses", "greater than or equal to 1"),
        (by_url | {"cwd": "/srv"}, "cwd", "does not apply"),
        (by_url | {"maxProcesses": 2}, "maxProcesses", "does not apply"),
    ]:
        assert cause in portal.api("PATCH", "bundles/local", members).json()["errors"][field][0]


@pytest.mark.once
def test_a_clients_file_brings_its_cwd(portal):
    folders = {"whole": "/srv/tools", "relative": "./tools", "unknown": "${workspaceFolder}/a"}
    servers = {
        name: {"command": "true", "cwd": folder, "disabled": True}
        for name, folder in folders.items()
    }
    answer = portal.ok("POST", "import", {"mcpServers": servers})
    stored = {bundle["bundleId"]: bundle["cwd"] for bundle in portal.ok("GET", "bundles")}
    assert stored == {"whole": "/srv/tools", "relative": None, "unknown": None}
    problems = {problem["name"]: problem["message"] for problem in answer["problems"]}
    assert "cwd is left out" in problems["relative"]
    assert "a placeholder in it has no value" in problems["unknown"]


@pytest.mark.once
def test_a_clients_file_may_have_plain_values_and_a_process_limit(portal):
    server = {"command": "true", "disabled": True, "env": {"AREA": "north-sea"}}
    servers = {
        "good": server | {"plainValues": ["AREA"], "maxProcesses": 4},
        "bad": server | {"maxProcesses": 0},
    }
    [problem] = portal.ok("POST", "import", {"mcpServers": servers})["problems"]
    assert (problem["name"], "maxProcesses" in problem["message"]) == ("bad", True)
    [stored] = portal.ok("GET", "bundles")
    assert (stored["env"], stored["maxProcesses"]) == ({"AREA": "north-sea"}, 4)


async def test_a_listed_command_runs_only_in_its_listed_folder(tmp_path):
    path = tmp_path / "commands.json"
    env = {"PORTAL_STDIO": "listed", "PORTAL_STDIO_COMMANDS": str(path)}
    path.write_text(json.dumps([["true"], {"command": ["true", "a"], "cwd": str(tmp_path)}]))
    policy = read_stdio_policy(env, is_local=False)

    async def run(command, cwd):
        process = ChildProcess(lambda output: None, lambda: None)
        process.cwd = cwd
        await process.start(command, {}, policy)
        await process.stop()

    await run(["true"], "")
    await run(["true", "a"], str(tmp_path))
    for command, cwd in [(["true"], str(tmp_path)), (["true", "a"], "/"), (["true", "a"], "")]:
        with pytest.raises(Unreachable, match="lacks this command with"):
            await run(command, cwd)

    path.write_text(json.dumps([{"command": ["true"], "cwd": "relative"}]))
    with pytest.raises(StartError, match="must hold a JSON list of commands"):
        read_stdio_policy(env, is_local=False)
