"""Starting each gateway that the benchmark measures. The others get environments of their own."""

import asyncio
import os
import secrets
import signal
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2

from scripts import services
from tests.benchmarks import mcp_load
from tests.support.environments import environment
from tests.support.processes import listening
from tests.support.waiting import eventually

HERE = Path(__file__).parent
FASTMCP = "fastmcp==4.2.10"
CONTEXTFORGE = "mcp-contextforge-gateway==1.1.0"


@dataclass
class Endpoint:
    url: str
    tool: str | None = "echo"
    key: str | None = None
    pid: int | None = None

    def load(self, seconds, era="modern", clients=16):
        options = Namespace(**vars(self), era=era, clients=clients, seconds=seconds)
        return asyncio.run(mcp_load.measure(options))

    def answers(self):
        async def call():
            await (client := mcp_load.Client(self.url, self.key, "legacy")).open()
            try:
                return (await mcp_load.attempt(client, self.tool))[0]
            finally:
                client.writer.close()

        with suppress(OSError, EOFError, ValueError):
            return asyncio.run(call())
        return False


@contextmanager
def upstream(*options):
    port = services.free_port()
    with listening(
        [sys.executable, HERE / "echo_upstream.py", "--port", str(port), *options], port
    ):
        yield f"http://127.0.0.1:{port}/mcp"


@contextmanager
def relay(python, script, upstream_url):
    port = services.free_port()
    env = os.environ | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    with listening([python, HERE / script, str(port), upstream_url], port, env) as process:
        yield Endpoint(f"http://127.0.0.1:{port}/mcp", pid=process.pid)


def bare_relay(upstream_url):
    return relay(sys.executable, "bare_relay.py", upstream_url)


def fastmcp(upstream_url):
    return relay(environment(FASTMCP) / "python", "fastmcp_proxy.py", upstream_url)


def seconds_to_answer(endpoint, start):
    """From the spawn, on a database that is already set up, to the first good call."""
    started = time.perf_counter()
    endpoint.pid = start().pid
    eventually(endpoint.answers, 180)
    return time.perf_counter() - started


class ContextForge:
    """With its authentication on and its rate limits off, on SQLite."""

    def __init__(self, folder):
        self.bin = environment(CONTEXTFORGE, services.programs(("python=3.12",)) / "python")
        self.folder, self.port, self.process = folder, services.free_port(), None
        self.origin = f"http://127.0.0.1:{self.port}"
        secret_names = ("JWT_SECRET_KEY", "AUTH_ENCRYPTION_SECRET")
        passwords = ("PLATFORM_ADMIN_PASSWORD", "BASIC_AUTH_PASSWORD", "DEFAULT_USER_PASSWORD")
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "DATABASE_URL": f"sqlite:///{folder}/contextforge.db",
            "RATE_LIMITING_ENABLED": "false",
            "TOOL_RATE_LIMIT": "100000000",
            "TOOL_CONCURRENT_LIMIT": "1000",
            "SSRF_ALLOW_LOCALHOST": "true",
            "LOG_LEVEL": "ERROR",
            **{name: f"{secrets.token_urlsafe(40)}aA1!" for name in (*secret_names, *passwords)},
        }

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.stop()

    def start(self):
        command = [
            self.bin / "uvicorn",
            "mcpgateway.main:app",
            "--port",
            str(self.port),
            "--no-access-log",
        ]
        with (self.folder / "contextforge.log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=self.env, cwd=self.folder, stdout=log, stderr=log
            )
        return self.process

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(20)
            self.process.kill()
            self.process.wait()

    def set_up(self, upstream_url):
        def is_up():
            assert self.process.poll() is None, (self.folder / "contextforge.log").read_text()
            with suppress(httpx2.TransportError):
                return http.get("/health").is_success

        self.start()
        command = [self.bin / "python", "-m", "mcpgateway.utils.create_jwt_token"]
        command += ["--username", "admin@example.com", "--admin", "--exp", "600"]
        key = subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True, check=True
        ).stdout.split()[-1]
        headers = {"Authorization": f"Bearer {key}"}
        with httpx2.Client(
            base_url=self.origin, headers=headers, timeout=60, trust_env=False
        ) as http:
            eventually(is_up, 180)
            bundle = {"name": "bench", "url": upstream_url, "transport": "STREAMABLEHTTP"}
            added = http.post("/gateways", json=bundle)
            assert added.is_success, added.text
        self.stop()
        return Endpoint(f"{self.origin}/mcp/", "bench-echo", key)
