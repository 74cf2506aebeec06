"""Large results and requests pass whole and redacted, and take little memory."""

import base64
import json
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.servers import rough_stdio
from tests.servers.scripted import text, tool
from tests.servers.web import Reply
from tests.support.agents import text_of

pytestmark = pytest.mark.once

MIB = 2**20
SECRET = "made-up-secret-0123"
ODD = {"big": 2**70, "half": "\ud83d", "line": "\u2028\u00e9", "leak": SECRET}
DATA = {"rows": [{"id": n, **ODD} for n in range(1500)], SECRET: "a name"}


def redacted(value):
    return json.loads(json.dumps(value).replace(SECRET, "[REDACTED]"))


def streamed(result):
    yield {"method": "notifications/message", "params": {"level": "info", "data": DATA}}
    return result


def add_http_tool(portal, web, reply):
    web.routes["/rows"] = reply
    tools = [tool("echo", endpoint=f"{web.origin}/rows")]
    portal.add_bundle("up", kind="custom", tools=tools, headers={"X-Key": SECRET})


@pytest.mark.parametrize(("era", "answer"), [("modern", dict), ("legacy", streamed)])
def test_a_large_result_passes_whole_and_redacted(portal, upstream, era, answer):
    result = text(json.dumps(DATA)) | {"structuredContent": DATA, "unknown": DATA}
    result["content"].append({"type": "resource_link", "name": "a", "uri": "file:///a"})
    upstream.on_call(lambda call: answer(result))
    portal.add_bundle("up", **upstream.bundle, headers={"X-Key": SECRET})
    received = portal.agent(era=era).call("up__echo", **DATA)
    assert upstream.called()[0].arguments == DATA
    assert text_of(received) == redacted(json.dumps(DATA))
    assert received["structuredContent"] == received["unknown"] == redacted(DATA)
    assert received["content"][1]["uri"] == "mcp://up/file:///a"
    [record] = portal.calls("up")
    assert "[cut from" in record["reply"]
    assert SECRET not in record["reply"] + record["arguments"]


def test_a_process_may_answer_several_calls_with_large_results_at_once(portal):
    portal.add_bundle("up", kind="mcp", command=rough_stdio.command(), era="legacy")
    sizes = [2 * MIB, 10, 2 * MIB + 1, 20]
    with ThreadPoolExecutor(len(sizes)) as pool:
        texts = pool.map(lambda size: portal.agent().say("up__big", size=size, **DATA), sizes)
        assert list(map(len, texts)) == sizes


def test_an_old_client_gets_large_structured_content_as_text(portal, upstream):
    upstream.on_call(lambda call: {"content": [], "structuredContent": DATA})
    portal.add_bundle("up", **upstream.bundle)
    assert json.loads(portal.agent(era="2025-03-26").say("up__echo")) == DATA


def test_the_bench_gets_a_large_result_as_plain_values(portal, upstream):
    upstream.on_call(lambda call: text(json.dumps(DATA)) | {"structuredContent": DATA})
    portal.add_bundle("up", **upstream.bundle)
    answer = portal.ok("POST", "/api/test/call", {"name": "up__echo"})
    assert answer["result"]["structuredContent"] == DATA


def test_a_long_list_of_tools_is_fitted_for_a_legacy_client(portal, upstream):
    schema = {"type": "object", "properties": {"any": True}}
    upstream.offer(*(tool(f"t{n}", description="d" * 300, inputSchema=schema) for n in range(510)))
    portal.add_bundle("up", **upstream.bundle)
    tools = portal.agent(era="legacy").tools().values()
    assert [each["inputSchema"]["properties"] for each in tools] == [{"any": {}}] * 510


def test_an_http_tools_large_replies(portal, web):
    def call(reply):
        web.routes["/rows"] = reply
        return portal.agent().call("up__echo")

    add_http_tool(portal, web, None)
    for encoding in ("utf-8", "utf-16"):
        result = call(Reply(json.dumps(DATA).encode(encoding)))
        assert result["structuredContent"] == json.loads(text_of(result)) == redacted(DATA)
    words = f"caf\u00e9 {SECRET} " * 10_000
    latin = Reply(words.encode("latin-1"), headers={"Content-Type": "text/plain; charset=latin-1"})
    assert call(latin)["content"] == text(redacted(words))["content"]
    picture = bytes(range(256)) * 1001
    [block] = call(Reply(picture, headers={"Content-Type": "image/png"}))["content"]
    assert base64.b64decode(block["data"], validate=True) == picture
    error = {"jsonrpc": "2.0", "error": {"code": 1, "message": "No rows", "data": DATA}}
    assert text_of(call(Reply(error))) == "No rows"


def peak_memory(portal):
    status = Path(f"/proc/{portal.server.pid}/status").read_text()
    return 1024 * int(re.search(r"VmHWM:\s+(\d+) kB", status)[1])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")
def test_a_result_of_many_rows_takes_a_few_times_its_size(new_portal, upstream):
    rows = b",".join([b'{"id":1234,"name":"a row","tags":["ab"]}'] * 200_000)
    reply = b'{"jsonrpc":"2.0","id":%d,"result":{"structuredContent":{"rows":[%b]}}}'
    portal = new_portal().start()
    portal.add_bundle("up", **upstream.bundle, headers={"X-Key": SECRET}, timeoutSeconds=120)
    agent = portal.agent()
    agent.say("up__echo")
    before = peak_memory(portal)
    upstream.on_call(lambda call: Reply(reply % (call.id, rows)))
    assert rows in agent.post(agent.message("tools/call", {"name": "up__echo"})).content
    # As Python objects, the rows alone would take ten times their size.
    assert peak_memory(portal) - before < 5 * len(rows)
