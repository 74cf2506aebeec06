"""The API for test calls and their history."""

import json

import pytest

from tests.servers.scripted import Failure, text, tool
from tests.servers.web import DROP

BIG = 9007199254740993


@pytest.fixture
def shop(portal, upstream):
    upstream.offer(
        "echo",
        tool("hidden"),
        prompts=[{"name": "greet"}],
        resources=[{"uri": "memo://today", "name": "today"}],
        resourceTemplates=[{"uriTemplate": "memo://{day}", "name": "day"}],
    )
    upstream.on_call(lambda call: text(json.dumps(call.arguments)))
    upstream.handlers["prompts/get"] = lambda call: {"messages": [], "got": call.arguments}
    portal.add_bundle("shop", **upstream.bundle)
    return upstream


def call(portal, key="admin", **body):
    return portal.api("POST", "/api/test/call", body, key=key)


def test_it_answers_with_the_response_its_time_and_its_record(portal, shop):
    for path, names in [
        ("call", {"serverId": "shop", "toolName": "echo"}),
        ("call-tool/", {"serverId": "shop", "name": "shop__echo"}),
        ("call", {"toolName": "shop__echo"}),
        ("call", {"name": "echo"}),
    ]:
        answer = portal.ok("POST", f"/api/test/{path}", {**names, "arguments": {"n": BIG}})
        assert (answer["jsonrpc"], answer["result"]) == ("2.0", text(f'{{"n": {BIG}}}'))
        assert answer["durationMs"] > 0
        record = portal.ok("GET", f"/api/calls/{answer['callId']}")
        assert (record["serverId"], record["name"], record["outcome"]) == ("shop", "echo", "ok")
        assert (record["arguments"], record["result"]) == ({"n": BIG}, answer["result"])


def test_it_reads_resources_and_gets_prompts(portal, shop):
    for body in [
        {"uri": "mcp://shop/memo://today"},
        {"uri": "mcp://shop/memo://today", "serverId": "shop"},
        {"uri": "memo://today", "serverId": "shop"},
    ]:
        [contents] = portal.ok("POST", "/api/test/resources/read", body)["result"]["contents"]
        assert contents["uri"] == "mcp://shop/memo://today"
    status = portal.ok("POST", "/api/test/resources/read", {"uri": "router://database"})
    assert "shop" in status["result"]["contents"][0]["text"]
    assert status["callId"] is None
    body = {"serverId": "shop", "promptName": "greet", "arguments": {"who": "all"}}
    assert portal.ok("POST", "/api/test/prompts/get", body)["result"]["got"] == {"who": "all"}


def test_the_server_decides_between_two_tools_of_one_name(portal, shop, new_upstream):
    other = new_upstream()
    portal.add_bundle("other", **other.bundle)
    assert "ambiguous" in call(portal, name="echo").json()["detail"]
    assert call(portal, serverId="other", name="echo").status_code == 200
    assert call(portal, serverId="other", name="shop__echo").status_code == 404
    assert (len(other.called()), shop.called()) == (1, [])


def test_a_key_lists_and_calls_only_what_it_may(portal, shop):
    key = portal.new_key("tool:shop/echo")
    [listed] = portal.ok("GET", "/api/test/tools", key=key)
    assert listed == tool("shop__echo", serverId="shop", originalName="echo")
    for name in ("prompts", "resources"):
        assert portal.ok("GET", f"/api/test/{name}", key=key) == []
    hidden, missing = (call(portal, key, serverId="shop", name=n) for n in ("hidden", "absent"))
    assert (hidden.status_code, missing.status_code) == (404, 404)
    assert hidden.text.replace("hidden", "absent") == missing.text
    for uri in ("mcp://shop/memo://today", "router://status"):
        assert (
            portal.api("POST", "/api/test/resources/read", {"uri": uri}, key=key).status_code == 404
        )
    assert call(portal, None, name="echo").status_code == 401
    resources = portal.ok("GET", "/api/test/resources?serverId=shop")
    assert [each["originalUri"] for each in resources] == ["memo://today", "memo://{day}"]
    assert portal.api("GET", "/api/test/tools?serverId=absent").status_code == 404


@pytest.mark.once
def test_an_error_is_an_answer_and_no_answer_is_502_or_504(portal, shop):
    def refuse(call):
        raise Failure(-32000, "No")

    shop.on_call(refuse)
    answer = portal.ok("POST", "/api/test/call", {"name": "echo"})
    assert answer["error"] == {"code": -32000, "message": "No"}
    assert portal.ok("GET", f"/api/calls/{answer['callId']}")["error"] == answer["error"]
    shop.on_call(lambda call: DROP)
    dropped = call(portal, name="echo")
    assert (dropped.status_code, "shop" in dropped.json()["detail"]) == (502, True)
    portal.ok("PATCH", "bundles/shop", {"timeoutSeconds": 0.5})
    shop.on_call(shop.hang)
    slow = call(portal, name="echo")
    assert slow.status_code == 504
    assert portal.ok("GET", f"/api/calls/{slow.json()['callId']}")["outcome"] == "timeout"


@pytest.mark.once
def test_a_wrong_body_names_its_field(portal):
    for body, name in [
        ({}, "toolName"),
        ({"name": "a", "toolName": "b"}, "toolName"),
        ({"name": "a", "arguments": [1]}, "arguments"),
        ({"name": "a", "argument": {}}, "argument"),
    ]:
        response = call(portal, **body)
        assert (response.status_code, list(response.json()["errors"])) == (400, [name])


def test_history_is_each_callers_own_and_paged(portal, shop):
    mine, theirs = portal.new_key("bundle:shop"), portal.new_key("bundle:shop")
    ids = [call(portal, mine, name="echo", arguments={"n": n}).json()["callId"] for n in range(3)]
    portal.agent(key=theirs).say("shop__hidden")
    first = portal.ok("GET", "/api/calls?limit=2", key=mine)
    second = portal.ok("GET", first["next"].removeprefix(portal.url), key=mine)
    assert [row["id"] for row in first["results"] + second["results"]] == ids[::-1]
    assert second["next"] is None
    assert len(portal.listed_calls("serverId=shop&q=HIDD")) == 1
    assert portal.ok("GET", "/api/calls?q=%00&outcome=%00")["results"] == []
    for path in (ids[0], "nonsense"):
        assert portal.api("GET", f"/api/calls/{path}", key=theirs).status_code == 404
    assert portal.api("POST", f"/api/calls/{ids[0]}/replay", key=theirs).status_code == 404
    assert portal.api("GET", "/api/calls?cursor=cD1ub25zZW5zZQ==").status_code == 404


def test_a_replay_has_the_same_arguments_and_the_replayers_rights(portal, shop):
    portal.add_route("r", "shop")
    key, arguments = portal.new_key("route:r"), {"n": BIG, "text": "{{x}} \x00"}
    call_id = call(portal, key, name="echo", arguments=arguments).json()["callId"]
    again = portal.ok("POST", f"/api/calls/{call_id}/replay")
    assert shop.called()[-1].arguments == arguments
    assert portal.ok("GET", f"/api/calls/{again['callId']}")["callerName"] == "root"
    portal.ok("PATCH", "routes/r", {"bundles": [{"bundleId": "shop", "deny": ["echo"]}]})
    assert portal.api("POST", f"/api/calls/{call_id}/replay", key=key).status_code == 404
    assert len(shop.called()) == 2


@pytest.mark.once
def test_a_call_whose_arguments_are_not_whole_is_not_replayed(portal, shop):
    ids = [
        call(portal, name="echo", arguments=arguments).json()["callId"]
        for arguments in ({"password": "hunter22"}, {"text": "x" * 100_000}, {"a": "[REDACTED]"})
    ]
    portal.ok("PATCH", "bundles/shop", {"recordBodies": False})
    ids.append(call(portal, name="echo", arguments={"a": 1}).json()["callId"])
    for call_id in ids:
        assert portal.ok("GET", f"/api/calls/{call_id}")["replayable"] is False
        assert portal.api("POST", f"/api/calls/{call_id}/replay").status_code == 409
    assert len(shop.called()) == len(ids)
