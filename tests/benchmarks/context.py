"""Measures what code mode saves an agent, and what a script costs. See docs/context.md.

python -m tests.benchmarks.context
"""

import asyncio
import json
import re
import sys
import tempfile
import textwrap
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

from tests import plugin
from tests.benchmarks.context_jobs import JOBS, make_repository, write_files
from tests.benchmarks.search import wait_for_embeddings
from tests.support.agents import text_of
from tests.support.environments import environment
from tests.support.node import Node
from tests.support.portals import RunningPortal, storage
from tests.support.processes import listening, reserved_port

GIT = "mcp-server-git==2026.10.19"
TIME = "mcp-server-time==2026.10.19"
MODES = ("full", "meta", "code")
TIMED_CALLS = 1000
UPSTREAM_MS = 5


class CountingAgent:
    """Counts the characters of each request's params and of its result, as compact JSON."""

    def __init__(self, portal, mode):
        self.agent, self.mode = portal.agent(f"/mcp/all?mode={mode}"), mode
        self.characters = self.round_trips = 0
        self.ask("tools/list", {})

    def ask(self, method, params):
        result = self.agent.result(method, params)
        assert not result.get("isError"), result
        compact = (
            json.dumps(each, ensure_ascii=False, separators=",:") for each in (params, result)
        )
        self.characters += sum(map(len, compact))
        self.round_trips += 1
        return result

    def use(self, tool, /, **arguments):
        return self.ask("tools/call", {"name": tool, "arguments": arguments})

    async def call(self, name, arguments):
        """As a script's call(), but through the agent's own context."""
        if self.mode == "meta":
            result = self.use("execute_tool", name=name, arguments=arguments)
        else:
            result = self.use(name, **arguments)
        with suppress(ValueError):
            return result.get("structuredContent") or json.loads(text_of(result))
        return text_of(result)

    def do(self, job, root):
        look, script = (code.replace("ROOT", str(root)).strip() for code in (job.look, job.script))
        if self.mode != "full":
            replies = [self.use("search_tools", query=query) for query in job.queries]
            found = {
                each["name"] for reply in replies for each in reply["structuredContent"]["tools"]
            }
            assert found.issuperset(re.findall(r'call\("(\w+)"', script)), (job.name, found)
        if self.mode == "code":
            self.use("run_code", code=look)
            return self.use("run_code", code=script)["structuredContent"]["result"]
        # The job's own script makes the same calls here, where a model would make them one by one.
        *steps, answer = script.split("\n")
        names = {"call": self.call, "json": json, "re": re}
        body = textwrap.indent("\n".join([*steps, f"return {answer}"]), "    ")
        exec(f"async def job():\n{body}", names)
        return asyncio.run(names["job"]())


def add_real_servers(portal, root):
    node = Node()
    commands = {
        "files": node.command("mcp-server-filesystem", root),
        "everything": node.command("mcp-server-everything", "stdio"),
        "git": [str(environment(GIT) / "mcp-server-git")],
        "time": [str(environment(TIME) / "mcp-server-time")],
    }
    for name, command in commands.items():
        portal.add_bundle(name, command=command)
    memory = {"MEMORY_FILE_PATH": str(root / "memory.jsonl")}
    portal.add_bundle("memory", command=node.command("mcp-server-memory"), env=memory)
    portal.add_route("all", *commands, "memory", learning=False)
    wait_for_embeddings(portal)


def jobs(portal, root):
    print(f"{len(portal.agent('/mcp/all').tools())} tools. Characters (round trips) in {MODES}:")
    totals = dict.fromkeys(MODES, (0, 0))
    for job in JOBS:
        answers, figures = [], []
        for mode in MODES:
            write_files(root)
            (root / "memory.jsonl").unlink(missing_ok=True)
            agent = CountingAgent(portal, mode)
            answers.append(agent.do(job, root))
            figures.append(f"{agent.characters:9,} ({agent.round_trips:2})")
            characters, round_trips = totals[mode]
            totals[mode] = characters + agent.characters, round_trips + agent.round_trips
        assert answers[0]
        assert answers == [answers[0]] * len(MODES), answers
        print(f"{job.name:46}", *figures)
    print(f"{'All five':46}", *(f"{size:9,} ({trips:2})" for size, trips in totals.values()))
    print(f"Code mode has {totals['code'][0] / totals['full'][0]:.3f} of full mode's characters,")
    print(f"and {totals['code'][1] / totals['meta'][1]:.2f} of meta mode's round trips.")


def speed(portal):
    """The two take turns, so that they meet the same noise."""
    port = reserved_port()
    upstream = Path(__file__).with_name("echo_upstream.py")
    command = [sys.executable, upstream, "--port", str(port), "--delay-ms", str(UPSTREAM_MS)]
    with listening(command, port):
        portal.add_bundle("echo", kind="mcp", url=f"http://127.0.0.1:{port}/mcp")
        agent = portal.agent("/mcp/bundles/echo?mode=code")
        calls = {
            "echo": {"message": "hi"},
            "run_code": {"code": "await call('echo', {'message': 'hi'})"},
        }
        times = {name: [] for name in calls}
        for _ in range(TIMED_CALLS):
            for name, arguments in calls.items():
                started = time.perf_counter()
                assert agent.say(name, **arguments) == "hi"
                times[name].append(1000 * (time.perf_counter() - started))
    plain, script = map(median, times.values())
    print(f"A plain call {plain:.1f} ms, a script {script:.1f} ms: {script / plain:.2f} times.")


def main():
    with ExitStack() as stack:
        plugin.isolate(stack)
        folder, root = (Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2))
        env = stack.enter_context(storage(folder))
        portal = stack.enter_context(RunningPortal(folder, env)).start()
        make_repository(root / "shop")
        add_real_servers(portal, root)
        jobs(portal, root)
        speed(portal)


if __name__ == "__main__":
    main()
