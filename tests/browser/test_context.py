"""The Code panel, saving a script as a tool, a new route's recommendation, and example jobs."""

import pytest
from playwright.sync_api import expect

from tests.browser.actions import field, follow, press, rendered
from tests.support.waiting import eventually


@pytest.mark.once
def test_a_script_that_worked_becomes_a_tool(page, portal, files):
    page.goto("/bench/code")
    code = 'rows = [await call("files__read", {"tenant": t}) for t in args["tenants"]]\nlen(rows)'
    field(page, "Script").fill(code)
    page.get_by_text("Arguments", exact=True).click()
    field(page, "Arguments").fill('{"tenants": ["a", "b"]}')
    press(page, "Run")
    calls = page.locator(".script-calls li")
    expect(calls).to_contain_text(['{"tenant":"a"}', '{"tenant":"b"}'])
    expect(rendered(page)).to_contain_text("2")
    page.reload()
    expect(field(page, "Script")).to_have_value(code)

    calls.get_by_role("link").first.click()
    follow(page, "A script")
    expect(calls).to_have_count(2)
    follow(page, "Save as tool")
    field(page, "Name").fill("count")
    field(page, "Description").fill("Count the tenants.")
    press(page, "Save tool")
    expect(page.get_by_text("Saved as")).to_be_visible()
    agent = portal.agent()
    eventually(lambda: "scripts__count" in agent.tools())
    assert agent.say("scripts__count", tenants=list("xyz")) == "3"
    assert "tenants" in agent.error_text("scripts__count")

    [bundle] = portal.sql("SELECT id FROM registry_bundle WHERE bundle_id = 'scripts'")
    saved = portal.ok("GET", "bundles/scripts")["tools"]
    page.goto(f"/admin/registry/bundle/{bundle['id']}/change/")
    expect(field(page, "Or a Python script, in place of the URL")).to_have_value(code)
    press(page, "Save")
    expect(page.get_by_text("changed successfully")).to_be_visible()
    assert portal.ok("GET", "bundles/scripts")["tools"] == saved


@pytest.mark.once
def test_a_new_routes_form_recommends_the_settings(page, portal):
    page.goto("/admin/registry/route/add/")
    page.locator("#id_route_key").fill("lean")
    expect(page.locator("#id_mode")).to_have_value("full")
    press(page, "Use the recommended settings")
    press(page, "Save")
    expect(page.get_by_text("added successfully")).to_be_visible()
    wanted = {"mode": "code", "searchDetail": "brief", "maxResultCharacters": 20_000}
    assert wanted.items() <= portal.ok("GET", "routes/lean").items()


def test_an_admin_watches_a_model_write_examples(page, portal, files, models):
    models.register(portal)
    models.script(*['["an example"]'] * 3)
    for bundle, ending in [("files", "for 3 of 3 tools"), ("---------", "Waits for new tools")]:
        page.goto("/admin/testbench/examplejob/add/")
        page.locator("#id_bundle").select_option(label=bundle)
        page.locator("#id_model").select_option(label="p/a")
        press(page, "Start")
        expect(page.locator("#job")).to_contain_text(ending)
        if bundle == "files":
            expect(page.locator("#job")).to_contain_text("30 out, which cost $0.0009")
    press(page, "Stop")
    expect(page.locator("#job")).to_contain_text("Stopped")
