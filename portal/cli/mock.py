"""`toolwharf mock`: serving a recording on stdio, or over HTTP on loopback."""

import asyncio
import sys
from typing import Any

import uvicorn
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from portal.cli import output
from portal.server import sockets
from testbench.recordings.files import Recording
from testbench.recordings.mock import Mock
from testbench.suites.reports import printable

HOST = "127.0.0.1"
# Open event streams would otherwise hold up the end.
GRACE_SECONDS = 1


def serve_mock(recording: Recording, port: int | None) -> None:
    mock = Mock(recording, _log)
    counts = f"Tools: {len(mock.lists['tools'])}. Calls: {len(recording.calls):,}."
    _log(f"The mock has read its recording. {counts}")
    for member in ("prompts", "resources"):
        if unlisted := len(recording.listed(member)) - len(mock.lists[member]):
            _log(f"The mock leaves out {unlisted} of the {member}, which have no recorded answer.")
    if port is not None:
        _serve_http(mock.server(), port)
        return
    if sys.stdin.isatty():
        _log("It waits for an MCP client on stdio. To serve over HTTP, give --port.")
    asyncio.run(_serve_stdio(mock.server()))


def _log(text: str) -> None:
    output.print_line(printable(text), err=True)


async def _serve_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def _serve_http(server: Server[Any], port: int) -> None:
    listener = sockets.listen(HOST, port)
    url = sockets.url_of(HOST, listener.getsockname()[1])
    config = uvicorn.Config(
        server.streamable_http_app(host=HOST, json_response=True),
        ws="none",
        log_level="critical",
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    print(f"Its MCP endpoint is {url}/mcp", flush=True)
    uvicorn.Server(config).run([listener])
