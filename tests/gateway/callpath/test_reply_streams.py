"""An upstream's event streams: noise is skipped, and a stream that is cut is resumed."""

import time

import pytest

from registry.outbound.http import unrestricted_http
from registry.transports.endpoints import RemoteEndpoint
from registry.transports.streamable_http import MAX_RESUME_FAILURES
from testbench.raw_client.servers import Connector, ServerSpec
from tests.servers.scripted import EVENT_STREAM, event, text
from tests.servers.scripted_sse import ScriptedSse
from tests.servers.web import DROP, Reply
from tests.support.commands import forked
from tests.support.processes import listening, reserved_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

NOISE = b"data: ping\n\ndata: [keep-alive]\n\ndata: \xff\n\ndata: 7\n\ndata:  \n\n: comment\n\n"


def closed(body):
    return Reply(body, headers=EVENT_STREAM)


def cut(body):
    """A stream whose connection drops before its last chunk."""
    chunk = b"%x\r\n%b\r\n" % (len(body), body)
    return Reply(iter([chunk]), headers=EVENT_STREAM | {"Transfer-Encoding": "chunked"})


def answer(upstream):
    return event(upstream.response(upstream.called()[-1], result=text("done")))


def resumptions(upstream):
    ids = [request.headers["Last-Event-ID"] for request in upstream.requests]
    return list(filter(None, ids))


def on_resume(upstream, reply_for):
    """`reply_for` takes the Last-Event-ID. The server has no stream outside a call."""

    def serve(request):
        last_id = request.headers["Last-Event-ID"]
        return reply_for(last_id) if last_id else Reply(b"", 405)

    upstream.handlers["GET"] = serve


def without_sessions(upstream):
    upstream.sessions[None] = {}

    def serve(request):
        reply = upstream.serve(request)
        if isinstance(reply, Reply):
            reply.headers.pop("Mcp-Session-Id", None)
        return reply

    upstream.routes["/mcp"] = serve


def test_events_that_are_not_json_are_skipped(portal, one_era_upstream):
    upstream = one_era_upstream

    def serve(request):
        reply = upstream.serve(request)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if reply.status != 200 or not isinstance(reply.body, dict):
            return reply
        return Reply(NOISE + event(reply.body), headers=reply.headers | EVENT_STREAM)

    upstream.routes["/mcp"] = serve
    assert portal.add_bundle("up", **upstream.bundle)["problems"] == []
    assert portal.agent().say("up__echo") == "echo"


def test_over_sse_noise_is_skipped_and_broken_messages_are_named(portal):
    with ScriptedSse(noise=NOISE + b'data: {"method": "notifications/mess\n\n') as upstream:
        [problem] = portal.add_bundle("up", **upstream.bundle)["problems"]
        assert "not valid JSON. It was skipped" in problem["message"]
        agent = portal.agent()
        assert agent.say("up__echo") == "echo"
        upstream.noise = b'data: {"jsonrpc": "2.0", "id": 3, "result": {oops\n\n'
        assert "an event that is not valid JSON" in agent.error_text("up__echo")


@pytest.mark.parametrize(("end", "has_sessions"), [(cut, True), (cut, False), (closed, False)])
def test_a_stream_with_ids_is_resumed_and_the_call_runs_once(
    portal, new_upstream, end, has_sessions
):
    upstream = new_upstream("legacy")
    if not has_sessions:
        without_sessions(upstream)
    # The event that is cut in two has not been received.
    upstream.on_call(lambda call: end(b'id: 1\nretry: 50\ndata:\n\nid: 2\ndata: {"res'))
    on_resume(upstream, lambda last: end(b"id: 2\ndata:\n\n" if last == "1" else answer(upstream)))
    portal.add_bundle("up", **upstream.bundle)
    assert portal.agent().say("up__echo") == "done"
    assert (resumptions(upstream), len(upstream.called())) == (["1", "2"], 1)


def test_resuming_waits_as_long_as_the_server_asks_and_outlasts_a_failure(portal, new_upstream):
    upstream = new_upstream("legacy")
    times = []

    def start(call):
        times.append(time.monotonic())
        return closed(b"id: 1\nretry: 1100\ndata:\n\n")

    def resume(last_id):
        times.append(time.monotonic())
        replies = {2: closed(b"retry: 50\n\n"), 3: Reply(b"", 502)}
        return replies.get(len(times)) or closed(answer(upstream))

    upstream.on_call(start)
    on_resume(upstream, resume)
    portal.add_bundle("up", **upstream.bundle)
    assert portal.agent().say("up__echo") == "done"
    assert times[1] - times[0] > 1.05


@pytest.mark.parametrize(
    ("reply", "attempts", "cause"),
    [
        (Reply(b"", 404), 1, "HTTP 404"),
        (Reply(b"", 401), 1, "HTTP 401"),
        (Reply(b"", 503), MAX_RESUME_FAILURES, "HTTP 503"),
    ],
)
def test_a_stream_that_cannot_be_resumed_leaves_the_outcome_unknown(
    portal, new_upstream, reply, attempts, cause
):
    upstream = new_upstream("legacy")
    upstream.on_call(lambda call: cut(b"id: 1\nretry: 50\ndata:\n\n"))
    on_resume(upstream, lambda last: reply)
    portal.add_bundle("up", **upstream.bundle)
    error = portal.agent().error_text("up__echo")
    assert all(part in error for part in ("could not be resumed", cause, "outcome is unknown"))
    assert (len(resumptions(upstream)), len(upstream.called())) == (attempts, 1)


def test_a_server_that_is_gone_may_still_have_run_the_call(portal, new_upstream):
    upstream = new_upstream("legacy")

    def stop(last_id):
        upstream.stop()
        return DROP

    upstream.on_call(lambda call: cut(b"id: 1\nretry: 50\ndata:\n\n"))
    on_resume(upstream, stop)
    portal.add_bundle("up", **upstream.bundle)
    error = portal.agent().error_text("up__echo")
    assert ("could not connect" in error, "outcome is unknown" in error) == (True, True)


@pytest.mark.parametrize(("server_era", "first"), [("modern", b"id: 1\n\n"), ("legacy", b":\n\n")])
def test_a_modern_stream_or_one_without_ids_is_not_resumed(portal, new_upstream, server_era, first):
    upstream = new_upstream(server_era)
    upstream.on_call(lambda call: cut(first))
    portal.add_bundle("up", **upstream.bundle)
    assert "outcome is unknown" in portal.agent().error_text("up__echo")
    assert (resumptions(upstream), len(upstream.called())) == ([], 1)


def test_the_stream_outside_calls_is_reopened_after_a_proxys_error(portal, new_upstream):
    upstream = new_upstream("legacy")
    replies = iter([cut(b"id: 1\nretry: 50\ndata:\n\n"), Reply(b"", 502)])
    upstream.handlers["GET"] = lambda request: next(replies, Reply(b"", 405))
    portal.add_bundle("up", **upstream.bundle)
    portal.agent().say("up__echo")
    eventually(lambda: resumptions(upstream) == ["1", "1"])


async def test_the_checkers_client_resumes_a_stream_that_is_cut(new_upstream):
    upstream = new_upstream("legacy")
    upstream.on_call(lambda call: cut(b"id: 1\nretry: 50\ndata:\n\n"))
    on_resume(upstream, lambda last: closed(answer(upstream)))
    async with unrestricted_http() as http:
        connector = Connector(ServerSpec(RemoteEndpoint(http, upstream.url, {})), {})
        client = await connector.open_any()
        assert (await client.ask("tools/call", {"name": "echo"})).result == text("done")
        await connector.close()
    assert (client.violations, len(upstream.called())) == ({}, 1)


@pytest.mark.slow
def test_the_sdks_event_store_gives_the_answer_of_a_closed_stream(portal):
    port = reserved_port()
    with listening(forked("tests.servers.resumable", port), port):
        portal.add_bundle("up", kind="mcp", url=f"http://127.0.0.1:{port}/mcp", era="legacy")
        agent = portal.agent()
        assert agent.say("up__count") == "0 runs, 0 replays"
        assert agent.say("up__count") == "1 runs, 1 replays"
