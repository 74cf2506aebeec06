"""From a new member's sign-in to a real call, with no admin on the way."""

import re

from playwright.sync_api import expect

from tests.browser.actions import click, field, follow, press
from tests.support.bench import PASSWORD


def test_a_new_member_finds_a_tool_asks_for_it_and_calls_it(portal, people, office, open_page):
    people.team("sales")
    people.team("facilities")
    portal.add_bundle("office", team="facilities", discoverable=True, **office.bundle)
    owner, lead = (people.member(team, "maintainer") for team in ("facilities", "sales"))

    def page_of(person):
        return open_page(portal, person.client.cookies["sessionid"])

    with open_page(portal) as page, page_of(owner) as owners, page_of(lead) as leads:
        owners.goto("/approvals")
        page.goto(lead.invite("sales", "member"))
        page.locator("[name=username]").fill(f"new-{lead.name}")
        for name in ("password1", "password2"):
            page.locator(f"[name={name}]").fill(PASSWORD)
        click(page.get_by_role("button", name=re.compile("join", re.IGNORECASE)))
        expect(page.get_by_role("heading", name="Catalog")).to_be_visible()
        press(page, "Create a personal key")
        key = page.locator("#new-key").inner_text()

        field(page, "Search the catalog").fill("weather")
        press(page, "Search")
        follow(page, "get_forecast")
        field(page, "Reason").fill("To plan visits to customers.")
        press(page, "Ask for access")
        expect(page.locator(".badge-pending")).to_be_visible()

        expect(owners.get_by_text("To plan visits to customers.")).to_be_visible()
        expect(owners.locator("#approval-count")).to_have_text("1")
        press(owners, "Approve")
        page.reload()
        expect(page.locator(".badge-approved")).to_be_visible()

        leads.goto("/")
        follow(leads, "sales")
        follow(leads, "Add route")
        field(leads, "Route key").fill("visits")
        expect(leads.locator("#cost")).to_contain_text("0 tools.")
        leads.get_by_label(re.compile(r"^\s*get_forecast")).check()
        expect(leads.locator("#cost")).to_contain_text("1 tool. The listing takes")
        press(leads, "Save route")

        follow(page.get_by_role("navigation", name="Main"), "Catalog")
        follow(page, "visits")
        url = page.locator(".urls code").inner_text()

    agent = portal.agent(url.removeprefix(portal.url), key=key)
    assert list(agent.tools()) == ["office__get_forecast"]
    assert agent.say("office__get_forecast") == "get_forecast"
    assert len(office.called()) == 1
