"""The admin's pages, in a browser."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.actions import briefly_shown, click, field, press
from tests.servers.manifest import manifest_tool
from tests.servers.web import Reply
from tests.support.agents import Agent
from tests.support.waiting import WAIT_SECONDS


def shown_fields(page):
    labels = page.locator(".form-row:visible label").all_inner_texts()
    return {label.rstrip(":") for label in labels}


@pytest.mark.once
def test_an_admin_goes_from_an_empty_portal_to_a_working_client(page, portal, manifest):
    manifest.offer(manifest_tool("a", endpoint=...), manifest_tool("b", endpoint=...))
    page.goto("/")
    click(page.get_by_role("link", name="Add a bundle"))
    field(page, "URL or command").fill(manifest.url)
    press(page, "Preview")
    expect(page.locator("#finder-result")).to_contain_text("Tool a: it has no endpoint")
    press(page, "Continue")
    rows = page.locator("[data-rows=endpoints]")
    for name in ("a", "mistake", "b"):
        rows.get_by_label("Tool").last.fill(name)
        rows.get_by_label("URL or path").last.fill("/echo")
        click(rows.get_by_role("button", name="Add a row"))
    click(rows.get_by_role("button", name="Remove").nth(1))
    press(page, "Save")
    expect(page.locator("#sync-panel")).to_contain_text("published")
    assert portal.ok("GET", "bundles/shop")["endpoints"] == {"a": "/echo", "b": "/echo"}

    page.goto("/")
    click(page.get_by_role("link", name="Add a route"))
    page.get_by_label("Route key").fill("team")
    page.locator("#id_selections-0-bundle").select_option(label="shop")
    page.locator("#id_selections-0-deny").fill("b")
    press(page, "Save")

    page.goto("/")
    click(page.get_by_role("link", name="Create key"))
    page.get_by_label("Name").fill("agent")
    press(page, "Save")
    key = page.locator("#new-key").inner_text()

    page.goto("/")
    card = page.locator("#route-team")
    expect(card).to_contain_text("healthy")
    card.get_by_label("Client").select_option("Cursor")
    card.get_by_label("Signs in by").select_option("Key")
    # The choice is remembered.
    page.reload()
    with briefly_shown(page, "Copied"):
        click(card.locator("[data-client]").get_by_role("button", name="Copy"))
    server = json.loads(page.evaluate("navigator.clipboard.readText()"))["mcpServers"]["team"]
    assert server["headers"] == {"Authorization": "Bearer YOUR_KEY"}
    assert list(Agent(portal.http, server["url"], key, "modern").tools()) == ["shop__a"]


@pytest.mark.once
def test_the_form_shows_only_the_fields_of_its_kind(page):
    varying = {"URL", "Endpoint mappings", "API key", "Transport", "Command", "Environment"}
    page.goto("/admin/registry/bundle/add/")
    assert shown_fields(page) == set()
    press(page, "Fill in the form yourself")
    assert shown_fields(page) & varying == {"URL", "Endpoint mappings", "API key"}
    page.get_by_label("Kind:").select_option("mcp")
    assert shown_fields(page) & varying == {"URL", "API key", "Transport", "Command"}
    page.get_by_label("Command:").fill("server")
    assert shown_fields(page) & varying == {"URL", "Transport", "Command", "Environment"}
    page.get_by_label("Transport").select_option("stdio")
    assert shown_fields(page) & varying == {"Transport", "Command", "Environment"}


@pytest.mark.slow
def test_syncs_show_their_status_live(page, portal, manifest):
    portal.add_bundle("shop", url=manifest.url)
    go_on = threading.Semaphore(0)
    manifest.routes["/manifest"] = lambda request: (
        go_on.acquire(timeout=WAIT_SECONDS) and manifest.document
    )
    page.goto("/admin/registry/bundle/")
    row = page.locator("#result_list tbody tr")

    manifest.document["bundleId"] = "<b>other</b>"
    click(row.get_by_role("button", name="Sync Manifest"))
    expect(row).to_contain_text("running")
    go_on.release()
    expect(row).to_contain_text('bundleId is "<b>other</b>"')
    expect(row).to_contain_text("degraded")

    manifest.document["bundleId"] = "shop"
    manifest.offer("a", "b", "c")
    row.get_by_role("checkbox").check()
    page.locator("select[name=action]").select_option("sync_selected")
    click(page.get_by_role("button", name="Go"))
    expect(row).to_contain_text("running")
    go_on.release()
    expect(row.locator(".field-tools")).to_have_text("3")

    click(row.get_by_role("link", name="shop"))
    click(page.get_by_role("button", name="Sync Manifest"))
    expect(page.locator("#sync-panel")).to_contain_text("running")
    go_on.release()
    expect(page.locator("#sync-panel")).to_contain_text("unchanged")


@pytest.mark.once
@pytest.mark.slow
def test_the_api_page_can_make_a_request(page):
    page.goto("/api/docs")
    click(page.locator("#operations-routes-routes_list"))
    click(page.get_by_role("button", name="Try it out"))
    click(page.get_by_role("button", name="Execute"))
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text("200")


@pytest.mark.once
@pytest.mark.slow
def test_a_custom_bundle_is_typed_and_uploaded(page, portal, tmp_path):
    (tmp_path / "guide.md").write_text("\n# Guide")
    page.goto("/admin/registry/bundle/add/")
    press(page, "Define a custom bundle")
    page.get_by_label("Bundle ID").fill("own")
    prompt = page.locator("[data-rows=custom_prompts]")
    prompt.get_by_label("Name").fill("greet")
    prompt.get_by_label("Arguments").fill("who, how?")
    prompt.get_by_label("Text with").fill("Greet {{who}}\n{{how}}")
    page.get_by_label("Upload resources").set_input_files(tmp_path / "guide.md")
    press(page, "Save")
    expect(page.locator("#sync-panel")).to_contain_text("published")
    saved = portal.ok("GET", "bundles/own")
    press(page, "Save")
    expect(page.locator(".messagelist")).to_contain_text("changed successfully")
    assert portal.ok("GET", "bundles/own") == saved

    agent = portal.agent()
    [message] = agent.result("prompts/get", {"name": "own__greet", "arguments": {"who": "all"}})[
        "messages"
    ]
    [guide] = agent.result("resources/read", {"uri": "mcp://own/guide.md"})["contents"]
    assert (message["content"]["text"], guide["text"]) == ("Greet all\n", "\n# Guide")


@pytest.mark.once
def test_the_route_form_shows_its_tools_and_warns_of_rules_that_match_nothing(
    page, portal, upstream
):
    upstream.offer("find", "wipe")
    portal.add_bundle("shop", **upstream.bundle)
    page.goto("/admin/registry/route/add/")
    tools = page.get_by_role("region", name="Resulting tools").locator("code")
    selection = page.locator("#selections-0")
    page.get_by_label("Route key").fill("team")
    page.locator("#id_selections-0-bundle").select_option(label="shop")
    expect(tools).to_have_text(["shop__find", "shop__wipe"])

    deny = selection.locator(".field-deny")
    deny.locator("textarea").fill("shop__wipe")
    expect(deny).to_contain_text("Use the server's original one, such as “wipe”.")
    deny.locator("textarea").fill("")
    deny.get_by_label("Add a tool by name").focus()
    expect(page.locator("#tool-names option").last).to_have_attribute("value", "wipe")
    page.keyboard.type("wipe\n")
    field(selection, "Tool").fill("find")
    field(selection, "New name").fill("look_up")
    expect(tools).to_have_text(["look_up"])
    expect(page.locator(".field-warnings .notice")).to_have_count(0)
    press(page, "Save")
    assert list(portal.agent("/mcp/team").tools()) == ["look_up"]


@pytest.mark.once
def test_a_webhooks_test_uses_what_is_typed_and_keeps_it(page, portal, web):
    web.routes["/new"] = Reply()
    page.goto("/admin/registry/webhook/add/")
    page.get_by_label("Name:").fill("typed")
    page.get_by_label("URL:").fill(f"{web.origin}/new")
    press(page, "Test")
    expect(page.locator("#test-result")).to_have_text("The test was delivered.")
    expect(page.get_by_label("URL:")).to_have_value(f"{web.origin}/new")
    assert "'typed'" in web.received("/new")[0].json["text"]
    page.get_by_label("URL:").fill(f"{web.origin}/other")
    expect(page.locator("#test-result")).to_be_empty()
    assert portal.sql("SELECT id FROM registry_webhook WHERE name = 'typed'") == []


@pytest.mark.once
def test_a_reviewed_change_is_no_longer_shown_as_held(page, portal, upstream):
    portal.add_bundle("shop", **upstream.bundle)
    portal.ok("PATCH", "bundles/shop", {"publish": "review"})
    for verdict, status in (("reject", "not published"), ("publish", "published")):
        upstream.offer(f"to_{verdict}")
        snapshot = portal.sync("shop").json()["snapshotId"]
        page.goto("/admin/registry/bundle/")
        cell = page.locator(".field-sync_status")
        expect(cell.locator(".badge")).to_have_text("held")
        expect(cell).to_contain_text("Review")
        portal.ok("POST", f"bundles/shop/snapshots/{snapshot}/{verdict}")
        page.reload()
        expect(cell.locator(".badge")).to_have_text(status)
        expect(cell).not_to_contain_text("Review")
    click(page.get_by_role("link", name="shop"))
    expect(page.locator("#sync-panel")).to_contain_text("Snapshots")
    expect(page.get_by_role("button", name="Sync", exact=True)).to_be_visible()
