"""Adding a bundle in a browser: the box that finds its kind, and the form that follows."""

import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.actions import click, field, press
from tests.servers import rough_stdio
from tests.servers.web import Reply


@pytest.mark.once
def test_an_admin_sets_a_commands_folder_limit_and_plain_values(page, portal, tmp_path):
    page.goto("/admin/registry/bundle/add/?kind=manifest")
    expect(page.get_by_label("Working folder")).to_be_hidden()
    page.get_by_label("Bundle ID").fill("local")
    page.get_by_label("Kind:").select_option("mcp")
    page.get_by_label("Transport").select_option("stdio")
    page.get_by_label("Command:").fill(shlex.join(rough_stdio.command()))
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


@pytest.mark.once
def test_a_server_that_wants_a_key_is_previewed_and_added(page, portal, upstream):
    upstream.offer("find", "wipe")
    upstream.routes["/mcp"] = lambda request: (
        upstream.serve(request)
        if request.headers["Authorization"] == "Bearer the-right-key"
        else Reply(status=401)
    )
    page.goto("/admin/registry/bundle/add/")
    field(page, "URL or command").fill(upstream.url)
    page.keyboard.press("Enter")
    expect(field(page, "Key or token")).to_be_focused()
    page.keyboard.type("the-right-key\n")
    expect(page.get_by_label("Its tools").locator("code")).to_have_text(["find", "wipe"])
    assert portal.ok("GET", "bundles") == []

    press(page, "Continue")
    expect(page.get_by_label("Bundle ID")).to_be_focused()
    page.get_by_label("Bundle ID").fill("shop")
    page.locator("[data-rows=headers]").get_by_label("Name").fill("Authorization")
    expect(page.locator(".field-headers")).to_contain_text("is replaced by the API key")
    page.locator("[data-rows=headers]").get_by_label("Name").fill("")
    expect(page.locator(".field-warnings .notice")).to_have_count(0)
    press(page, "Save")
    expect(page.locator("#sync-panel")).to_contain_text("published")
    assert list(portal.agent().tools()) == ["shop__find", "shop__wipe"]


@pytest.mark.once
def test_a_command_and_its_variables_go_from_the_box_into_the_form(page, portal):
    command = rough_stdio.command()
    page.goto("/admin/registry/bundle/add/")
    field(page, "URL or command").fill(f"REGION=eu TOKEN=a-real-secret {shlex.join(command)}")
    press(page, "Preview")
    expect(page.locator("#finder-result h2")).to_contain_text("MCP server over stdio")
    press(page, "Continue")
    expect(page.locator("[name=env_1]").last).to_have_value("a-real-secret")
    press(page, "Save")
    expect(page.locator("#sync-panel")).to_contain_text("published")
    [saved] = portal.ok("GET", "bundles")
    assert (saved["command"], list(saved["env"])) == (command, ["REGION", "TOKEN"])


@pytest.mark.once
def test_a_maintainer_adds_a_bundle_from_its_url(open_page, portal, people, manifest):
    people.team("blue")
    maintainer = people.member("blue", "maintainer")
    with open_page(portal, maintainer.client.cookies["sessionid"]) as page:
        page.goto("/teams/blue/new-bundle")
        field(page, "Server's address").fill("a-command")
        press(page, "Preview")
        expect(page.locator("#finder-result")).to_contain_text("Only an admin can add a command")
        field(page, "Server's address").fill(manifest.url)
        press(page, "Preview")
        press(page, "Continue")
        field(page, "API key header").fill("X-Key")
        expect(page.locator(".field-api_key_header")).to_contain_text("no API key to send in X-Key")
        press(page, "Save bundle")
        expect(page.locator("#status")).to_contain_text("1 tool")
    assert portal.ok("GET", "bundles/shop")["team"] == "blue"


@pytest.mark.once
@pytest.mark.slow
def test_a_sandbox_goes_from_the_box_to_the_bundle(page, portal):
    folder = str(Path(rough_stdio.__file__).parent)
    page.goto("/admin/registry/bundle/add/")
    field(page, "URL or command").fill(shlex.join(rough_stdio.command()))
    box = page.locator(".finder")
    expect(box.get_by_label("Folders to read, one a line")).to_be_hidden()
    box.get_by_label("Sandbox", exact=True).select_option("offline")
    box.get_by_label("Folders to read, one a line").fill(folder)
    press(page, "Preview")
    press(page, "Continue")
    page.get_by_label("Bundle ID").fill("local")
    page.get_by_label("Caller's identity").select_option("jwt")
    press(page, "Save")
    expect(page.locator("#sync-panel")).to_contain_text("published")
    press(page, "Save")
    read = portal.ok("GET", "bundles/local")
    assert read["sandbox"] == {"read": [folder], "write": [], "network": False}
    assert read["identity"] == "jwt"
