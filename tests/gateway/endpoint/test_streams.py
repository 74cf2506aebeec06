"""Streams to clients: what waits for a slow reader, and how many may be open."""

import asyncio
import http.client
import json
import os
import resource
import socket
import sys
from contextlib import ExitStack, closing

import pytest

from gateway.endpoint import streams
from gateway.endpoint.http import HttpExchange
from gateway.endpoint.outbox import Outbox
from registry import protocol
from registry.events.live_log import log
from registry.lib import limits
from tests.servers import rough_stdio
from tests.servers.scripted import PREFIX, text
from tests.support.portals import TOOLWHARF
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = pytest.mark.once

CALL = {"name": "up__echo", "_meta": {f"{PREFIX}logLevel": "debug"}}
CHANGED = protocol.notification("notifications/tools/list_changed")


def logging(count, padding=""):
    def handler(call):
        for number in range(count):
            params = {"level": "info", "data": number, "logger": padding}
            yield {"method": "notifications/message", "params": params}
        return text("done")

    return handler


def warnings_of(portal):
    return " ".join(entry["message"] for entry in portal.ok("GET", "/api/logs?level=WARN"))


def test_a_fast_reader_gets_every_log_message(portal, upstream, era):
    upstream.on_call(logging(10_000))
    portal.add_bundle("up", **upstream.bundle)
    params = CALL if era == "modern" else {"name": "up__echo"}
    *notices, reply = portal.agent(era=era).exchange("tools/call", params)
    assert [notice["params"]["data"] for notice in notices] == list(range(10_000))
    assert "result" in reply


@pytest.mark.slow
@pytest.mark.parametrize("server", ["uvicorn", "daphne"])
def test_a_client_that_stops_reading_misses_log_messages_but_not_its_reply(
    new_portal, upstream, server
):
    size = 30_000
    count = 5 * limits.STREAM_NOTICE_BYTES // (2 * size)
    upstream.on_call(logging(count, "x" * size))
    portal = new_portal().start("--server", server)
    portal.add_bundle("up", **upstream.bundle, timeoutSeconds=120)
    agent = portal.agent()
    headers = agent.headers | {
        "MCP-Protocol-Version": agent.revision,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "up__echo",
    }
    with closing(http.client.HTTPConnection("127.0.0.1", portal.port, WAIT_SECONDS)) as client:
        client.connect()
        # The system's own buffer would otherwise grow, and take much of the stream.
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, limits.MIB)
        body = json.dumps(agent.message("tools/call", CALL))
        client.request("POST", "/mcp?meta=false", body, headers)
        eventually(lambda: portal.sql("SELECT 1 FROM gateway_call"), 4 * WAIT_SECONDS)
        received = client.getresponse().read()
    assert limits.STREAM_NOTICE_BYTES <= len(received) < count * size
    assert b'"text":"done"' in received[-200:]
    assert "it misses progress and log messages" in warnings_of(portal)
    assert "Traceback" not in portal.output


async def test_other_messages_are_kept_up_to_a_cap_at_which_the_stream_ends(monkeypatch):
    monkeypatch.setattr(limits, "STREAM_NOTICE_BYTES", 1000)
    monkeypatch.setattr(limits, "STREAM_BYTES", 5000)
    sent = asyncio.Queue()
    exchange = HttpExchange({"path": "/", "headers": []}, asyncio.Queue().get, sent.put)
    outbox = Outbox()
    reply = protocol.response(1, text("x" * 2000))
    for message in (reply, protocol.notification("notifications/progress"), CHANGED):
        outbox.put(message)
    serving = asyncio.create_task(streams.serve_stream(exchange, outbox, last=reply))
    _head, _opening, events = [await sent.get() for _ in range(3)]
    lines = events["body"].splitlines()
    assert [json.loads(line[6:]) for line in lines if line.startswith(b"data")] == [reply, CHANGED]

    for _ in range(4):
        outbox.put(reply)
    await serving
    assert outbox.is_closed
    assert sent.get_nowait() == {"type": "http.response.body", "body": b"", "more_body": False}
    assert sent.empty()
    assert any("its stream is ended" in entry.message for entry in log.after())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads other processes' limits.")
def test_streams_may_use_the_hard_limit_on_descriptors_but_for_a_reserve(new_portal, upstream):
    soft, hard = 100, 256
    portal = new_portal()
    limited = f'ulimit -Sn {soft} && ulimit -Hn {hard} && exec "$0" serve --port 0'
    portal.launch("sh", "-c", limited, os.fspath(TOOLWHARF))
    portal.admin_key = portal.new_admin_key()
    portal.add_bundle("up", **upstream.bundle)
    portal.add_bundle("child", kind="mcp", command=rough_stdio.command(), era="legacy")

    def open_stream(stack):
        client = http.client.HTTPConnection("127.0.0.1", portal.port, WAIT_SECONDS)
        stack.callback(client.close)
        client.request("GET", "/sse", headers={"Authorization": f"Bearer {portal.admin_key}"})
        return stack.enter_context(client.getresponse())

    with ExitStack() as stack:
        opened = 0
        while (response := open_stream(stack)).status == 200:
            opened += 1
        assert (response.status, response.headers["Retry-After"]) == (503, "10")
        assert soft < opened < hard
        assert portal.api("GET", "/health").status_code == 200
        assert portal.agent().say("up__echo") == "echo"
        [child] = json.loads(portal.agent().say("child__pids"))
        assert resource.prlimit(child, resource.RLIMIT_NOFILE) == (soft, hard)
        assert "near its limit of 256 open files" in warnings_of(portal)
    with ExitStack() as stack:
        eventually(lambda: open_stream(stack).status == 200)
