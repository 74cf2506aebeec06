"""An upstream that turns one caller away: the others go on, and Retry-After arrives."""

from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from gateway.callpath.circuit_breaker import FAILURES_TO_OPEN
from registry.protocol import retry_after
from tests.servers.scripted import text
from tests.servers.web import DROP, Reply
from tests.support.agents import text_of

pytestmark = pytest.mark.once

MEMBER = "toolwharf/retryAfterSeconds"
WAIT = {"Retry-After": "120"}


def assert_says_to_wait(result):
    assert (result["isError"], result["_meta"][MEMBER]) == (True, 120)
    assert "retry in 120 s" in text_of(result)


@pytest.mark.parametrize("ending", [Reply(b"", 403), Reply(b"", 429), Reply(b"", 500), DROP])
def test_one_callers_failures_do_not_shut_out_the_others(portal, upstream, ending):
    upstream.offer("report", "echo")
    upstream.on_call(lambda call: ending if call.arguments else text("fine"))
    portal.add_bundle("up", **upstream.bundle)
    key = portal.new_key("bundle:up")
    for _ in range(FAILURES_TO_OPEN + 1):
        # Each new session is still the same caller.
        portal.agent(era="legacy", key=key).error_text("up__report", huge=True)
    assert portal.agent().say("up__report") == "fine"
    assert portal.agent(key=key).say("up__echo") == "fine"


@pytest.mark.parametrize("status", [403, 429, 503])
def test_retry_after_comes_from_an_mcp_server(portal, upstream, era, status):
    refusal = Reply(b"Slow down", status, WAIT)
    upstream.offer("echo", prompts=[{"name": "hello"}])
    upstream.handlers |= dict.fromkeys(("tools/call", "prompts/get"), lambda call: refusal)
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era=era)
    for _ in range(FAILURES_TO_OPEN + 1):
        assert_says_to_wait(agent.call("up__echo"))
    assert agent.error("prompts/get", {"name": "up__hello"})["data"] == {MEMBER: 120}

    # A new session is refused at its handshake.
    upstream.routes["/mcp"] = refusal
    assert_says_to_wait(portal.agent(era="legacy").call("up__echo"))


def test_retry_after_is_added_to_a_servers_own_error(portal, upstream):
    error = {"code": -32000, "message": "Quota reached", "data": {"plan": "free"}}
    upstream.on_call(lambda call: Reply(upstream.response(call, error=error), 429, WAIT))
    portal.add_bundle("up", **upstream.bundle)
    assert portal.agent().error("tools/call", {"name": "up__echo"}) == {
        "code": -32000,
        "message": "Quota reached (retry in 120 s)",
        "data": {"plan": "free", MEMBER: 120},
    }


def test_retry_after_comes_from_every_kind_of_http_tool(portal, manifest):
    manifest.routes["/echo"] = Reply(b"Slow down", 429, WAIT)
    operation = {"get": {"operationId": "echo"}}
    manifest.routes["/api.json"] = {"openapi": "3.1.0", "paths": {"/echo": operation}}
    portal.add_bundle("shop", url=manifest.url)
    portal.add_bundle("api", kind="openapi", url=f"{manifest.origin}/api.json")
    tools = [{"name": "echo", "endpoint": f"{manifest.origin}/echo"}]
    portal.add_bundle("own", kind="custom", tools=tools)
    for bundle_id in ("shop", "api", "own"):
        assert_says_to_wait(portal.agent().call(f"{bundle_id}__echo"))


def test_retry_after_may_be_a_date_and_nonsense_is_ignored():
    def seconds(value):
        return retry_after.seconds_in({"Retry-After": value})

    in_a_day = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    assert seconds(in_a_day) == pytest.approx(86_400, abs=600)
    assert seconds("Sun Nov  6 08:49:37 1994") == 0
    assert {seconds(value) for value in ("", "soon", "-1", "²", "9" * 5000)} == {None}
