"""The callers' side of MCP: their calls and their open streams, on an event loop in a thread."""

import asyncio
import json
import random
import threading
import time
from functools import cache
from urllib.parse import urlsplit

from tests.benchmarks import mcp_load
from tests.benchmarks.scale.tools import exposed_names

# Calls in flight at once, as in the gateway's benchmark.
CONNECTIONS = 16
LIST_CHANGED = b"notifications/tools/list_changed"


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="clients", daemon=True).start()
    return loop


def run(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result()


async def connect(origin, caller, era="modern"):
    client = mcp_load.Client(origin + caller.path, caller.secret, era)
    await client.open()
    return client


async def call_tool(origin, caller, name, arguments):
    """Make one call on a connection of its own, and return the reply's bytes."""
    client = await connect(origin, caller)
    try:
        return await client.request("tools/call", {"name": name, "arguments": arguments})
    finally:
        client.writer.close()


async def call_in_turn(origin, callers, seconds=float("inf")):
    """Make one modern call for each caller that the iterator gives. Returns calls a second.

    All callers share a few connections, as they do behind a proxy.
    """
    calls = 0

    async def keep_calling(client):
        nonlocal calls
        for caller in callers:
            client.url = urlsplit(origin)._replace(path=caller.path)
            client.headers["Authorization"] = f"Bearer {caller.secret}"
            tool = random.choice(exposed_names(random.choice(caller.bundles)))
            is_good, reply = await mcp_load.attempt(client, tool)
            assert is_good, f"The call of {tool} by {caller.name} failed: {reply[:500]}"
            calls += 1
            if time.perf_counter() - started > seconds:
                break
        client.writer.close()

    clients = [mcp_load.Client(origin, None, "modern") for _ in range(CONNECTIONS)]
    for client in clients:
        await client.open()
    started = time.perf_counter()
    await asyncio.gather(*map(keep_calling, clients))
    return calls / (time.perf_counter() - started)


class Stream:
    """A legacy session's GET stream, or a modern subscriptions/listen, by the caller's era."""

    def __init__(self, origin, caller):
        self.origin = origin
        self.caller = caller
        self.list_changes = 0

    @property
    def is_open(self):
        return not self._reading.done()

    async def open(self, *, lists_tools):
        client = self._client = await connect(self.origin, self.caller, self.caller.era)
        if lists_tools:
            is_good, reply = await mcp_load.attempt(client, None)
            assert is_good, f"{self.caller.name} got no list of tools: {reply[:500]}"
        if self.caller.era == "legacy":
            client.send("GET", b"", {"Accept": "text/event-stream"})
        else:
            wanted = {"notifications": {"toolsListChanged": True}}
            message, routing = client.message("subscriptions/listen", wanted)
            client.send("POST", json.dumps(message).encode(), routing)
        async with asyncio.timeout(mcp_load.REQUEST_TIMEOUT_S):
            head = await client.reader.readuntil(b"\r\n\r\n")
        is_stream = head.startswith(b"HTTP/1.1 200") and b"text/event-stream" in head
        assert is_stream, f"{self.caller.name} got no stream: {head}"
        self._reading = asyncio.create_task(self._read())

    async def close(self):
        self._reading.cancel()
        self._client.writer.close()

    async def _read(self):
        """Read chunks until the last one. The connection may outlive its stream."""
        reader = self._client.reader
        while size := int(await reader.readline() or b"0", 16):
            chunk = await reader.readexactly(size + len(b"\r\n"))
            self.list_changes += chunk.count(LIST_CHANGED)


async def open_streams(origin, callers, *, lists_tools=True):
    streams = [Stream(origin, caller) for caller in callers]
    unopened = iter(streams)

    async def keep_opening():
        for stream in unopened:
            await stream.open(lists_tools=lists_tools)

    await asyncio.gather(*(keep_opening() for _ in range(CONNECTIONS)))
    return streams


async def close_streams(streams):
    for stream in streams:
        await stream.close()
