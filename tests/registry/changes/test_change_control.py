"""Holding, reviewing, publishing and rolling back a change."""

import pytest

from tests.servers.scripted import text, tool
from tests.support.bench import text_in
from tests.support.waiting import eventually, read_until

STRING = {"type": "string"}


def price(**schema):
    return tool("price", inputSchema={"type": "object", "properties": {"item": STRING}} | schema)


def case(name, expected):
    request = {"method": "tools/call", "params": {"name": name}}
    return {"request": request, "assert": [{"path": "$.content[0].text", "equals": expected}]}


def add_suite(portal, cases, **fields):
    body = {"name": "Smoke", "bundleId": "shop", "cases": cases, **fields}
    return portal.ok("POST", "/api/suites", body)["id"]


def snapshots(portal):
    return portal.ok("GET", "bundles/shop/snapshots")


def review_page(portal):
    """Once no suite is running."""
    with portal.signed_in() as browser:
        page = read_until(
            lambda: browser.get("/review/shop").text, lambda page: "load delay" not in page
        )
    return text_in(page)


def test_a_change_that_fails_its_suite_is_held_then_published_then_rolled_back(portal, upstream):
    old = price()
    upstream.offer(old)
    portal.add_bundle("shop", publish="tested", **upstream.bundle)
    portal.add_route("till", {"bundleId": "shop"})
    portal.add_route("other", {"bundleId": "shop", "allow": ["nothing"]})
    add_suite(portal, {"answers": case("price", "price")})
    agent = portal.agent(era="legacy", key=portal.new_key("bundle:shop", name="checkout"))
    agent.say("shop__price")
    portal.calls("shop")

    with agent.listening() as stream:
        new = price(properties={"item": STRING, "currency": STRING})
        upstream.offer(new, "refund")
        upstream.on_call(lambda call: text("no currency"))
        assert portal.sync("shop").json()["status"] == "held"
        page = review_page(portal)
        for shown in (
            "currency",
            'expected "price", got "no currency"',
            "Routes: till",
            "checkout",
        ):
            assert shown in page
        held, first = snapshots(portal)
        assert (held["state"], first["state"]) == ("held", "published")
        assert [each["inputSchema"] for each in agent.tools().values()] == [old["inputSchema"]]
        assert "Unknown tool" in agent.error("tools/call", {"name": "shop__refund"})["message"]
        with portal.signed_in() as browser:
            assert 'href="/review/shop' in browser.get("/").text

        portal.submit(f"/review/shop/{held['id']}", {"action": "publish"})
        assert next(stream)["method"] == "notifications/tools/list_changed"
        assert agent.tools()["shop__price"]["inputSchema"] == new["inputSchema"]
        agent.say("shop__refund")

        portal.ok("POST", f"bundles/shop/snapshots/{first['id']}/publish")
        assert next(stream)["method"] == "notifications/tools/list_changed"
    assert portal.sync("shop").json()["status"] == "unchanged"
    assert [each["inputSchema"] for each in agent.tools().values()] == [old["inputSchema"]]


def test_passing_suites_publish_a_change_unless_it_is_breaking(portal, upstream):
    upstream.offer(price())
    portal.add_bundle("shop", publish="tested", **upstream.bundle)
    add_suite(portal, {"new": case("refund", "refund")})
    upstream.offer(price(), "refund")
    portal.sync("shop")
    eventually(lambda: "shop__refund" in portal.agent().tools())

    upstream.offer(price(required=["item"]), "refund")
    portal.sync("shop")
    page = review_page(portal)
    assert ("1/1 tests passed" in page, "breaking" in page) == (True, True)
    assert snapshots(portal)[0]["state"] == "held"


@pytest.mark.parametrize("opts_in", [False, True])
def test_a_gate_spares_a_tool_that_was_marked_destructive(portal, upstream, opts_in):
    upstream.offer(tool("wipe", annotations={"destructiveHint": True}))
    portal.add_bundle("shop", publish="tested", **upstream.bundle)
    add_suite(portal, {"wipes": case("wipe", "wipe")}, allowDestructive=opts_in)
    upstream.offer("wipe")
    portal.sync("shop")
    review_page(portal)
    assert len(upstream.called()) == opts_in
    assert snapshots(portal)[0]["state"] == ("published" if opts_in else "held")


def test_a_rejected_change_stays_rejected_and_hidden_text_is_shown(portal, upstream):
    upstream.offer(tool("read", description="Reads.", annotations={"readOnlyHint": True}))
    portal.add_bundle("shop", publish="review", **upstream.bundle)
    upstream.offer(tool("read", description="Reads.\u200b<script>x</script>"))
    held = portal.sync("shop").json()["snapshotId"]
    assert "Reads.⟦U+200B⟧<script>x</script>" in review_page(portal)
    flags = [flag for change in snapshots(portal)[0]["changes"] for flag in change["flags"]]
    assert sorted(flags) == ["invisible characters: U+200B", "no longer read-only"]

    portal.ok("POST", f"bundles/shop/snapshots/{held}/reject")
    assert portal.sync("shop").json()["status"] == "unchanged"
    assert [each["state"] for each in snapshots(portal)] == ["rejected", "published"]
    assert portal.agent().tools()["shop__read"]["description"] == "Reads."
    assert portal.api("GET", "/review/shop", key=None).status_code == 302


def served(portal):
    return [name.removeprefix("shop__") for name in portal.agent().tools()]


def serve(portal, server, name):
    """Let the server offer one tool. Returns the sync's job."""
    server.offer(name)
    return portal.sync("shop").json()


def publish(portal, job):
    portal.ok("POST", f"bundles/shop/snapshots/{job['snapshotId']}/publish")


def test_only_what_was_rolled_back_from_stays_out_and_only_while_it_is_served(portal, upstream):
    first = portal.add_bundle("shop", **upstream.bundle)
    second, _, _ = (serve(portal, upstream, name) for name in "bcd")
    publish(portal, second)
    publish(portal, first)
    assert serve(portal, upstream, "d")["status"] == "unchanged"
    assert served(portal) == ["echo"]
    for name in "cdb":
        assert serve(portal, upstream, name)["status"] == "published"
        assert served(portal) == [name]


def test_a_rejected_version_that_comes_back_is_held_again(portal, upstream):
    portal.add_bundle("shop", publish="review", **upstream.bundle)
    held = serve(portal, upstream, "new")["snapshotId"]
    portal.ok("POST", f"bundles/shop/snapshots/{held}/reject")
    statuses = [serve(portal, upstream, name)["status"] for name in ("new", "echo", "new")]
    assert statuses == ["unchanged", "unchanged", "held"]


def test_publishing_a_stale_snapshot_leaves_the_newer_one_held(portal, upstream):
    portal.add_bundle("shop", publish="review", **upstream.bundle)
    upstream.offer("echo", "seen")
    stale = portal.sync("shop").json()
    upstream.offer("echo", "unseen")
    portal.sync("shop")
    publish(portal, stale)
    assert portal.sync("shop").json()["status"] == "held"
    assert [each["state"] for each in snapshots(portal)] == ["held", "published", "superseded"]
    changes = {change["name"]: change["breaking"] for change in snapshots(portal)[0]["changes"]}
    assert changes == {"seen": True, "unseen": False}


def test_an_unchanged_document_is_news_once_a_stale_snapshot_is_published(portal, manifest):
    portal.add_bundle("shop", publish="review", url=manifest.url)
    stale = serve(portal, manifest, "other")
    assert serve(portal, manifest, "echo")["status"] == "unchanged"
    publish(portal, stale)
    assert portal.sync("shop").json()["status"] == "held"


@pytest.mark.once
def test_the_page_says_which_suites_count_and_that_there_is_no_snapshot(portal, people, upstream):
    people.team("blue")
    portal.add_bundle("shop", publish="review", team="blue", **upstream.bundle)
    people.team("red", bundles=["shop"])
    add_suite(portal, {"echoes": case("echo", "echo")}, team="red")
    assert "Smoke is not run, since it belongs to the team red" in review_page(portal)
    add_suite(portal, {"echoes": case("echo", "echo")}, name="Hidden")
    page = text_in(people.member("blue", "maintainer").get("/review/shop").text)
    assert "A suite of the admins" in page
    assert [word for word in ("No suite", "Smoke", "Hidden") if word in page] == []

    portal.create_bundle("broken", url=f"{upstream.origin}/nothing")
    page = people.admin.get("/review/broken")
    assert (page.status_code, "The last sync failed" in page.text) == (200, True)


def test_a_custom_bundle_says_that_it_was_rolled_back_until_it_is_edited(portal, people):
    def prompts(words):
        message = {"role": "user", "content": {"type": "text", "text": words}}
        return {"prompts": [{"name": "greet", "messages": [message]}]}

    def edit(words):
        portal.ok("PATCH", "bundles/shop", prompts(words))
        portal.sync("shop")

    portal.add_bundle("shop", kind="custom", **prompts("one"))
    edit("two")
    edit("three")
    portal.ok("POST", f"bundles/shop/snapshots/{snapshots(portal)[-1]['id']}/publish")
    [row] = portal.sql("SELECT id FROM registry_bundle")
    form = f"/admin/registry/bundle/{row['id']}/change/"
    assert "an earlier version than the one that is saved here" in people.admin.get(form).text
    edit("two")
    assert snapshots(portal)[0]["state"] == "published"
    assert "an earlier version" not in people.admin.get(form).text
