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
