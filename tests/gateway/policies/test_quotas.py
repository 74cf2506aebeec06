"""The action `limit`. Each window is a month, so that a test does not run into the next."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers.manifest import manifest_tool
from tests.servers.scripted import text
from tests.support.agents import text_of
from tests.support.bench import text_in
from tests.support.policies import refused_by
from tests.support.waiting import eventually
from tests.support.webhooks import PATH, wait_for_event


def add_quota(portal, calls, name="quota", **fields):
    portal.add_policy(name, "limit", calls=calls, per="month", **fields)


def left(portal, key="admin"):
    return [each["left"] for each in portal.ok("GET", "/api/quotas", key=key)]


def test_parallel_calls_get_exactly_the_quota_and_learn_when_to_try_again(
    portal, files, web, add_hook
):
    add_hook("quota.reached")
    add_quota(portal, 5, by="all")
    agents = [portal.agent(key=portal.new_key("bundle:files")) for _ in range(4)]
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda agent: agent.call("read"), agents * 3))
    refusals = [result for result in results if result.get("isError")]
    assert (len(files.called()), len(refusals)) == (5, 7)
    seconds = refusals[0]["_meta"]["toolwharf/retryAfterSeconds"]
    assert re.search(
        rf"5 calls a month .* Try again in {seconds} s, at \S+-01T00:00:00Z", text_of(refusals[0])
    )
    assert wait_for_event(web, "quota.reached", "'quota'")["subject"] == "all"
    assert len(portal.sql("SELECT 1 FROM registry_delivery")) == len(web.received(PATH)) == 1

    portal.ok("PATCH", "policies/quota", {"calls": 6})
    assert [refused_by(agents[0], "read") for _ in range(2)] == [None, "quota"]


def test_a_new_key_escapes_nothing_and_the_team_sees_what_is_left(portal, files, people):
    people.team("sales", bundles=["files"])
    people.team("other")
    maintainer = people.member("sales", "maintainer")
    add_quota(portal, 2)
    add_quota(portal, 9, name="not-theirs", match={"teams": ["other"]})
    for path, wanted in (("/account", [None, None, "quota"]), ("/teams/sales/keys", [None])):
        agents = [portal.agent(key=maintainer.new_key(path)) for _ in wanted]
        assert [refused_by(agent, "read") for agent in agents] == wanted
    page = text_in(people.member("sales", "viewer").get("/teams/sales").text)
    assert re.search(r"2 calls a month for the team 'sales', until .*? 1 left", page)
    assert re.search(r"for the user 'viewer-\w+', until .*? 2 left", page)
    assert "not-theirs" not in page
    assert left(portal, maintainer.new_key()) == [0]


def test_each_matching_team_is_charged_or_none_is(portal, files, people):
    for name in ("sales", "support"):
        people.team(name, bundles=["files"])
    member = people.member("sales")
    people.set_role("support", member, "tester")
    add_quota(portal, 2, by="team")
    key = member.new_key()
    portal.agent(key=people.admin.new_key("/teams/support/keys")).say("read")
    assert [refused_by(portal.agent(key=key), "read") for _ in range(3)] == [None, "quota", "quota"]
    assert left(portal, key) == [1, 0]


def test_only_calls_that_are_sent_count(portal, files, manifest):
    add_quota(portal, 9)
    portal.add_policy("no", "deny", match={"tools": ["purge"]})
    manifest.offer(manifest_tool("strict", inputSchema={"type": "object", "required": ["x"]}))
    portal.add_bundle("shop", url=manifest.url)
    agent = portal.agent()
    assert refused_by(agent, "purge") == "no"
    assert "Invalid arguments" in agent.error_text("strict")
    assert left(portal) == [9]
    files.on_call(lambda call: text("No.") | {"isError": True})
    agent.error_text("read")
    assert left(portal) == [8]
    files.stop()
    eventually(lambda: "outcome is unknown" not in agent.error_text("read"))
    [before] = left(portal)
    agent.error_text("read")
    assert left(portal) == [before]


@pytest.mark.once
def test_a_call_of_several_rounds_counts_once(portal, files):
    asks = {"resultType": "input_required", "requestState": "s"}
    files.on_call(lambda call: text("Done") if "requestState" in call.params else asks)
    add_quota(portal, 1)
    agent = portal.agent()
    again = {"name": "read", "arguments": {}, "requestState": agent.call("read")["requestState"]}
    assert text_of(agent.result("tools/call", again)) == "Done"
    assert refused_by(agent, "read") == "quota"


@pytest.mark.once
def test_an_observing_quota_notes_only_the_calls_beyond_it(portal, files):
    add_quota(portal, 1, mode="observe")
    for _ in range(3):
        portal.agent().say("read")
    assert [record["policy"] for record in portal.calls("files", 3)] == [None, "quota", "quota"]
    assert left(portal) == []


@pytest.mark.slow
def test_a_quota_and_an_approval_survive_a_restart(new_portal, upstream):
    portal = new_portal().start()
    portal.add_bundle("up", **upstream.bundle)
    add_quota(portal, 1, match={"callers": ["root"]})
    portal.add_policy("ask", "approve", match={"callers": ["agent"]}, waitSeconds=0)
    key = portal.new_key("bundle:up")
    portal.agent().say("echo")
    approval_id = portal.agent(key=key).call("echo")["_meta"]["toolwharf/approvalId"]
    portal.ok("POST", f"/api/approvals/{approval_id}/approve")
    portal.stop()
    portal.start()
    assert refused_by(portal.agent(), "echo") == "quota"
    assert portal.agent(key=key).say("echo") == "echo"
