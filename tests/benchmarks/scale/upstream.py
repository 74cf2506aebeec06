"""One loopback server that stands for every bundle's MCP server, and costs almost nothing.

    python -m tests.benchmarks.scale.upstream PORT

A bundle is at /COMPANY/BUNDLE_ID, and each of its tools echoes. A POST to that path with /revise
added changes one tool's description. The message LARGE_RESULT is answered with 30 MiB of rows.
"""

import asyncio
import json
import re
import sys
from collections import Counter
from contextlib import suppress
from functools import cache

from tests.benchmarks.echo_upstream import http, result_of
from tests.benchmarks.scale.tools import SUBJECTS, tools_of

LARGE_RESULT = "send every row"
LARGE_RESULT_BYTES = 30 * 2**20
# A large result is sent in such pieces, so that this server holds up no small call.
PIECE_BYTES = 2**16
# One bundle in so many announces changed lists, so the portal keeps a stream open to it.
ANNOUNCING_ONE_IN = 5

revisions = Counter()


@cache
def rows():
    def row(number):
        subject = SUBJECTS[number % len(SUBJECTS)]
        fields = {
            "id": number,
            "title": f"The {subject} number {number}",
            "amount": number * 37 % 100_000 / 100,
            "open": number % 3 == 0,
            "labels": [subject, "imported"],
            "updated": f"2026-{number % 12 + 1:02}-{number % 28 + 1:02}T09:30:00Z",
        }
        return json.dumps(fields, separators=(",", ":")).encode()

    encoded, size = [], 0
    while size < LARGE_RESULT_BYTES:
        encoded.append(row(len(encoded)))
        size += len(encoded[-1]) + 1
    return b",".join(encoded)


def result_for(path, message):
    method, bundle_id = message["method"], path.rpartition("/")[2]
    tools = []
    if method == "tools/list":
        first, *others = tools_of(bundle_id)
        description = f"{first['description']} This is edition {revisions[path] + 1}."
        tools = [first | {"description": description}, *others]
    result = result_of(method, message.get("params") or {}, tools)
    if result and "capabilities" in result:
        announces = int(bundle_id.rpartition("-")[2]) % ANNOUNCING_ONE_IN == 0
        result["capabilities"] = {"tools": {"listChanged": announces}}
    return result


async def send_rows(writer, reply):
    reply["result"]["structuredContent"] = {"rows": ["ROWS"]}
    before, after = json.dumps(reply).encode().split(b'"ROWS"')
    length = len(before) + len(rows()) + len(after)
    head = f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    writer.write(head.encode() + before)
    for start in range(0, len(rows()), PIECE_BYTES):
        writer.write(rows()[start : start + PIECE_BYTES])
        await writer.drain()
        await asyncio.sleep(0)
    writer.write(after)


def open_stream(writer, message):
    """Acknowledge subscriptions/listen. The stream stays open until the portal closes it."""
    params = {
        "notifications": message["params"]["notifications"],
        "_meta": {"io.modelcontextprotocol/subscriptionId": message["id"]},
    }
    method = "notifications/subscriptions/acknowledged"
    event = json.dumps({"jsonrpc": "2.0", "method": method, "params": params})
    head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n"
    writer.write(f"{head}data: {event}\n\n".encode())


async def answer(writer, path, message):
    if "id" not in message:
        writer.write(http("202 Accepted"))
        return
    if message["method"] == "subscriptions/listen":
        open_stream(writer, message)
        return
    reply = {"jsonrpc": "2.0", "id": message["id"]}
    result = result_for(path, message)
    if result is None:
        reply["error"] = {"code": -32601, "message": "Method not found"}
    else:
        reply["result"] = result
    if message["method"] == "tools/call" and result["content"][0]["text"] == LARGE_RESULT:
        await send_rows(writer, reply)
    else:
        writer.write(http("200 OK", json.dumps(reply).encode()))


async def serve_connection(reader, writer):
    with suppress(asyncio.IncompleteReadError, ConnectionError):
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            verb, path, _ = head.decode().split(" ", 2)
            length = re.search(rb"(?i)content-length: *(\d+)", head)
            body = await reader.readexactly(int(length[1])) if length else b""
            if verb != "POST":
                writer.write(http("405 Method Not Allowed"))
            elif path.endswith("/revise"):
                revisions[path.removesuffix("/revise")] += 1
                writer.write(http("200 OK"))
            else:
                await answer(writer, path, json.loads(body))
            await writer.drain()
    writer.close()


async def serve(port):
    rows()
    server = await asyncio.start_server(serve_connection, "127.0.0.1", port, backlog=2048)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(int(sys.argv[1])))
