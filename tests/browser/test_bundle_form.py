"""A command's options and plain values in the admin's form, in a browser."""

import shlex

import pytest
from playwright.sync_api import expect

from tests.browser.actions import click, press
from tests.servers import rough_stdio


@pytest.mark.once
def test_an_admin_sets_a_commands_folder_limit_and_plain_values(page, portal, tmp_path):
    page.goto("/admin/registry/bundle/add/")
    expect(page.get_by_label("Working folder")).to_be_hidden()
    page.get_by_label("Bundle ID").fill("local")
    page.get_by_label("Kind:").select_option("mcp")
    page.get_by_label("Transport").select_option("stdio")
    page.get_by_label("Command").fill(shlex.join(rough_stdio.command()))
    page.get_by_label("Working folder").fill(str(tmp_path))
    page.get_by_label("Process limit").fill("4")
    rows = page.locator("[data-rows=env]")
    values = rows.get_by_label("Value", exact=True)
    rows.get_by_label("Name").fill("DATA_DIR")
    rows.get_by_label("Secret or plain").select_option("plain")
    expect(values).to_have_attribute("type", "text")
    values.fill("/srv/reports")
    # A new row is a copy of the last one, and must not be plain too.
    click(rows.get_by_role("button", name="Add a row"))
    rows.get_by_label("Name").last.fill("TOKEN")
    expect(values.last).to_have_attribute("type", "password")
    values.last.fill("a-real-secret")
    press(page, "Save")

    expect(page.locator("#sync-panel")).to_contain_text("published")
    expect(values.first).to_have_value("/srv/reports")
    press(page, "Save")
    read = portal.ok("GET", "bundles/local")
    assert (read["cwd"], read["maxProcesses"]) == (str(tmp_path), 4)
    assert read["env"] == {"DATA_DIR": "/srv/reports", "TOKEN": "********"}
