"""The Playground's agent, through the chat API."""

import json
import threading

import pytest

from tests.servers.models import KEY, chunk, refusal, streamed
from tests.servers.scripted import text, tool
from tests.servers.web import DROP
from tests.support.commands import forked
from tests.support.processes import listening, reserved_port
from tests.support.waiting import WAIT_SECONDS

READS = {"annotations": {"readOnlyHint": True}}
CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}


@pytest.fixture
def shop(portal, upstream, models):
    weather = tool(
        "get.weather",
        description="Rain or sun.",
        inputSchema=CITY | {"required": ["city"]},
        **READS,
    )
    upstream.offer(weather, tool("wipe"), tool("secret", **READS))
    upstream.on_call(lambda call: text(json.dumps(call.arguments)))
    portal.add_bundle("shop", **upstream.bundle)
    return upstream


def ask(portal, key="admin", **body):
    return portal.api("POST", "/api/agent/chat", {"message": "Hi", "model": "a", **body}, key=key)


def test_a_model_calls_tools_with_the_callers_rights_and_then_answers(portal, shop, models):
    models.register(portal)
    arguments = {"city": "서울", "days": 9007199254740993}
    models.script([("shop__get_weather", arguments), ("shop__secret", {})], "It rains.")
    answer = ask(portal, portal.new_key("tool:shop/get.weather")).json()
    assert (answer["reply"], answer["planner"], answer["pendingCalls"]) == (
        "It rains.",
        "model",
        [],
    )
    called = {"name": "get.weather", "exposedName": "shop__get_weather", "arguments": arguments}
    assert answer["toolCalls"][0] == called | {"result": text(json.dumps(arguments))}
    assert models.offered() == ["shop__get_weather"]
    assert models.tool_results()[1].startswith("Error: Unknown tool: shop__secret.")
    assert [call["caller_name"] for call in portal.calls("shop")] == ["agent"]
    assert (
        models.chat_requests[0]["temperature"],
        models.chat_requests[0]["parallel_tool_calls"],
    ) == (0.6, True)
    assert KEY not in portal.everything_stored()


@pytest.mark.once
@pytest.mark.parametrize("mode", ["full", "meta"])
def test_a_tool_that_is_not_read_only_needs_approval_even_through_execute_tool(
    portal, shop, models, mode
):
    models.register(portal)
    portal.add_route("r", "shop", mode=mode)
    call = (
        ("shop__wipe", {"a": 1})
        if mode == "full"
        else ("execute_tool", {"name": "wipe", "arguments": '{"a": 1}'})
    )
    models.script([call], [call], [call], "Done.")
    for approve in ([], ["execute_tool"]):
        answer = ask(portal, routeKey="r", approve=approve).json()
        pending = {"name": "wipe", "exposedName": "shop__wipe", "arguments": {"a": 1}}
        assert (answer["pendingCalls"], answer["toolCalls"], shop.called()) == ([pending], [], [])
    assert ask(portal, routeKey="r", approve=["wipe"]).json()["reply"] == "Done."
    assert [call.arguments for call in shop.called()] == [{"a": 1}]
    assert ("search_tools" in models.offered()) == (mode == "meta")


@pytest.mark.once
def test_the_calls_of_one_reply_run_at_the_same_time(portal, shop, models):
    models.register(portal)
    both = threading.Barrier(2, timeout=WAIT_SECONDS)
    shop.on_call(lambda call: text(both.wait() in (0, 1)))
    models.script([("shop__secret", {}), ("shop__secret", {})], "Done.")
    ask(portal)
    assert models.tool_results() == ["True", "True"]


@pytest.mark.once
def test_a_models_mistakes_and_a_tools_time_out_go_back_to_it(portal, shop, models):
    models.register(portal)
    portal.ok("PATCH", "bundles/shop", {"timeoutSeconds": 0.5})
    shop.on_call(lambda call: text("x" * 50_000) if call.arguments else shop.hang(call))
    calls = [
        ("shop__secret", '{"a": '),
        ("shop secret!", {}),
        ("shop__secret", "[1]"),
        ("shop__secret", {}),
    ]
    models.script([*calls, ("shop__secret", {"big": True})], "Sorry.")
    assert ask(portal).json()["reply"] == "Sorry."
    marks = (
        "not valid JSON",
        "Did you mean: shop__secret",
        "JSON object",
        "timed out",
        "of 50,000 characters.]",
    )
    assert [mark in told for mark, told in zip(marks, models.tool_results(), strict=True)] == [
        True
    ] * 5
    assert len(models.tool_results()[-1]) < 21_000


@pytest.mark.once
def test_the_loop_stops_after_twenty_rounds(portal, shop, models):
    models.register(portal)
    models.script(*[[("shop__secret", {})]] * 21)
    assert "20 rounds" in ask(portal).json()["reply"]
    assert (len(shop.called()), len(models.chat_requests[-1]["messages"])) == (20, 19)


@pytest.mark.once
def test_a_providers_failure_names_its_cause(portal, shop, models):
    models.register(portal, seconds=1)
    half_a_call = chunk({"tool_calls": [{"index": 0, "function": {"name": "shop__secret"}}]})
    for step, status, cause in [
        (refusal(401, f"Wrong key {KEY}"), 502, "HTTP 401. Check its key. Wrong key [REDACTED]"),
        (refusal(429, "Slow down"), 502, "HTTP 429. That is a rate limit or a quota. Slow down"),
        (models.hang, 504, "silent for 1 s"),
        (DROP, 502, "connection dropped"),
        (streamed([half_a_call]), 502, "ended before its reply did"),
        (streamed([b"data: {nonsense\n\n"]), 502, "could not be read"),
        (streamed([b'data: {"error": {"message": "Overloaded"}}\n\n']), 502, "Overloaded"),
    ]:
        models.script(step)
        response = ask(portal)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), (
            response.text
        )
    assert shop.called() == []
    assert "Use: rules, p/a, p/b" in ask(portal, model="c").json()["errors"]["model"][0]


@pytest.mark.once
def test_options_that_a_model_rejects_are_left_out_from_then_on(portal, shop, models):
    models.register(portal)
    models.rejected = ("parallel_tool_calls", "temperature", "stream_options")
    models.script("One.", "Two.")
    assert len(ask(portal).json()["notices"]) == 2
    seen = len(models.requests)
    assert (ask(portal).json()["reply"], len(models.requests)) == ("Two.", seen + 1)


@pytest.mark.once
@pytest.mark.slow
def test_a_provider_passes_the_address_guard(new_portal, models):
    portal = new_portal(PORTAL_ALLOWED_NETWORKS="192.0.2.0/24").start()
    models.url = models.url.replace("127.0.0.1", "localhost")
    models.register(portal)
    assert "PORTAL_ALLOWED_NETWORKS" in ask(portal).json()["detail"]
    assert models.requests == []


def test_rules_answer_with_no_model_and_never_guess(portal, shop, models):
    rows = {
        "arguments_0": ["city", "days", "days"],
        "arguments_1": [r"in (\w+)", r"(\d+) days", ""],
        "arguments_2": ["", "", "1"],
    }
    rule = {
        "name": "Weather",
        "keywords": "forecast, 날씨",
        "tool": "get.weather",
        "order": 0,
        "enabled": "on",
    }
    path = "/admin/testbench/plannerrule/add/"
    assert "The pattern of city" in portal.submit(
        path, rule | rows | {"arguments_1": ["(", "", ""]}
    )
    assert "added successfully" in portal.submit(path, rule | rows)
    for message, days in (("Forecast in Busan", 1), ("forecast in Busan, 3 days", 3)):
        answer = ask(portal, message=message, model=None).json()
        assert (answer["planner"], answer["toolCalls"][0]["arguments"]) == (
            "rules",
            {"city": "Busan", "days": days},
        )
    assert "does not give its city" in ask(portal, message="날씨는?", model=None).json()["reply"]
    assert (
        "- `shop__get_weather`: Rain"
        in ask(portal, message="any rain?", model=None).json()["reply"]
    )
    assert len(shop.called()) == 2


@pytest.mark.once
@pytest.mark.slow
def test_a_route_with_an_outside_server_is_served_by_that_server(portal, shop, models):
    models.register(portal)
    port = reserved_port()
    shop.offer("add", tool("secret", **READS))
    portal.sync("shop")
    portal.add_route("r", "shop", endpointUrl=f"http://127.0.0.1:{port}/mcp")
    assert "outside server failed" in ask(portal, routeKey="r").json()["detail"]
    with listening(forked("tests.servers.sdk_server", port), port):
        models.script([("add", {"a": 40, "b": 2}), ("add", {"a": 1, "b": 1})], "Done.", "Part.")
        assert ask(portal, routeKey="r", approve=["add"]).json()["reply"] == "Done."
        assert (models.tool_results(), shop.called()) == (["42", "2"], [])
        assert [call["exposed_name"] for call in portal.calls("shop", 2)] == ["shop__add"] * 2
        ask(portal, portal.new_key("tool:shop/secret"), routeKey="r")
        assert models.offered() == ["shop__secret"]


@pytest.mark.once
@pytest.mark.parametrize("is_outside", [False, True])
def test_each_call_of_a_chat_uses_the_present_configuration(portal, shop, models, is_outside):
    models.register(portal)
    portal.ok("PATCH", "bundles/shop", {"apiKey": "first-key"})
    outside = {"endpointUrl": shop.url, "endpointKey": "first-key"} if is_outside else {}
    portal.add_route("r", "shop", names="original", **outside)
    calls = [("secret", {})]

    def after(method, path, body=None):
        def step(request):
            portal.ok(method, path, body)
            return calls

        return step

    if is_outside:
        rotate = after("PATCH", "routes/r", {"endpointKey": "second-key"})
        remove = after("DELETE", "routes/r")
    else:
        rotate = after("PATCH", "bundles/shop", {"apiKey": "second-key"})
        remove = after("PATCH", "bundles/shop", {"enabled": False})
    models.script(calls, rotate, remove, "Done.")
    assert ask(portal, routeKey="r").json()["reply"] == "Done."
    sent = [call.http.headers["Authorization"] for call in shop.called()]
    assert sent == ["Bearer first-key", "Bearer second-key"]
    refusal = "There is no route 'r'" if is_outside else "Unknown tool: secret."
    assert models.tool_results()[0].startswith(f"Error: {refusal}")
