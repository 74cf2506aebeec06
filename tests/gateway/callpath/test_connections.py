"""Connections to upstreams: their sessions, their processes, their limits and their failures."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import rough_stdio
from tests.servers.scripted import EVENT_STREAM, text
from tests.servers.web import DROP, Reply
from tests.support.processes import is_alive
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = pytest.mark.once

MIB = 2**20


@pytest.fixture
def counter(new_upstream):
    def count(call):
        call.session["n"] = call.session.get("n", 0) + call.arguments.get("add", 0)
        return text(call.session["n"])

    upstream = new_upstream("legacy")
    upstream.on_call(count)
    return upstream


@pytest.mark.parametrize("status", [404, 400])
def test_a_forgotten_session_costs_one_handshake_and_the_call_runs_once(
    portal, counter, era, status
):
    portal.add_bundle("up", **counter.bundle)
    agent = portal.agent(era=era)
    agent.call("up__echo")

    def serve(request):
        reply = counter.serve(request)
        if reply == Reply(b"", 404):
            error = {"code": -32000, "message": "No valid session ID provided"}
            return Reply({"error": error}, status)
        return reply

    counter.routes["/mcp"] = serve
    counter.sessions.clear()
    counter.calls.clear()
    assert agent.say("up__echo", add=1) == "1"
    assert [call.method for call in counter.calls] == ["initialize", "tools/call"]


def test_calls_that_find_the_session_forgotten_together_all_run_once(portal, counter):
    portal.add_bundle("up", **counter.bundle)
    portal.agent().call("up__echo")
    [old], together = counter.sessions, threading.Barrier(3)
    counter.sessions.clear()

    def serve(request):
        if request.method == "POST" and request.headers["Mcp-Session-Id"] == old:
            together.wait(WAIT_SECONDS)
        return counter.serve(request)

    counter.routes["/mcp"] = serve
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda _: portal.agent().say("up__echo"), range(3))) == ["0"] * 3
    assert (len(counter.sessions), len(counter.called())) == (1, 4)


@pytest.mark.parametrize(("isolation", "seen_by_other"), [("caller", "0"), ("shared", "5")])
def test_upstream_state_belongs_to_one_caller(portal, counter, era, isolation, seen_by_other):
    portal.add_bundle("up", **counter.bundle, isolation=isolation)
    first, other = (portal.agent(era=era, key=portal.new_key("bundle:up")) for _ in "ab")
    first.call("up__echo", add=5)
    assert (other.say("up__echo"), first.say("up__echo")) == (seen_by_other, "5")


def test_each_client_session_has_its_own_until_it_ends(portal, counter):
    portal.add_bundle("up", **counter.bundle)
    first, second = (portal.agent(era="legacy") for _ in "ab")
    first.call("up__echo", add=5)
    assert (second.say("up__echo"), len(counter.sessions)) == ("0", 2)
    first.close()
    eventually(lambda: len(counter.sessions) == 1)


def test_an_anonymous_request_gets_a_connection_of_its_own(portal, counter):
    portal.add_bundle("up", **counter.bundle)
    portal.add_route("open", "up", anonymous=True)
    assert [portal.agent("/mcp/open", key=None).say("up__echo", add=1) for _ in "ab"] == ["1", "1"]
    eventually(lambda: not counter.sessions)


def test_broken_bundles_do_not_hold_up_the_healthy_one(portal, upstream, web):
    web.routes["/mcp"] = web.hang
    portal.add_bundle("up", **upstream.bundle)
    portal.ok(
        "POST",
        "bundles",
        {"bundleId": "silent", "kind": "mcp", "url": f"{web.origin}/mcp", "timeoutSeconds": 600},
    )
    portal.create_bundle("absent", command="no-such-program")
    eventually(lambda: web.requests)
    agent = portal.agent()
    assert (list(agent.tools()), agent.say("up__echo")) == (["up__echo"], "echo")
    portal.ok("PATCH", "bundles/silent", {"timeoutSeconds": 0.2})
    portal.sync("silent")
    assert [bundle["health"] for bundle in portal.ok("GET", "bundles")] == [
        "down",
        "down",
        "healthy",
    ]


@pytest.mark.slow
def test_no_process_survives_its_connection(portal, tmp_path):
    env = {"PID_FOLDER": str(tmp_path)}
    portal.add_bundle("rough", command=rough_stdio.command("stubborn-child"), env=env)
    for _ in range(20):
        agent = portal.agent(era="legacy")
        assert all(map(is_alive, json.loads(agent.say("rough__pids"))))
        agent.close()
    stuck = rough_stdio.command("stubborn-child", "silent")
    portal.create_bundle("stuck", command=stuck, env=env, timeoutSeconds=0.5)
    pids = [int(path.name) for path in tmp_path.iterdir()]
    assert len(pids) > 40
    eventually(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    ("tool", "cause"), [("crash", "exited with code 1"), ("hang", "timed out")]
)
@pytest.mark.slow
def test_a_process_that_dies_or_hangs_is_replaced(portal, tool, cause):
    portal.add_bundle("rough", command=rough_stdio.command("stubborn-child"))
    if tool == "hang":
        portal.ok("PATCH", "bundles/rough", {"timeoutSeconds": 2})
    agent = portal.agent()
    pids = json.loads(agent.say("rough__pids"))
    complaint = agent.error_text(f"rough__{tool}")
    assert (cause in complaint, "the outcome is unknown" in complaint) == (True, True)
    eventually(lambda: not any(map(is_alive, pids)))
    assert json.loads(agent.say("rough__pids")) != pids


@pytest.mark.parametrize("carrier", ["line", "event", "body"])
@pytest.mark.slow
def test_a_big_result_arrives_and_one_past_the_limit_is_an_error(portal, upstream, carrier):
    def as_event(call):
        yield from ()
        return text("x" * call.arguments["size"])

    upstream.offer("big")
    upstream.on_call(
        as_event if carrier == "event" else lambda call: text("x" * call.arguments["size"])
    )
    portal.add_bundle(
        "up", **{"command": rough_stdio.command()} if carrier == "line" else upstream.bundle
    )
    agent = portal.agent()
    assert agent.say("up__big", size=2 * MIB) == "x" * 2 * MIB
    assert "limit of 32 MiB" in agent.error_text("up__big", size=32 * MIB + 1)
    assert agent.say("up__big", size=1) == "x"


@pytest.mark.parametrize(
    "ending", [DROP, Reply(iter([b": bye\n\n"]), headers=EVENT_STREAM), Reply(b"", 502)]
)
def test_a_call_that_may_have_run_is_not_sent_again(portal, one_era_upstream, ending):
    one_era_upstream.on_call(lambda call: ending)
    portal.add_bundle("up", **one_era_upstream.bundle)
    assert "the outcome is unknown" in portal.agent().error_text("up__echo")
    assert len(one_era_upstream.called()) == 1


@pytest.mark.slow
def test_a_bundle_that_keeps_failing_fails_fast_and_recovers(portal, upstream):
    portal.add_bundle("up", **upstream.bundle)
    upstream.on_call(lambda call: DROP)
    agent = portal.agent()
    eventually(lambda: "was not sent" in agent.error_text("up__echo"))
    assert len(upstream.called()) == 5
    upstream.on_call(lambda call: text("back"))
    eventually(lambda: not agent.call("up__echo").get("isError"))
    assert agent.say("up__echo") == "back"


def test_calls_past_the_concurrency_limit_wait_their_turn(portal, upstream):
    def status():
        [content] = portal.agent().result("resources/read", {"uri": "router://status"})["contents"]
        return json.loads(content["text"])["connectionPools"]

    release = threading.Event()
    upstream.on_call(lambda call: text(release.wait(WAIT_SECONDS)))
    portal.add_bundle("up", **upstream.bundle, maxConcurrency=2)
    with ThreadPoolExecutor(5) as pool:
        calls = [pool.submit(portal.agent().say, "up__echo") for _ in range(5)]
        eventually(lambda: len(upstream.called()) >= 2 and status()[0]["callsInFlight"] == 5)
        assert len(upstream.called()) == 2
        release.set()
    assert [call.result() for call in calls] == ["True"] * 5


def test_a_key_past_its_rate_gets_429(portal, upstream, era):
    portal.add_bundle("up", **upstream.bundle)
    key = portal.new_key("bundle:up", rateLimitPerMinute=2)
    agent = portal.agent(era=era, key=key)
    replies = [agent.post(agent.message("tools/call", {"name": "up__echo"})) for _ in range(3)]
    replies.append(portal.api("GET", "/api/logs", key=key))
    assert [reply.status_code for reply in replies] == [200, 200, 429, 429]
    assert all(1 <= int(reply.headers["Retry-After"]) <= 60 for reply in replies[2:])
    assert (portal.agent().say("up__echo"), len(upstream.called())) == ("echo", 3)
