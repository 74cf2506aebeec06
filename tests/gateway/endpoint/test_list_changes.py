"""Changed lists and resources, from the upstream to the clients that listen."""

import pytest

from tests.support.waiting import eventually


@pytest.fixture
def up(portal, one_era_upstream):
    one_era_upstream.offer("echo", resources=[{"uri": "memo:a", "name": "a"}])
    one_era_upstream.announce_changes()
    portal.add_bundle("up", **one_era_upstream.bundle)
    return one_era_upstream


def test_an_announced_change_is_synced_and_then_told(portal, up, era):
    agent = portal.agent(era=era)
    with agent.listening() as stream:
        up.offer("echo", "new")
        up.announce("tools/list_changed")
        assert next(stream)["method"] == "notifications/tools/list_changed"
        assert list(agent.tools()) == ["up__echo", "up__new"]


def test_a_change_announced_on_a_callers_connection_starts_a_sync(portal, up):
    portal.agent().call("up__echo")
    up.offer("new")
    up.announce("tools/list_changed")
    eventually(lambda: list(portal.agent().tools()) == ["up__new"])


def test_a_client_hears_only_of_what_it_can_see(portal, upstream, era):
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("r", {"bundleId": "up", "deny": ["hidden"]})
    with portal.agent("/mcp/r", era).listening() as stream:
        upstream.offer("echo", "hidden")
        portal.sync("up")
        upstream.offer("echo", "hidden", prompts=[{"name": "p"}])
        portal.sync("up")
        assert next(stream)["method"] == "notifications/prompts/list_changed"


def test_a_revoked_keys_stream_ends(portal, era):
    key = portal.ok("POST", "keys", {"name": "brief"})
    with portal.agent(era=era, key=key["key"]).listening() as stream:
        portal.ok("DELETE", f"keys/{key['id']}")
        assert [frame for frame in stream if "method" in frame] == []


def subscribed(server):
    wanted = [call.params["notifications"] for call in server.called("subscriptions/listen")]
    modern = [uri for each in wanted for uri in each.get("resourceSubscriptions", [])]
    return modern + [call.params["uri"] for call in server.called("resources/subscribe")]


@pytest.mark.once
def test_a_subscriber_hears_of_updates_under_its_own_uri(portal, up, era):
    with portal.agent(era=era).listening("mcp://up/memo:a") as stream:
        assert subscribed(up) == ["memo:a"]
        up.announce("resources/updated", uri="memo:a", invented=1)
        update = next(stream)
    assert update["method"] == "notifications/resources/updated"
    assert update["params"].items() >= {"uri": "mcp://up/memo:a", "invented": 1}.items()
    assert ("_meta" in update["params"]) == (era == "modern")


@pytest.mark.once
def test_a_subscription_outlasts_an_edit_of_its_bundle(portal, up, era):
    with portal.agent(era=era).listening("mcp://up/memo:a") as stream:
        portal.ok("PATCH", "bundles/up", {"timeoutSeconds": 20})
        assert next(stream)["params"]["uri"] == "mcp://up/memo:a"
        assert subscribed(up) == ["memo:a"] * 2


@pytest.mark.once
def test_unsubscribing_reaches_the_upstream_when_the_last_one_leaves(portal, new_upstream):
    upstream = new_upstream("legacy")
    upstream.announce_changes()
    portal.add_bundle("up", **upstream.bundle, isolation="shared")
    first, second = (portal.agent(era="legacy") for _ in "ab")
    params = {"uri": "mcp://up/memo:a"}
    first.result("resources/subscribe", params)
    with second.listening(params["uri"]) as stream:
        first.result("resources/unsubscribe", params)
        upstream.announce("resources/updated", uri="memo:a")
        assert (next(stream)["params"], upstream.called("resources/unsubscribe")) == (params, [])
    second.close()
    eventually(lambda: upstream.called("resources/unsubscribe"))


@pytest.mark.once
def test_what_cannot_be_subscribed_to_is_not_promised(portal, upstream):
    upstream.offer(resources=[{"uri": "memo:a", "name": "a"}])
    portal.add_bundle("up", **upstream.bundle)
    legacy = portal.agent(era="legacy")
    assert legacy.greeting["capabilities"]["resources"]["subscribe"] is False
    assert legacy.error("resources/subscribe", {"uri": "mcp://up/memo:a"})["code"] == -32601
    wanted = {"notifications": {"resourceSubscriptions": ["mcp://up/memo:a", "mcp://ghost/x"]}}
    with portal.agent().streaming("subscriptions/listen", wanted) as stream:
        assert next(stream)["params"]["notifications"] == {}


@pytest.mark.slow
@pytest.mark.once
def test_an_absent_subscriber_holds_no_connection_busy_until_it_returns(portal, new_upstream):
    upstream = new_upstream("legacy")
    upstream.announce_changes()
    portal.add_bundle("up", **upstream.bundle)
    agent = portal.agent(era="legacy")
    agent.result("resources/subscribe", {"uri": "mcp://up/memo:a"})
    eventually(lambda: upstream.called("resources/unsubscribe"))
    with agent.listening() as stream:
        assert next(stream)["params"] == {"uri": "mcp://up/memo:a"}
    assert subscribed(upstream) == ["memo:a"] * 2
