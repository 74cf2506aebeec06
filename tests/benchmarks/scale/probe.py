"""Small calls, one after another, from a process that nothing else in the benchmark holds up.

python -m tests.benchmarks.scale.probe URL TOOL
"""

import asyncio
import json
import select
import subprocess
import sys
import time
from contextlib import contextmanager

from tests.benchmarks import mcp_load

# So that the probe itself is a light load. It can overlook this much of a stall.
PAUSE_SECONDS = 0.002
WARM_UP_CALLS = 20


@contextmanager
def probing(url, key, tool):
    """Yield a list, which has the milliseconds that each call took once the block has ended.

    A call that the load tool gives up on ends the probing, and counts with the time that it took.
    """
    waits = []
    command = [sys.executable, "-m", __name__, url, tool]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            print(key, file=process.stdin, flush=True)
            assert process.stdout.readline(), "The probe's first calls failed."
            yield waits
            output, _ = process.communicate()
            assert process.returncode == 0, "A call of the probe failed."
            waits += json.loads(output)
        finally:
            process.kill()


async def _call(client, tool):
    is_good, reply = await mcp_load.attempt(client, tool)
    assert is_good, reply[:500]


def _is_input_closed():
    return bool(select.select([sys.stdin], [], [], 0)[0])


async def _probe(url, key, tool):
    client = mcp_load.Client(url, key, "modern")
    await client.open()
    for _ in range(WARM_UP_CALLS):
        await _call(client, tool)
    print("ready", flush=True)
    waits = []
    while not _is_input_closed():
        started = time.perf_counter()
        try:
            await _call(client, tool)
        except TimeoutError:
            break
        finally:
            waits.append(1000 * (time.perf_counter() - started))
        await asyncio.sleep(PAUSE_SECONDS)
    print(json.dumps(waits))


if __name__ == "__main__":
    asyncio.run(_probe(sys.argv[1], input(), sys.argv[2]))
