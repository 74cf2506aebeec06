"""Scripts that are wrong or greedy get a clear error, and do no harm."""

import asyncio
import os
import signal

import pytest

from gateway.scripts import sandbox
from gateway.scripts.sandbox import Sandbox, ScriptError
from tests.support.scripts import CODE_MODE, error_of, value_of

pytestmark = pytest.mark.once

WRITE = 'call("write", {"tenant": "a"})'
WRONG = {
    "x = 1\ndef f(:": "at line 2",
    "def f():\n    f()\nf()": "RecursionError",
    "'x' * 10**9": "over 128 MiB",
    "'x' * 20_001": "over 20,000 characters",
    "a = [1]\nfor n in range(60):\n    a = [a, a]\na": "Its result",
    "{'a': [{1, 2}]}": "result['a'][0] is of the type set",
    "b'x'": "of the type bytes",
    "float('nan')": "result is nan",
    "lambda: 1": "JSON cannot hold",
    "map(str, [1])": "<map object>. Convert it",
    "{'a': 1}.keys()": "JSON cannot hold",
    "range(3)": "JSON cannot hold",
    "class A:\n    pass\nA()": "is an object",
    "print('so far')\n1 / 0": "It had printed: so far",
    "await files__read(tenant='a')": "arguments in a dictionary",
    "await call('read', tenant='a')": "arguments in a dictionary",
    "await asyncio.gather(call('read'), return_exceptions=True)": "catches RuntimeError",
    "asyncio.Semaphore(2)": "by itself",
    "await call('search_tools', {'query': 'a'})": "Call it yourself",
    "len": "JSON cannot hold",
    "a = []\na.append(a)\na": "contains itself",
    "10**5000": "too large an integer",
    "{(1, 2): 3}": "is a tuple",
    "import requests": "modules are asyncio, json",
    "open('/etc/hostname').read()": "failed at line 1",
    "import os\nos.environ['PATH']": "failed at line 2",
    "await call('write', {'tenant': {1}})": "not JSON serializable",
    "await call('write', [1])": "arguments must be an object",
    "```\n1\n```\n```\n2\n```": "several blocks",
    "1 + " * 30_000: "limit of 100,000 characters",
    WRITE: "lacks `await`",
    f"{WRITE}\n'done'": "lacks `await`",
    f"{WRITE}['tenant']": "`await` is missing",
    f"await {WRITE}['tenant']": "`await` is missing",
    "async def main():\n    return 1\nmain()": "`await` is missing",
}


def test_a_wrong_script_gets_its_cause_and_calls_nothing(portal, files):
    agent = portal.agent(CODE_MODE)
    for code, cause in WRONG.items():
        said = error_of(agent, code)
        assert (cause in said, said.endswith("No call has run.")) == (True, True), (code[:50], said)
    assert "code must be" in agent.error_text("run_code", code=7)
    assert files.called() == []


def test_what_models_write_is_accepted(portal):
    agent = portal.agent(CODE_MODE)
    for code, value in {
        "```python\r\nx = 2\r\nx * 3\r\n```": 6,
        "    x = 1\n    x": 1,
        "if True:\n    return {1: (2, 3)}\n4": {"1": [2, 3]},
        "json = 5\njson": 5,
        "async def main():\n    return 'x' * 20_000\nawait main()": "x" * 20_000,
        f"import {sandbox.MODULES.replace(' and', ',')}\n1": 1,
    }.items():
        assert value_of(agent, code) == value
    assert agent.say("run_code", code="print('a', 1)") == "a 1\n"
    assert "[Cut" in agent.say("run_code", code="print('x' * 30_000)")
    assert "NameError" in error_of(agent, "x")


@pytest.fixture
async def pool():
    opened = Sandbox()
    yield opened
    await opened.close()


async def never_called(name, arguments):
    raise AssertionError(name)


async def test_an_endless_loop_is_stopped_even_if_it_catches(pool, monkeypatch):
    monkeypatch.setitem(sandbox._LIMITS, "max_feed_duration_secs", 0.2)
    code = "while True:\n    try:\n        pass\n    except BaseException:\n        pass"
    with pytest.raises(ScriptError, match="over 5 s of CPU"):
        await pool.run(code, "{}", never_called)


async def test_a_shutdown_stops_a_script_before_it_is_cancelled(pool, monkeypatch):
    monkeypatch.setattr(sandbox, "DRAIN_SECONDS", 0)
    released = asyncio.Event()

    async def hang(name, arguments):
        pool.drain()
        await released.wait()
        return "1"

    with pytest.raises(ScriptError, match="shutting down"):
        await pool.run("await call('x')", "{}", hang)
    released.set()


async def test_a_crashed_worker_is_replaced(pool, monkeypatch):
    workers = []
    monkeypatch.setattr(sandbox, "_lower_priority", workers.append)

    async def crash(name, arguments):
        os.kill(workers[-1], signal.SIGKILL)
        return "1"

    with pytest.raises(ScriptError, match="crashed"):
        await pool.run("await call('x')", "{}", crash)
    assert (await pool.run("1 + 1", "{}", never_called)).value == 2
    assert workers[0] != workers[1]


async def test_a_caller_with_many_scripts_leaves_room_for_others(pool):
    started = []

    async def hold(holder):
        async with pool.turn_of(holder):
            started.append(holder)
            await asyncio.Event().wait()

    holders = ["greedy"] * 100 + [f"other {number}" for number in range(100)]
    scripts = [asyncio.create_task(hold(holder)) for holder in holders]
    await asyncio.sleep(0)
    assert started.count("greedy") == sandbox.MAX_SCRIPTS_OF_A_HOLDER
    assert len(started) == sandbox.MAX_SCRIPTS
    for script in scripts:
        script.cancel()
    await asyncio.wait(scripts)
