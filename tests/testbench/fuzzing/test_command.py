"""`toolwharf fuzz`, on servers with planted faults and on real ones."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from datetime import date
from uuid import UUID

import pytest

from registry.lib import yamltext
from testbench.fuzzing.formats import FORMATS
from tests.servers import planted
from tests.servers.scripted import text, tool
from tests.servers.web import DROP, Reply
from tests.support.commands import TOOLWHARF, forked
from tests.support.processes import is_alive
from tests.support.waiting import WAIT_SECONDS, eventually

# By the tool, its fault and the smallest input that causes it.
PLANTED = {
    "exits_above_a_limit": ("crash", {"page": 1001}),
    "exits_on_nul": ("crash", {"name": "", "note": "\0"}),
    "hangs_below_zero": ("hang", {"step": -1}),
    "divides_by_zero": ("internal-error", {"a": 1, "b": 0}),
    "fails_on_repeats": ("internal-error", {"ids": [0, 0]}),
    "leaks_on_accents": ("stack-trace", {"text": "é"}),
    "leaks_on_null": ("stack-trace", {"filter": {"size": None}}),
    "breaks_its_schema": ("output-schema", {"unit": "mi"}),
    "forgets_its_structure": ("output-schema", {"query": ""}),
    "fails_at_its_maximum": ("internal-error", {"title": "a" * 256}),
}
SDK_SERVER = """
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
server = MCPServer("sums")

@server.tool(annotations={"readOnlyHint": True})
def divide(a: int, b: int) -> str:
    return str(a // b)

@server.tool(annotations={"readOnlyHint": True})
def refuse(a: int) -> str:
    raise ToolError("Not today.")

server.run()
"""
READ_ONLY = {"readOnlyHint": True}
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def results_of(ran):
    return {result["name"]: result for result in json.loads(ran.stdout)["results"]}


def statuses_of(ran):
    return {name: result["status"] for name, result in results_of(ran).items()}


def findings_in(result):
    found = re.findall(r"^\[([\w-]+)\] With the arguments (.*)$", result["detail"], re.MULTILINE)
    return [(kind, json.loads(arguments)) for kind, arguments in found]


def pids_in(path):
    return list(map(int, path.read_text().split())) if path.exists() else []


@pytest.mark.slow
def test_it_finds_and_shrinks_ten_planted_faults(toolwharf, tmp_path):
    options = ("--json", "--seed", "1", "--timeout", "1", "--save", "found.yaml")
    ran = toolwharf("fuzz", *options, "--env", "PIDS=pids", "--", *planted.command())
    results = results_of(ran)

    assert ran.returncode == 1
    assert {name: findings_in(results[name]) for name in PLANTED} == {
        name: [finding] for name, finding in PLANTED.items()
    }
    assert {name: status for name, status in statuses_of(ran).items() if name not in PLANTED} == {
        "refuses_in_order": "pass",
        "takes_a_tree": "skip",
        "writes": "skip",
        "fetches": "skip",
    }
    assert "recursive" in results["takes_a_tree"]["detail"]
    assert len(pids_in(tmp_path / "pids")) > 3
    assert not any(map(is_alive, pids_in(tmp_path / "pids")))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["found.yaml", "pids"]

    again = toolwharf("suite", "run", "found.yaml", "--timeout", "1", "--", *planted.command())
    assert again.stdout.endswith("Total: 0/10 tests passed\n")
    assert "Not run" not in again.stdout


def test_a_saved_finding_passes_once_the_tool_refuses_in_order(toolwharf, upstream, tmp_path):
    (tmp_path / "s.yaml").write_text("# Mine\nlists:\n  request: {method: tools/list}\n")
    upstream.offer(tool("count", inputSchema=COUNT, annotations=READ_ONLY))
    upstream.on_call(lambda call: Reply(status=500) if call.arguments.get("n") == 0 else text("1"))
    for _ in range(2):
        assert toolwharf("fuzz", upstream.url, "--seed", "1", "--save", "s.yaml").returncode == 1

    saved = (tmp_path / "s.yaml").read_text()
    assert (saved[:6], list(yamltext.load(saved))) == ("# Mine", ["lists", "count_internal_error"])
    assert toolwharf("suite", "run", "s.yaml", upstream.url).returncode == 1
    upstream.on_call(lambda call: text("Give more than 0.") | {"isError": True})
    assert toolwharf("suite", "run", "s.yaml", upstream.url).returncode == 0
    upstream.offer("renamed")
    assert "no such tool" in toolwharf("suite", "run", "s.yaml", upstream.url).stdout


def test_a_seed_repeats_a_bounded_run(toolwharf, one_era_upstream):
    upstream = one_era_upstream
    upstream.offer(tool("count", inputSchema=COUNT, annotations=READ_ONLY))

    def sent(seed):
        upstream.calls.clear()
        assert toolwharf("fuzz", upstream.url, "--examples", "8", "--seed", seed).returncode == 0
        return [call.arguments for call in upstream.called()]

    first = sent("1")
    assert first == sent("1") != sent("2")
    assert 16 < len(first) <= 24
    assert all(each in first for each in ({}, {"n": 0}, {"n": "text"}))


def test_only_named_tools_that_write_are_called(toolwharf):
    server = planted.command("writes", "fetches", "takes_a_tree")
    named = toolwharf("fuzz", "--json", "--tool", "wri*", "--examples", "1", "--", *server)
    assert statuses_of(named) == {"writes": "fail"}
    ignoring = ("--tool", "writes", "--examples", "1", "--ignore", "crash")
    assert toolwharf("fuzz", *ignoring, "--", *server).returncode == 0
    assert toolwharf("fuzz", "--", *server).stdout.endswith("0/0 tests passed, 3 skipped\n")
    assert toolwharf("fuzz", "--strict", "--", *server).returncode == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--tool", "nothing"], "No tool is named nothing. There are: writes."),
        (["--ignore", "crashes"], "crashes is not a kind of fault"),
        (["--save", "no/s.yaml"], "There is no folder no"),
        (["--save", __file__], "test_command.py: It is not valid YAML"),
    ],
)
def test_wrong_usage_names_its_cause(toolwharf, options, cause):
    ran = toolwharf("fuzz", *options, "--", *planted.command("writes"))
    assert (ran.returncode, cause in ran.stderr) == (2, True), ran.stderr


def test_a_server_that_stays_away_keeps_its_finding(toolwharf, upstream):
    def die(call):
        upstream.routes["/mcp"] = lambda request: DROP
        return DROP

    upstream.offer(*(tool(name, inputSchema=COUNT, annotations=READ_ONLY) for name in "ab"))
    upstream.on_call(die)
    results = results_of(toolwharf("fuzz", "--json", upstream.url))
    assert [kind for kind, _ in findings_in(results["a"])] == ["crash"]
    assert findings_in(results["b"]) == []
    assert "cannot be called any more" in results["b"]["detail"]


@pytest.mark.slow
def test_a_terminal_shows_progress_and_a_signal_leaves_no_process(tmp_path):
    terminal, other_end = pty.openpty()
    command = [TOOLWHARF, "fuzz", "--", *planted.command("hangs_below_zero")]
    env = os.environ | {"PIDS": str(tmp_path / "pids")}
    with subprocess.Popen(command, stderr=other_end, env=env) as process:
        os.close(other_end)
        shown = b""
        while b"hangs_below_zero: input " not in shown:
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGTERM)
        assert process.wait(WAIT_SECONDS) == 128 + signal.SIGTERM
    os.close(terminal)
    (pid,) = pids_in(tmp_path / "pids")
    eventually(lambda: not is_alive(pid))


@pytest.mark.slow
def test_the_sdks_uncaught_exception_is_a_fault_and_its_tool_error_is_none(toolwharf):
    options = ("--json", "--seed", "1", "--examples", "15")
    ran = toolwharf("fuzz", *options, "--", sys.executable, "-c", SDK_SERVER)
    assert statuses_of(ran) == {"divide": "fail", "refuse": "pass"}
    assert findings_in(results_of(ran)["divide"]) == [("internal-error", {"a": 0, "b": 0})]


@pytest.mark.slow
def test_it_finds_nothing_in_real_servers(toolwharf, node, tmp_path):
    time = toolwharf("fuzz", "--json", "--seed", "1", "--", *forked("mcp_server_time"))
    assert statuses_of(time) == {"get_current_time": "pass", "convert_time": "pass"}

    options = ("--json", "--seed", "1", "--env", f"MEMORY_FILE_PATH={tmp_path}/memory")
    memory = toolwharf("fuzz", *options, "--tool", "*", "--", *node.command("mcp-server-memory"))
    assert list(statuses_of(memory).values()) == ["pass"] * 9, memory.stdout


def test_formats_are_generated_have_edges_and_survive_shrinking(toolwharf, upstream):
    formats = {name: {"type": "string", "format": name} for name in FORMATS}
    schemas = [
        {"type": "object", "properties": properties, "required": list(properties)}
        for properties in (formats, {name: formats[name] for name in ("uuid", "date")})
    ]

    def answer(call):
        try:
            UUID(call.arguments["uuid"])
            day = date.fromisoformat(call.arguments["date"])
        except (ValueError, KeyError, TypeError, AttributeError):
            return text("Wrong.") | {"isError": True}
        return Reply(status=500) if day == date.max and call.params["name"] == "b" else text("")

    upstream.offer(
        *(tool(n, inputSchema=s, annotations=READ_ONLY) for n, s in zip("ab", schemas, strict=True))
    )
    upstream.on_call(answer)
    results = results_of(
        toolwharf("fuzz", "--json", "--seed", "1", "--examples", "10", upstream.url)
    )

    assert results["a"]["detail"].startswith("10 valid")
    sent = [call.arguments for call in upstream.called() if call.params["name"] == "a"]
    assert all(".invalid" in each["uri"] for each in sent if "://" in str(each.get("uri")))
    ((_, smallest),) = findings_in(results["b"])
    assert (smallest["date"], bool(UUID(smallest["uuid"]))) == ("9999-12-31", True)
