"""Servers that are not registered, above all the real server-everything."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, click, field, follow, press, rendered
from tests.servers import rough_stdio

pytestmark = pytest.mark.once


def connect(page, transport, server):
    tabs = page.locator(".slot").first.locator(".tab").count()
    press(page, "+ New")
    expect(page.locator(".tab")).to_have_count(tabs + 1)
    field(page, "Transport").select_option(transport)
    if transport == "stdio":
        field(page, "Command").fill(shlex.join(server["command"]))
    else:
        field(page, "URL").fill(server["url"])
    press(page, "Connect")


def run(scope, name, button="Run", **arguments):
    choose(scope, name)
    for label, value in arguments.items():
        field(scope, label).fill(value)
    press(scope, button)


@pytest.mark.parametrize("transport", ["streamable-http", "sse", "stdio"])
@pytest.mark.slow
def test_the_panels_work_on_each_transport(bench, everything, transport):
    page = bench
    page.goto("/bench/")
    connect(page, transport, everything[transport])
    expect(page.locator(".bar")).to_contain_text(
        re.compile(r"everything \S+ · revision 2025-11-25")
    )

    follow(page, "Resources")
    run(page, "demo://resource/dynamic/blob/{resourceId}", "Read", resourceId="7")
    expect(rendered(page)).to_contain_text("Resource 7")
    follow(page, "Prompts")
    choose(page, "completable-prompt")
    field(page, "department").fill("Eng")
    expect(page.locator("datalist option")).to_have_text(["Engineering"])
    run(page, "args-prompt", "Get prompt", city="Seoul")
    expect(page.locator(".message")).to_contain_text("Seoul")
    follow(page, "Console")
    field(page, "Payload").fill("prompts/list")
    press(page, "Send")
    expect(page.locator(".run")).to_contain_text('"name": "args-prompt"')

    follow(page, "Tools")
    run(page, "get-sum", a="2", b="40")
    expect(rendered(page)).to_contain_text("42")
    press(page, "Disconnect")
    expect(page.get_by_role("button", name="Connect", exact=True)).to_be_visible()
    expect(page.locator(".entries a")).to_have_count(0)
    expect(rendered(page)).to_contain_text("42")


@pytest.mark.slow
def test_images_links_progress_and_questions(bench, portal, everything):
    page = bench
    portal.add_bundle("e", **everything["streamable-http"])
    page.goto("/bench/tools?server=e")
    run(page, "get-tiny-image")
    expect(rendered(page).get_by_role("img")).not_to_have_js_property("naturalWidth", 0)

    run(page, "trigger-long-running-operation", duration="600", steps="3000")
    expect(page.locator(".live")).to_contain_text(re.compile(r"[2-9] of 3000"))
    press(page, "Cancel")
    expect(page.locator(".run > header")).to_contain_text("Cancelled")
    assert portal.calls("e", 2)[1]["outcome"] == "cancelled"

    run(page, "trigger-elicitation-request")
    field(page.locator(".question"), "name").fill("A tester")
    page.keyboard.press("Control+Enter")
    expect(rendered(page)).to_contain_text("Name: A tester")
    press(page, "Run")
    press(page, "Decline")
    expect(rendered(page)).to_contain_text("declined")
    run(page, "trigger-sampling-request", prompt="Say a word")
    expect(page.locator(".question")).to_contain_text("Say a word")
    field(page, "reply").fill("Harbour")
    press(page, "Accept")
    expect(rendered(page)).to_contain_text("Harbour")

    run(page, "get-resource-links")
    click(rendered(page).get_by_role("link").first)
    press(page, "Read")
    expect(rendered(page)).to_contain_text("Resource 1")


@pytest.mark.slow
def test_a_failure_is_shown_and_an_attempt_can_be_cancelled(bench):
    page = bench
    page.goto("/bench/")
    connect(page, "stdio", {"command": rough_stdio.command("exit")})
    expect(page.get_by_role("alert")).to_contain_text(re.compile("step handshake.*bad token", re.S))
    field(page, "Command").fill(shlex.join(rough_stdio.command("silent")))
    press(page, "Connect")
    press(page, "Cancel")
    expect(field(page, "Command")).to_be_enabled()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_two_tabs_side_by_side_each_keep_their_own(bench, portal, new_upstream):
    page, servers = bench, {"left": new_upstream(), "right": new_upstream()}
    page.goto("/bench/")
    for name, server in servers.items():
        server.offer(f"{name}_tool")
        connect(page, "streamable-http", {"url": server.url})
        run(page, f"{name}_tool")
        expect(rendered(page)).to_contain_text(f"{name}_tool")
    click(page.get_by_text("Save", exact=True))
    field(page, "Name to save under").fill("Right one")
    page.keyboard.press("Enter")
    expect(page.locator(".tab").last).to_contain_text("Right one")
    press(page, "Register as bundle")
    expect(page.locator(".bar .verdict")).to_contain_text("Registered as right-one")

    click(page.locator(".tab a").nth(1))
    expect(page.locator(".subject h2")).to_have_text("left_tool")
    press(page, "Side by side")
    follow(page.locator(".slot").last, "Right one")
    expect(page).to_have_url(re.compile("left_tool&beside=.*right_tool"))
    page.reload()
    for slot, name in zip((page.locator(".slot").nth(n) for n in (0, 1)), servers, strict=True):
        expect(slot.locator(".subject h2")).to_have_text(f"{name}_tool")
        expect(rendered(slot)).to_contain_text(f"{name}_tool")
    assert [len(server.called()) for server in servers.values()] == [1, 1]

    press(page.locator(".slot").last, "Close side")
    press(page, "Close Right one")
    expect(page.locator(".tab")).to_have_count(2)
    click(page.get_by_text("Saved", exact=True))
    press(page, "Right one")
    expect(field(page, "URL")).to_have_value(servers["right"].url)
