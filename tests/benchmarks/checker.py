"""Times `toolwharf check` against each server's own start-up. See docs/testing.md.

python -m tests.benchmarks.checker
"""

import json
import subprocess
import sys
import tempfile
import time
from statistics import median

from registry import protocol
from tests.support.node import Node
from tests.support.portals import TOOLWHARF

ROUNDS = 7


def start_up(command):
    """From the spawn to the answer to initialize."""
    hello = protocol.request(
        1, "initialize", protocol.initialize_params(protocol.LATEST_LEGACY, {})
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    with subprocess.Popen(command, text=True, **pipes) as server:
        print(json.dumps(hello), file=server.stdin, flush=True)
        assert "result" in json.loads(server.stdout.readline())
        taken = time.perf_counter() - started
        server.kill()
    return taken


def whole_check(command):
    started = time.perf_counter()
    subprocess.run([TOOLWHARF, "check", "--", *command], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main():
    node, time_server = Node(), [sys.executable, "-m", "mcp_server_time"]
    with tempfile.TemporaryDirectory() as folder:
        servers = {
            "mcp-server-time": time_server,
            "the same, 3 s later": ["sh", "-c", 'sleep 3; exec "$@"', "sh", *time_server],
            "server-filesystem": node.command("mcp-server-filesystem", folder),
            "server-memory": node.command("mcp-server-memory"),
        }
        for name, command in servers.items():
            rounds = [(start_up(command), whole_check(command)) for _ in range(ROUNDS)]
            alone, checked = map(median, zip(*rounds, strict=True))
            print(f"{name:22} start-up {alone:.2f} s; check {checked:.2f} s", flush=True)


if __name__ == "__main__":
    main()
