"""What happens between a request and its result: progress, logs, questions and cancelling."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.mid_call import CALL, CAPABLE, asking, progress, retry_of
from tests.servers.scripted import PREFIX, text
from tests.support.waiting import WAIT_SECONDS, eventually

QUESTIONS = {
    "elicitation/create": {"action": "accept", "content": {"n": 2**60}},
    "sampling/createMessage": {
        "role": "assistant",
        "model": "m",
        "content": {"type": "text", "text": "hi"},
    },
    "roots/list": {"roots": [{"uri": "file:///work"}]},
}


@pytest.fixture
def up(portal, one_era_upstream):
    one_era_upstream.greeting["capabilities"]["logging"] = {}
    one_era_upstream.handlers["logging/setLevel"] = lambda call: {}
    portal.add_bundle("up", **one_era_upstream.bundle)
    return one_era_upstream


@pytest.mark.once
def test_progress_comes_before_the_result_with_the_callers_token(portal, up, era):
    seen = threading.Event()

    def work(call):
        yield progress(call, progress=1, invented=True)
        return text(seen.wait(WAIT_SECONDS))

    up.on_call(work)
    with portal.agent(era=era).streaming(
        "tools/call", CALL | {"_meta": {"progressToken": "mine"}}
    ) as stream:
        assert next(stream)["params"] == {"progressToken": "mine", "progress": 1, "invented": True}
        seen.set()
        assert next(stream)["result"]["content"][0]["text"] == "True"


@pytest.mark.once
@pytest.mark.slow
def test_log_messages_follow_the_clients_level(portal, up, era):
    def work(call):
        for level in ("debug", "error"):
            yield {"method": "notifications/message", "params": {"level": level, "data": "x"}}
        return text("done")

    def levels(**meta):
        return [
            frame["params"]["level"]
            for frame in agent.exchange("tools/call", CALL | {"_meta": meta})[:-1]
        ]

    up.on_call(work)
    agent = portal.agent(era=era)
    assert levels() == (["debug", "error"] if era == "legacy" else [])
    if era == "legacy":
        agent.result("logging/setLevel", {"level": "warning"})
    assert levels(**{f"{PREFIX}logLevel": "warning"} if era == "modern" else {}) == ["error"]
    told = [call.params["level"] for call in up.called("logging/setLevel")]
    assert (told or [up.called()[-1].meta[f"{PREFIX}logLevel"]]) == ["warning"]


@pytest.mark.once
def test_cancelling_reaches_the_upstream_and_other_calls_go_on(portal, up, era):
    hung_up = threading.Event()

    def work(call):
        if call.arguments:
            return text("quick")
        yield progress(call, progress=0)
        if call.http.wait_for_hang_up():
            hung_up.set()

    up.on_call(work)
    agent = portal.agent(era=era)
    with agent.streaming("tools/call", CALL | {"_meta": {"progressToken": 1}}, id="slow") as stream:
        next(stream)
        assert agent.say("up__echo", quick=True) == "quick"
        if era == "legacy":
            agent.notify("notifications/cancelled", {"requestId": "slow"})
            assert list(stream) == []
    assert hung_up.wait(WAIT_SECONDS)
    if up.eras == ("legacy",):
        notice = eventually(
            lambda: [n for n in up.notices if n["method"] == "notifications/cancelled"]
        )
        assert notice[0]["params"]["requestId"] == up.called()[0].id
    assert agent.say("up__echo", quick=True) == "quick"
    assert portal.calls("up", 3)[0]["outcome"] == "cancelled"


@pytest.mark.parametrize("method", QUESTIONS)
@pytest.mark.once
def test_questions_cross_eras(portal, up, era, method):
    asking(up, method)
    agent = portal.agent(era=era, capabilities=CAPABLE)
    if era == "legacy":
        with agent.streaming("tools/call", CALL) as stream:
            question = next(stream)
            agent.answer(question, QUESTIONS[method])
            result = next(stream)["result"]
    else:
        asked = agent.result("tools/call", CALL)
        [question] = asked["inputRequests"].values()
        result = agent.result("tools/call", retry_of(asked, QUESTIONS[method]))
    assert (question["method"], question["params"]) == (method, {"invented": 1})
    assert json.loads(result["content"][0]["text"]) == QUESTIONS[method]
    assert len(up.called()) == (1 if up.eras == ("legacy",) else 2)


@pytest.mark.once
def test_a_client_is_not_asked_what_it_did_not_declare(portal, new_upstream, era):
    upstream = new_upstream("legacy")
    asking(upstream, "sampling/createMessage")
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era=era, capabilities={"elicitation": {}, "tasks": {}})
    assert "does not support sampling" in agent.say("up__echo")
    assert upstream.called()[0].session["hello"]["capabilities"] == {"elicitation": {}}


@pytest.mark.once
def test_a_shared_connection_declares_and_relays_no_question(portal, new_upstream, era):
    upstream = new_upstream("legacy")
    asking(upstream, "elicitation/create")
    portal.add_bundle("up", **upstream.bundle, isolation="shared")
    assert "No client is there" in portal.agent(era=era, capabilities=CAPABLE).say("up__echo")
    assert upstream.called()[0].session["hello"]["capabilities"] == {}


def test_request_state_works_for_its_own_caller_and_call_only(portal, up):
    up.offer("echo", "other")
    portal.sync("up")
    asking(up, "roots/list")
    owner = portal.agent(capabilities=CAPABLE)
    retry = retry_of(owner.result("tools/call", CALL), {"roots": []})
    assert "inner state" not in retry["requestState"]
    stranger = portal.agent(key=portal.new_key("bundle:up"), capabilities=CAPABLE)
    forged = [
        {"name": "up__other"},
        {"arguments": {"amount": 1000}},
        *({"requestState": s} for s in (retry["requestState"] + "x", "inner state", 7)),
    ]
    for agent, change in [(stranger, {}), *((owner, change) for change in forged)]:
        assert agent.error("tools/call", retry | change)["code"] == -32602
    assert len(up.called()) == 1
    assert owner.result("tools/call", retry)["resultType"] == "complete"


def test_a_parked_call_asks_again_until_answered_and_resumes_once(portal, new_upstream):
    upstream = new_upstream("legacy")
    asking(upstream, "roots/list")
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(capabilities=CAPABLE)
    first = agent.result("tools/call", CALL)
    again = agent.result("tools/call", CALL | {"requestState": first["requestState"]})
    assert again["inputRequests"] == first["inputRequests"]
    retry = retry_of(again, {"roots": []})
    agent.result("tools/call", retry)
    assert (agent.error("tools/call", retry)["code"], len(upstream.called())) == (-32602, 1)


def test_only_the_session_that_was_asked_can_answer(portal, up):
    asking(up, "roots/list")
    owner, stranger = (
        portal.agent(era="legacy", key=portal.new_key("bundle:up"), capabilities=CAPABLE)
        for _ in "ab"
    )
    with owner.streaming("tools/call", CALL) as stream:
        question = next(stream)
        stranger.answer(question, {"roots": ["stranger"]})
        owner.answer(question, {"roots": ["owner"]})
        assert "owner" in next(stream)["result"]["content"][0]["text"]


@pytest.mark.once
def test_changed_roots_are_passed_on(portal, new_upstream):
    upstream = new_upstream("legacy")
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era="legacy", capabilities={"roots": {"listChanged": True}})
    agent.call("up__echo")
    agent.notify("notifications/roots/list_changed")
    eventually(lambda: upstream.notices[-1]["method"] == "notifications/roots/list_changed")


@pytest.mark.once
def test_two_calls_with_one_id_are_never_swapped(portal, up, era):
    release = threading.Event()
    up.on_call(
        lambda call: (
            (call.arguments["n"] or release.wait(WAIT_SECONDS)) and text(call.arguments["n"])
        )
    )
    agent = portal.agent(era=era)

    def send(n):
        return agent.post(agent.message("tools/call", CALL | {"arguments": {"n": n}}, id=1)).json()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(send, 0)
        eventually(up.called)
        second = send(1)
        release.set()
    assert first.result()["result"]["content"] == text(0)["content"]
    if era == "legacy":
        assert "still in progress" in second["error"]["message"]
    else:
        assert second["result"]["content"] == text(1)["content"]
