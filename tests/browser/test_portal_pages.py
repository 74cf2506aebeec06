"""The review, import, why and team pages, as reviewers, admins and maintainers use them."""

import json

import pytest
from playwright.sync_api import expect

from tests.browser.actions import field, follow, press

pytestmark = pytest.mark.once


def heading(page):
    return page.get_by_role("heading", level=1)


def test_a_stale_review_is_refused_and_a_rollback_is_no_dead_end(page, portal, people, upstream):
    def serve(*names):
        upstream.offer(*names)
        return portal.sync("shop").json()["snapshotId"]

    people.team("blue")
    first = portal.add_bundle("shop", publish="review", team="blue", **upstream.bundle)
    serve("echo", "seen")
    page.goto("/teams/blue")
    follow(page, "Review the change")
    newer = serve("echo", "unseen")
    press(page, "Publish")
    expect(page.get_by_role("status")).to_contain_text("Nothing was done")
    expect(heading(page)).to_have_text(f"shop: snapshot {newer} held")
    expect(field(page, "Differences")).to_contain_text("unseen")
    assert list(portal.agent().tools()) == ["shop__echo"]

    press(page, "Publish")
    expect(heading(page)).to_contain_text("published")
    follow(page, f"Snapshot {first['snapshotId']}")
    press(page, "Roll back to this")
    expect(page.get_by_role("status")).to_contain_text("Agents now see")
    page.goto("/teams/blue/bundles/shop")
    expect(field(page, "Status")).not_to_contain_text("held")
    expect(field(page, "Connect a client")).to_contain_text(f"{portal.url}/mcp/bundles/shop")

    serve("echo", "seen")
    follow(page, "Snapshots")
    press(page, "Reject")
    expect(page.get_by_text("stays out until the server serves something else")).to_be_visible()


def test_an_import_shows_its_changes_refuses_when_stale_and_can_be_reloaded(page, portal, upstream):
    portal.add_bundle("shop", **upstream.bundle)
    server = {"url": upstream.url, "headers": {"X-Pin": "${input:pin}", "X-Key": "hush-hush"}}
    page.goto("/import")
    field(page, "Paste it").fill(json.dumps({"servers": {"shop": server}}))
    press(page, "Preview")
    expect(page.get_by_role("listitem").filter(has_text="“X-Key” is added")).to_be_visible()
    assert "hush-hush" not in page.content()
    field(page, "Value of input:pin").fill("8642")
    portal.ok("PATCH", "bundles/shop", {"displayName": "Theirs"})
    press(page, "Import")
    expect(page.get_by_role("alert")).to_contain_text("someone has changed: shop")
    assert portal.ok("GET", "bundles/shop")["headers"] == {}

    press(page, "Import")
    expect(page.get_by_text("1 updated.")).to_be_visible()
    page.goto(page.url)
    expect(page.get_by_text("1 updated.")).to_be_visible()
    portal.sync("shop")
    assert upstream.requests[-1].headers["X-Pin"] == "8642"


def test_why_follows_a_renamed_tool(page, portal, upstream):
    portal.add_bundle("shop", **upstream.bundle)
    portal.add_route("till", {"bundleId": "shop", "overrides": {"echo": {"name": "say"}}})
    key = portal.ok("POST", "keys", {"name": "agent", "scopes": ["route:till"]})
    page.goto("/")
    follow(page, "Why can't a caller see a tool?")
    field(page, "Caller").select_option(f"key:{key['id']}")
    field(page, "Tool").fill("say")
    press(page, "Explain")
    expect(page.get_by_role("row")).to_contain_text(["has another name", "can use it"])


def test_a_team_keeps_its_last_maintainer_and_refuses_a_stale_page(open_page, page, portal, people):
    def members():
        return portal.ok("GET", "teams/blue")["members"]

    people.team("blue")
    lead, other = people.member("blue", "maintainer"), people.member("blue", "viewer")
    with open_page(portal, lead.client.cookies["sessionid"]) as own:
        own.goto("/teams/blue")
        press(own, f"Remove {lead.name}")
        expect(own.get_by_role("status")).to_contain_text("last maintainer")
        people.set_role("blue", other, "tester")
        press(own, f"Set the role of {other.name}")
        expect(own.get_by_role("status")).to_contain_text(f"{other.name} is now a tester")
        expect(field(own, f"Role of {other.name}")).to_have_value("tester")
        field(own, "Name").fill("ci")
        press(own, "Create key")
        follow(own, "Back to the team")
        expect(field(own, "Team keys")).to_contain_text(f"made by {lead.name}")

    page.goto("/teams/blue")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, f"Remove {lead.name}")
    assert members() == {lead.name: "maintainer", other.name: "tester"}
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, f"Remove {lead.name}")
    expect(page.get_by_role("status")).to_contain_text("is removed")
    assert members() == {other.name: "tester"}
