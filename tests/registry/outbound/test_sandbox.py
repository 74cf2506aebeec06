"""Commands in a real bubblewrap sandbox."""

import asyncio
import json
import os
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from registry.outbound.process import ChildProcess
from registry.outbound.sandbox.settings import Sandbox, SandboxHost
from registry.outbound.stdio_policy import StdioPolicy
from registry.protocol.failures import Unreachable
from tests.servers import sdk_server
from tests.support.agents import text_of
from tests.support.node import PACKAGES
from tests.support.people import People
from tests.support.requirements import skip_or_fail
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

SERVERS = str(Path(sdk_server.__file__).parent)
FETCHING_SERVER = """
import urllib.request
from mcp.server.mcpserver import MCPServer

mcp = MCPServer("fetching")

@mcp.tool()
def fetch(url: str) -> int:
    return urllib.request.urlopen(url).status

mcp.run()
"""


@pytest.fixture(autouse=True)
def bubblewrap():
    if not shutil.which("bwrap"):
        skip_or_fail("bubblewrap is not installed.")


@pytest.fixture
def run(tmp_path):
    """Runs a shell's script in a sandbox, and returns all that it prints."""
    (tmp_path / "data").mkdir()
    for name in ("data/secret-key", "database-url", "report"):
        (tmp_path / name).write_text(f"text of {name}")
    private = (str(tmp_path / "data"), str(tmp_path / "database-url"))
    policy = StdioPolicy("admins", sandbox_host=SandboxHost(tmp_path / "data/sandboxes", private))

    async def run(script, *, home="a", env=None, cwd="", program="sh", **members):
        output = bytearray()
        ended = asyncio.Event()
        process = ChildProcess(output.extend, ended.set, output.extend)
        process.sandbox = Sandbox.of(json.loads(json.dumps(members, default=str)), home)
        process.cwd = str(cwd)
        await process.start([str(program), "-c", script], env or {}, policy)
        await ended.wait()
        await process.stop()
        return output.decode()

    return run


async def test_it_sees_only_the_listed_folders(run, tmp_path):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
    (tmp_path / "in/note").write_text("a note")
    (tmp_path / "in/escape").symlink_to(tmp_path / "report")
    (tmp_path / "link").symlink_to("in")
    script = f"cd {tmp_path}; cat link/note in/escape report {__file__}; touch in/a out/a /a"
    output = await run(script, read=[tmp_path / "link"], write=[tmp_path / "out"])
    assert output.startswith("a note")
    assert (output.count("No such file"), output.count("Read-only file system")) == (3, 2)
    assert [path.parent.name for path in tmp_path.glob("*/a")] == ["out"]


@pytest.mark.parametrize("mode", ["read", "write"])
async def test_the_portals_files_stay_hidden_in_a_listed_folder(run, tmp_path, mode):
    script = f"cd {tmp_path}; umount data; cat report database-url data/secret-key; touch data/new"
    for folders in ([tmp_path], ["/", tmp_path]):
        output = await run(script, **{mode: folders})
        assert (output.count("text of"), "text of report" in output) == (1, True)
    assert not (tmp_path / "data/new").exists()


async def test_it_sees_no_other_process_and_none_of_the_portals_environment(run, monkeypatch):
    monkeypatch.setenv("PORTAL_SECRET_KEY", "the-portals-key")
    script = "cat /proc/[0-9]*/cmdline; echo; echo ==; cat /proc/[0-9]*/environ"
    commands, environments = (await run(script, read=["/"], env={"A": "own-secret"})).split(
        "\n==\n"
    )
    assert ("bwrap" in commands, "pytest" in commands, "own-secret" in commands) == (
        True,
        False,
        False,
    )
    assert ("A=own-secret" in environments, "the-portals-key" in environments) == (True, False)


async def test_its_home_lasts_and_is_its_own(run, tmp_path):
    await run("echo kept > note")
    assert await run("cat ~/note") == "kept\n"
    assert await run("ls ~/..", home="b", read=[tmp_path]) == "b\n"


async def test_a_program_that_it_may_write_shows_it_nothing_more(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "report").chmod(0o755)
    (script := tmp_path / "out/start").write_text(f"#!{tmp_path}/report\n")
    script.chmod(0o755)
    assert "No such file" in await run("", program=script, write=[tmp_path / "out"])


async def test_where_it_cannot_start_nothing_runs(run, tmp_path, monkeypatch):
    script = f"touch {tmp_path}/ran"
    for members, cause in (
        ({"read": [tmp_path / "gone"]}, "gone' was not found"),
        ({"read": [tmp_path / "data"]}, "the portal's own data"),
        ({"cwd": tmp_path}, "is not in a folder that it may read or write"),
        ({"program": "no-such-program"}, "'no-such-program' was not found"),
    ):
        with pytest.raises(Unreachable, match=cause):
            await run(script, **members)
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.raises(Unreachable, match="bwrap was not found"):
        await run(script, program="/bin/sh", write=[tmp_path])
    assert not (tmp_path / "ran").exists()


def test_its_members_are_checked_and_a_put_keeps_it(portal):
    bundle = {"bundleId": "up", "command": "true", "enabled": False}
    for sandbox, cause in (
        ({"read": ["reports"]}, "absolute path"),
        ({"write": "/srv"}, "a list of paths"),
        ({"network": "yes"}, "true or false"),
        ({"net": True}, "no member 'net'"),
    ):
        assert cause in portal.api("POST", "bundles", bundle | {"sandbox": sandbox}).text
    portal.ok("POST", "bundles", bundle | {"sandbox": {}})
    assert portal.ok("PUT", "bundles/up", bundle)["sandbox"] == {
        "read": [],
        "write": [],
        "network": False,
    }
    assert "sandbox:" in portal.output_of("export")
    assert portal.ok("PATCH", "bundles/up", {"sandbox": None})["sandbox"] is None
    assert "Sandbox: none." in portal.ok("GET", "/api/audit")["results"][0]["detail"]


@pytest.mark.slow
def test_a_server_with_no_network_cannot_reach_the_tests_listener(portal, web):
    web.routes["/"] = {}
    portal.add_bundle("up", command=[sys.executable, "-c", FETCHING_SERVER], sandbox={})
    assert portal.agent().call("up__fetch", url=web.origin)["isError"]
    assert web.connections == set()
    portal.ok("PATCH", "bundles/up", {"sandbox": {"network": True}})
    assert portal.agent().say("up__fetch", url=web.origin) == "200"


@pytest.mark.slow
def test_server_filesystem_given_everything_cannot_read_the_secret_key(portal, node):
    key_file = Path(portal.env["PORTAL_DATA_DIR"]) / "secret-key"
    command = node.command("mcp-server-filesystem", "/")

    def read(path):
        return text_of(portal.agent().call("files__read_text_file", path=str(path)))

    portal.add_bundle("files", command=command)
    assert read(key_file) == key_file.read_text()
    for folders in ([str(node.modules)], ["/", str(key_file.parents[1]), str(node.modules)]):
        portal.ok("PATCH", "bundles/files", {"sandbox": {"read": folders}})
        assert "root:" in read("/etc/passwd")
        for path in (key_file, f"/proc/{portal.server.pid}/environ"):
            assert "ENOENT" in read(path) or "does not exist" in read(path)


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["npx", "uvx"])
def test_a_real_runner_downloads_with_the_network_and_keeps_it(portal, node, runner):
    [memory] = [name for name in PACKAGES if "server-memory" in name]
    command, tool, arguments = {
        "npx": ([node.bin / "npx", "-y", memory], "read_graph", {}),
        "uvx": (
            [
                Path(sys.executable).with_name("uvx"),
                f"mcp-server-time@{version('mcp-server-time')}",
            ],
            "get_current_time",
            {"timezone": "UTC"},
        ),
    }[runner]
    path = os.pathsep.join([str(node.bin), str(Path(sys.executable).parent), os.defpath])
    fields = {"command": list(map(str, command)), "env": {"PATH": path}, "timeoutSeconds": 200}
    assert "no network for a download" in str(portal.create_bundle(runner, sandbox={}, **fields))
    portal.ok("PATCH", f"bundles/{runner}", {"sandbox": {"network": True}})
    eventually(lambda: portal.ok("GET", f"bundles/{runner}")["toolCount"], 200)
    portal.ok("PATCH", f"bundles/{runner}", {"sandbox": {}})
    assert portal.agent().say(f"{runner}__{tool}", **arguments)


@pytest.mark.slow
def test_it_is_offered_wherever_a_command_is_entered(portal):
    command = f"{sys.executable} {sdk_server.__file__}"
    with People(portal) as people:
        bench = people.admin.bench
        for folders, expected in (("", "No such file"), (f" {SERVERS}\r\n", "wait_for")):
            controls = {"sandbox": "offline", "sandbox_read": folders}
            box = {"address": command, **controls}
            assert expected in people.admin.post("/admin/registry/bundle/find/", box).text
            tab = bench.new_tab()
            form = {"transport": "stdio", "command": command, **controls}
            bench.post("tabs/connect", form, tab=tab)
            eventually(lambda tab=tab: bench.states()[tab] != "connecting")
            assert expected in bench.get("tools", tab=tab).text
            if folders:
                bench.post("tabs/register", tab=tab)
            else:
                assert expected in bench.ended(bench.post("checks/start", tab=tab))
            bench.post("tabs/close", tab=tab)
    [bundle] = portal.ok("GET", "bundles")
    assert bundle["sandbox"] == {"read": [SERVERS], "write": [], "network": False}
    assert "No such file" in portal.run("check", "--sandbox", "--", *command.split()).stdout
    portal.output_of("check", "--sandbox-read", SERVERS, "--", *command.split())


def test_deleting_a_bundle_removes_its_home(portal):
    portal.create_bundle("short", command=["sh", "-c", "touch note"], sandbox={})
    [note] = Path(portal.env["PORTAL_DATA_DIR"]).glob("sandboxes/short-*/note")
    portal.ok("DELETE", "bundles/short")
    assert not note.parent.exists()
