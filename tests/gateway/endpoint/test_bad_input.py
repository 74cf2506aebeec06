"""Malformed messages from clients and from upstreams."""

import json

import pytest

from tests.servers.scripted import EVENT_STREAM, text
from tests.servers.web import Reply
from tests.support.waiting import eventually


@pytest.fixture
def up(portal, upstream):
    upstream.offer("echo", prompts=[{"name": "p"}], resources=[])
    portal.add_bundle("up", **upstream.bundle)
    return upstream


def request(**members):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping", **members}).encode()


@pytest.mark.once
def test_a_malformed_message_gets_the_protocols_error(portal, up, era):
    agent = portal.agent(era=era)
    for body, code, cause in [
        (b"", -32700, "line 1"),
        (b'{"jsonrpc":', -32700, "column 12"),
        (b'{"a": "\xff"}', -32700, "UTF-8"),
        (b'{"a": NaN}', -32700, "NaN"),
        (b'{"a": 1e400}', -32700, "out of range"),
        (b'{"a": ' + b"9" * 5000 + b"}", -32700, "4,300 digits"),
        (b"[" * 101 + b"]" * 101, -32700, "100 levels"),
        (b"[" * 100_000, -32700, "100 levels"),
        (b'"ping"', -32600, "object"),
        (b"[]", -32600, "batch"),
        (b"{}", -32600, "jsonrpc"),
        (request(method=7), -32600, "method"),
        (request(id=None), -32600, "id"),
        (request(id=True), -32600, "id"),
        (request(params=[1]), -32600, "params"),
        (request(params={"_meta": 1}), -32602, "_meta"),
    ]:
        response = portal.http.post(agent.url, content=body, headers=agent.headers)
        error = response.json()["error"]
        assert (response.status_code, error["code"], cause in error["message"]) == (
            400,
            code,
            True,
        ), error
    assert agent.say("up__echo") == "echo"


@pytest.mark.once
def test_wrong_parameters_get_the_protocols_error(portal, up, era):
    agent = portal.agent(era=era)
    assert agent.error("no/such-method")["code"] == -32601
    for method, params in [
        ("tools/call", {}),
        ("tools/call", {"name": "ghost"}),
        ("tools/call", {"name": "up__echo", "arguments": [1]}),
        ("tools/list", {"cursor": "made up"}),
        ("prompts/get", {"name": "ghost"}),
        ("resources/read", {}),
        ("completion/complete", {"ref": "x"}),
        ("subscriptions/listen", {}) if era == "modern" else ("logging/setLevel", {"level": {}}),
    ]:
        assert agent.error(method, params)["code"] == -32602, (method, params)
    assert up.called() == []


@pytest.mark.once
def test_the_limits_hold_exactly(portal, up, era):
    agent = portal.agent(era=era)
    nested = json.loads("[" * 97 + "]" * 97)
    assert agent.say("up__echo", deep=nested) == "echo"
    assert (
        agent.error("tools/call", {"name": "up__echo", "arguments": {"deep": [nested]}})["code"]
        == -32700
    )
    response = agent.post(
        agent.message("tools/call", {"name": "up__echo", "arguments": {"big": "x" * 2**23}})
    )
    assert (response.status_code, "8 MiB" in response.text) == (413, True)
    assert agent.say("up__echo", big="x" * (2**23 - 1000)) == "echo"


@pytest.mark.once
def test_a_modern_envelope_must_agree_with_its_headers(portal, up):
    agent = portal.agent()
    message = agent.message("tools/call", {"name": "up__echo"})
    for headers in (
        {"Mcp-Name": "other"},
        {"Mcp-Method": "ping"},
        {"MCP-Protocol-Version": "2025-11-25"},
    ):
        assert agent.post(message, headers).json()["error"]["code"] == -32020
    agent.revision = "2099-01-01"
    assert agent.error("tools/list")["data"]["supported"] == ["2026-07-28"]


@pytest.mark.parametrize(("revision", "status"), [("2025-03-26", 200), ("2025-06-18", 400)])
@pytest.mark.once
def test_only_one_revision_has_batches(portal, up, revision, status):
    agent = portal.agent(era=revision)
    batch = [
        agent.message("ping", id="a"),
        {"jsonrpc": "2.0", "method": "x"},
        agent.message("nothing", id="b"),
    ]
    response = agent.post(batch)
    assert response.status_code == status
    if status == 200:
        assert [(reply["id"], "result" in reply) for reply in response.json()] == [
            ("a", True),
            ("b", False),
        ]


@pytest.mark.parametrize(
    ("garbage", "cause"),
    [
        (lambda id: Reply(b"{oops"), "not valid JSON"),
        (lambda id: Reply(b'"\xff"'), "UTF-8"),
        (lambda id: Reply(b"<html>Bad</html>"), "HTML page"),
        (lambda id: Reply(b"", 202), "empty"),
        (lambda id: Reply(b"[" * 200 + b"]" * 200), "100 levels"),
        (
            lambda id: Reply({"id": "another", "result": {}}),
            "not a JSON-RPC response to the request",
        ),
        (lambda id: Reply({"id": id, "result": 7}), "neither a result"),
        (lambda id: Reply({"id": id, "error": "no"}), "neither a result"),
        (lambda id: Reply({"id": id, "result": {"content": "words"}}), "no list named 'content'"),
        (
            lambda id: Reply({"id": float(id), "result": {}}),
            "not a JSON-RPC response to the request",
        ),
        (lambda id: Reply(b"data: {oops\n\n", headers=EVENT_STREAM), "not valid JSON"),
        (lambda id: Reply(b"data: 7\n\n", headers=EVENT_STREAM), "ended before the answer"),
    ],
)
@pytest.mark.once
@pytest.mark.slow
def test_garbage_from_an_upstream_is_named_and_the_next_call_works(portal, up, era, garbage, cause):
    agent = portal.agent(era=era)
    up.on_call(lambda call: garbage(call.id))
    assert cause in agent.error_text("up__echo")
    up.on_call(lambda call: text("fine"))
    assert agent.say("up__echo") == "fine"


def test_an_sse_session_belongs_to_its_caller_and_ends_with_its_stream(portal, up):
    def post(key):
        return portal.api(
            "POST", endpoint, {"jsonrpc": "2.0", "id": 1, "method": "ping"}, key=key
        ).status_code

    assert portal.api("GET", "/sse", key=None).status_code == 401
    assert portal.api("POST", "/sse", {}).status_code == 405
    with portal.http.stream(
        "GET", f"{portal.url}/sse", headers={"X-Api-Key": portal.admin_key}
    ) as response:
        data = (line[6:] for line in response.iter_lines() if line.startswith("data: "))
        endpoint = next(data)
        assert [post(key) for key in (None, portal.new_key("bundle:up"), "admin")] == [
            401,
            404,
            202,
        ]
        assert json.loads(next(data)) == {"jsonrpc": "2.0", "id": 1, "result": {}}
    eventually(lambda: post("admin") == 404)
