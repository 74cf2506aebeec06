"""The admin's pages, in a browser."""

import json
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.actions import briefly_shown, click, press
from tests.servers.manifest import manifest_tool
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
    page.get_by_label("Bundle ID").fill("shop")
    page.get_by_label("URL:", exact=True).fill(manifest.url)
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
    click(card.get_by_role("tab", name="Cursor"))
    with briefly_shown(page, "Copied"):
        click(card.get_by_role("tabpanel", name="Cursor").get_by_role("button", name="Copy"))
    server = json.loads(page.evaluate("navigator.clipboard.readText()"))["mcpServers"]["team"]
    assert server["headers"] == {"Authorization": "Bearer YOUR_KEY"}
    assert list(Agent(portal.http, server["url"], key, "modern").tools()) == ["shop__a"]


@pytest.mark.once
def test_the_form_shows_only_the_fields_of_its_kind(page):
    varying = {"URL", "Endpoint mappings", "API key", "Transport", "Command", "Environment"}
    page.goto("/admin/registry/bundle/add/")
    assert shown_fields(page) & varying == {"URL", "Endpoint mappings", "API key"}
    page.get_by_label("Kind").select_option("mcp")
    assert shown_fields(page) & varying == {"URL", "API key", "Transport"}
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
    page.get_by_label("Bundle ID").fill("own")
    page.get_by_label("Kind").select_option("custom")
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
