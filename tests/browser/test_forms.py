"""What every form of a page has: it acts once, outlasts its session, and refuses when stale."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import field, press
from tests.support.bench import PASSWORD

pytestmark = pytest.mark.once


def key_names(portal):
    return [key["name"] for key in portal.ok("GET", "keys")]


def test_a_double_click_and_a_reload_make_one_key_whose_secret_is_in_view(page, portal, people):
    people.team("blue")
    page.goto("/teams/blue")
    field(page, "Name").fill("clicked")
    page.get_by_role("button", name="Create key").dblclick()
    expect(page.locator("#new-key")).to_be_in_viewport()
    expect(page.get_by_label("Connect a client")).to_contain_text(f"{portal.url}/mcp")
    page.reload()
    expect(page.get_by_text("The secret was shown only once")).to_be_visible()
    assert key_names(portal).count("clicked") == 1


def test_a_form_outlasts_its_session(open_page, portal, people):
    people.team("blue")
    member = people.member("blue")
    with open_page(portal, member.client.cookies["sessionid"], allows_errors=True) as page:
        page.goto("/account")
        field(page, "Name").fill("patient")
        member.post("/logout")
        press(page, "Create key")
        expect(page.get_by_role("heading", name="Your form is not sent yet")).to_be_visible()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Sign in in a new tab").click()
        opened.value.locator("[name=username]").fill(member.name)
        opened.value.locator("[name=password]").fill(PASSWORD)
        press(opened.value, "Sign in")
        assert "patient" not in key_names(portal)
        press(page, f"Send it as {member.name}")
        expect(page.locator("#new-key")).to_be_visible()
    assert key_names(portal).count("patient") == 1


def test_a_stale_page_is_refused_with_the_newer_state_and_can_then_overwrite(page, portal):
    bundle = {"bundleId": "shop", "kind": "mcp", "url": "http://127.0.0.1:9/", "enabled": False}
    portal.ok("POST", "bundles", bundle)
    [row] = portal.sql("SELECT id FROM registry_bundle")
    page.goto(f"/admin/registry/bundle/{row['id']}/change/")
    portal.ok("PATCH", "bundles/shop", {"displayName": "Theirs", "apiKey": "their-new-secret"})
    page.locator("#id_display_name").fill("Mine")
    press(page, "Save")
    expect(page.locator(".errorlist.nonfield")).to_contain_text("Display name is now “Theirs”.")
    assert "their-new-secret" not in page.content()
    assert portal.ok("GET", "bundles/shop")["displayName"] == "Theirs"
    press(page, "Save")
    expect(page.get_by_text("changed successfully")).to_be_visible()
    assert portal.ok("GET", "bundles/shop")["displayName"] == "Mine"
