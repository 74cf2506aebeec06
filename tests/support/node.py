"""Real MCP programs from npm, on Node from conda-forge."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from scripts import services
from tests.support.processes import listening, reserved_port
from tests.support.requirements import skip_or_fail

PACKAGES = (
    "@modelcontextprotocol/conformance@0.2.0-alpha.12",
    "@modelcontextprotocol/inspector@2.12.0",
    "@modelcontextprotocol/sdk@1.32.3",
    "@modelcontextprotocol/server-basic-vanillajs@2.0.3",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
    "mcp-remote@0.18.3",
    "oidc-provider@9.16.1",
)


class Node:
    def __init__(self):
        self.bin = services.programs(services.NODE)
        self.env = os.environ | {"PATH": f"{self.bin}{os.pathsep}{os.environ['PATH']}"}
        self.modules = services.installed("npm", PACKAGES, self.install) / "node_modules"

    def install(self, folder):
        command = [self.bin / "npm", "install", "--prefix", folder, "--no-audit", *PACKAGES]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True)
        if result.returncode:
            raise services.Unavailable(f"npm install failed: {result.stderr[-1000:]}")

    def command(self, name, *arguments):
        return [str(self.bin / "node"), str(self.modules / ".bin" / name), *map(str, arguments)]


@pytest.fixture(scope="session")
def node():
    try:
        return Node()
    except services.Unavailable as error:
        skip_or_fail(str(error))


@pytest.fixture(scope="module")
def everything(node):
    """The bundle fields of server-everything, by transport. None of them names its transport."""
    bundles = {"stdio": {"command": node.command("mcp-server-everything", "stdio")}}
    preload = f'--require "{Path(__file__).with_name("loopback.cjs")}"'
    with ExitStack() as stack:
        for transport, mode, path in [
            ("streamable-http", "streamableHttp", "mcp"),
            ("sse", "sse", "sse"),
        ]:
            port = reserved_port()
            env = {"PORT": str(port), "NODE_OPTIONS": preload}
            stack.enter_context(listening(node.command("mcp-server-everything", mode), port, env))
            bundles[transport] = {"kind": "mcp", "url": f"http://127.0.0.1:{port}/{path}"}
        yield bundles
