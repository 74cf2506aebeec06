"""What servers send, and the live log."""

import base64
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.actions import click, field, follow, press, rendered
from tests.servers.scripted import Failure, text, tool
from tests.support.waiting import eventually

MARKUP = '"><b id="active">x</b><img src=x onerror="window.ran=1"></textarea></template>'
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>top.ran=1</script></svg>'
)


def encoded(content):
    return base64.b64encode(content.encode()).decode()


@pytest.mark.once
@pytest.mark.slow
def test_whatever_a_server_sends_stays_inactive(page, portal, upstream):
    properties = {MARKUP: {"enum": [MARKUP], "description": MARKUP, "default": MARKUP}}
    schema = {"type": "object", "properties": properties}
    upstream.offer(tool(MARKUP, title=MARKUP, description=MARKUP, inputSchema=schema))
    page_blob = {"uri": "x://page.html", "mimeType": "application/x-page", "blob": encoded(MARKUP)}
    content = [
        {"type": "text", "text": f"{MARKUP}\x00\ud800"},
        {"type": "image", "mimeType": "image/svg+xml", "data": encoded(SVG)},
        {"type": "image", "mimeType": MARKUP, "data": MARKUP},
        {"type": "audio", "mimeType": "audio/wav", "data": encoded("RIFF")},
        {"type": "resource_link", "uri": "javascript:window.ran=1", "name": MARKUP},
        {"type": "resource", "resource": {"uri": MARKUP, "mimeType": "text/html", "text": MARKUP}},
        {"type": "resource", "resource": page_blob},
        {"type": MARKUP},
    ]
    upstream.on_call(lambda call: {"content": content})
    portal.add_bundle("s", **upstream.bundle)
    page.goto("/bench/tools?server=s")
    click(page.locator(".entries a"))
    press(page, "Run")
    expect(rendered(page).locator(".block")).to_have_count(len(content))
    expect(rendered(page)).to_contain_text(MARKUP + r"\u0000\ud800")
    expect(rendered(page).get_by_role("img")).to_have_js_property("naturalWidth", 9)
    expect(rendered(page).locator("audio")).to_be_visible()
    assert rendered(page).get_by_role("link").first.get_attribute("href").startswith("/bench/")
    with page.expect_download() as download:
        follow(page, "Download")
    assert Path(download.value.path()).read_text() == MARKUP
    expect(page.locator(".log-lines")).to_contain_text("succeeded")
    assert (page.locator("#active").count(), page.evaluate("window.ran")) == (0, None)


@pytest.mark.once
def test_a_modern_servers_question_is_a_form_in_tools_and_in_the_console(
    page, portal, new_upstream
):
    schema = {"properties": {"age": {"type": "integer", "minimum": 18, "default": 20}}}
    question = {
        "method": "elicitation/create",
        "params": {"message": "Age?", "requestedSchema": schema},
    }

    def ask(call):
        if answers := call.params.get("inputResponses"):
            return text(f"You are {answers['q']['content']['age']}")
        return {"resultType": "input_required", "inputRequests": {"q": question}}

    upstream = new_upstream("modern")
    upstream.on_call(ask)
    portal.add_bundle("s", **upstream.bundle)
    page.goto("/bench/tools?server=s&name=echo")
    press(page, "Run")
    field(page, "age").fill("7")
    page.reload()
    expect(field(page, "age")).to_have_value("7")
    press(page, "Accept")
    press(page, "Send anyway")
    expect(rendered(page)).to_contain_text("You are 7")

    follow(page, "Console")
    page.get_by_label("Revision").select_option("2025-11-25")
    field(page, "Payload").fill('{"method": "tools/call", "params": {"name": "echo"}}')
    press(page, "Send")
    press(page, "Accept")
    expect(page.locator(".run")).to_contain_text(re.compile("elicitation/create.*You are 20", re.S))


def test_the_log_filters_freezes_and_clears(page, portal, upstream):
    def answer(call):
        if call.params["name"] == "bad":
            raise Failure(-32000, "No")
        return text("fine")

    upstream.offer("good", "bad")
    upstream.on_call(answer)
    portal.add_bundle("s", **upstream.bundle)
    agent, lines = portal.agent(), page.locator(".log-lines > :visible")
    page.goto("/bench/logs")
    expect(lines.last).to_contain_text(re.compile(r"\d\d:\d\d:\d\d INFO \w+ "))
    page.once("dialog", lambda question: question.dismiss())
    press(page, "Clear")
    press(page, "Clear my view")
    assert "Sync" in portal.api("GET", "/api/logs").text
    page.once("dialog", lambda question: question.accept())
    press(page, "Clear")
    eventually(lambda: "Sync" not in portal.api("GET", "/api/logs").text)
    page.get_by_label("Filter the log").fill("S__")
    agent.say("s__good")
    agent.error("tools/call", {"name": "s__bad"})
    expect(lines).to_have_count(4)
    for level, count in [("INFO", 3), ("WARN", 1), ("ERROR", 0), ("ALL", 4)]:
        press(page, level)
        expect(lines).to_have_count(count)
    press(page, "Freeze")
    agent.say("s__good")
    frozen = page.get_by_role("button", name=re.compile(r"Frozen \([2-9] new"))
    expect(frozen).to_be_visible()
    assert lines.count() == 4
    click(frozen)
    expect(lines).to_have_count(6)


@pytest.mark.once
@pytest.mark.slow
def test_the_log_reconnects_without_losing_or_repeating_a_line(page, portal, upstream):
    page.add_init_script(
        "window.WebSocket = class extends WebSocket {"
        " constructor(url) { super(url); window.socket = this; } };"
    )
    upstream.offer("reconnects")
    portal.add_bundle("s", **upstream.bundle)
    agent, started = portal.agent(), page.locator(".log-lines > div", has_text="reconnects started")
    page.goto("/bench/tools")
    agent.say("s__reconnects", n=1)
    expect(started).to_have_count(1)
    page.evaluate("socket.close()")
    agent.say("s__reconnects", n=2)
    expect(started).to_have_text([re.compile('"n":1'), re.compile('"n":2')])
