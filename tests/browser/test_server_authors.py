"""Saving a search, a conversation and a finding as cases, in a browser."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import click, field, follow, press
from tests.servers import planted
from tests.servers.scripted import tool


def test_a_search_and_a_conversation_become_cases_of_one_suite(page, portal, upstream, models):
    find = tool("find", description="Look up an order.", annotations={"readOnlyHint": True})
    upstream.offer(find, "cancel")
    portal.add_bundle("shop", **upstream.bundle)
    models.register(portal)

    page.goto("/bench/router?query=look+up+an+order")
    follow(page, "Save as test: shop__find")
    press(page, "Save test")
    expect(field(page, "Cases")).to_contain_text('"within": 1')

    models.script([("shop__find", {"id": 7, "api_key": "a-secret"})], "In Oslo.")
    page.goto("/bench/playground")
    field(page, "Model").select_option("p/a")
    field(page, "Message").fill("Where is order {7}?")
    page.keyboard.press("Enter")
    press(page, "Save as eval")
    press(page, "+ Add call")
    form = page.get_by_role("region", name="Save as eval")
    expect(form.get_by_label("Its arguments").first).to_have_value('{"id":7}')
    form.get_by_label("Rule", exact=True).last.select_option("forbidden")
    form.get_by_label("Tool", exact=True).last.fill("cancel")
    form.get_by_label("Trials").fill("2")
    press(page, "Save test")

    models.script([("find", {"id": 7})], "In Oslo.", [("find", {"id": 7}), ("cancel", {})], "Gone.")
    press(page, "Run suite")
    expect(page.locator(".run")).to_contain_text("Total: 1/2 tests passed")
    click(page.get_by_text("Trial 2"))
    expect(page.locator(".trials details[open]")).to_contain_text("It called cancel, which is forb")
    expect(page.locator(".trials details[open] dt").nth(-2)).to_have_text("Not run")


def test_only_a_later_turn_warns_that_its_case_lacks_the_earlier_ones(
    page, portal, upstream, models
):
    upstream.offer("find")
    portal.add_bundle("shop", **upstream.bundle)
    models.register(portal)
    models.script("In Oslo.", "By noon.")
    page.goto("/bench/playground")
    field(page, "Model").select_option("p/a")
    buttons = page.get_by_role("button", name="Save as eval")
    for count, message in enumerate(["Where is it?", "And when?"], 1):
        field(page, "Message").fill(message)
        page.keyboard.press("Enter")
        expect(buttons).to_have_count(count)

    form = page.get_by_role("region", name="Save as eval")
    click(buttons.first)
    expect(form.first).to_contain_text("Where is it?")
    expect(form.first).not_to_contain_text("none of the earlier ones")
    click(buttons.last)
    expect(form.last).to_contain_text("And when?")
    expect(form.last).to_contain_text("none of the earlier ones")


@pytest.mark.once
def test_a_finding_becomes_a_case_with_one_click(page, portal):
    portal.add_bundle("shop", command=planted.command("divides_by_zero"))
    page.goto("/bench/fuzz?server=shop")
    page.get_by_label("Inputs of each kind").fill("5")
    page.get_by_label("Seed").fill("1")
    press(page, "Fuzz")
    expect(page.locator(".run")).to_contain_text('With the arguments {"a":1,"b":0}')
    press(page, "Save as test: internal-error of divides_by_zero")
    follow(page, "Open Fuzz findings")
    expect(field(page, "Cases")).to_contain_text("expect_orderly")
