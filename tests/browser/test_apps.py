"""MCP Apps and tasks in the bench, in a browser."""

import json
import os
import re

import pytest
from playwright.sync_api import expect

from registry.masking.mask import DETECTOR_NAMES
from tests.browser.actions import field, press, rendered
from tests.browser.test_playground import say
from tests.servers.apps import CLIENT, offer_app
from tests.servers.tasks import TaskServer
from tests.support.policies import decide, pending
from tests.support.waiting import eventually

pytestmark = pytest.mark.once

SHOW = "/bench/tools?server=up&name=show"


@pytest.fixture
def wary_page(open_page, portal):
    """A page in which the browser may complain of what it has blocked."""
    with (
        portal.signed_in() as admin,
        open_page(portal, admin.cookies["sessionid"], allows_errors=True) as page,
    ):
        yield page


def app_of(scope):
    return scope.frame_locator(".app-frame iframe").frame_locator("iframe")


def in_app(page, script, argument=None):
    return app_of(page).locator(":root").evaluate(f"async (root, given) => {script}", argument)


def start(page, url=SHOW, state="Running"):
    page.goto(url)
    press(page, "Run")
    press(page, "Start app")
    expect(page.locator(".app-state")).to_have_text(state)


def messages(page):
    return page.locator(".app-messages summary")


@pytest.mark.slow
def test_a_real_app_is_shown_with_theme_and_size_and_calls_its_tool(page, portal, node):
    portal.add_bundle("up", command=node.command("mcp-server-basic-vanillajs", "--stdio"))
    portal.add_policy("private", "mask", detect=list(DETECTOR_NAMES))
    start(page, "/bench/tools?server=up&name=get-time")
    time = app_of(page).locator("#server-time")
    first = re.search(r"\d{4}-[\d-]+T[\d:.]+Z", rendered(page).inner_text())[0]
    expect(time).to_have_text(first)
    app_of(page).get_by_role("button", name="Get Server Time").click()
    expect(time).not_to_have_text(first)
    expect(time).to_have_text(re.compile(r"^\d{4}-"))
    clients = [call["client"] for call in portal.calls("up", 3)]
    assert clients == ["Test Bench", "Test Bench app", "Test Bench app"]

    frame = page.locator(".app-frame iframe")
    eventually(lambda: frame.bounding_box()["height"] == in_app(page, "root.scrollHeight") != 300)
    expect(app_of(page).locator(":root")).to_have_attribute("data-theme", "light")
    page.emulate_media(color_scheme="dark")
    expect(app_of(page).locator(":root")).to_have_attribute("data-theme", "dark")

    app_of(page).get_by_role("button", name="Open Link").click()
    expect(page.locator(".app-notices a")).to_have_text("https://modelcontextprotocol.io/")
    assert len(page.context.pages) == 1
    expect(messages(page).filter(has_text="app → host tools/call")).to_have_count(1)
    expect(messages(page).first).to_have_text("app → host ui/initialize")
    page.get_by_text("Messages between app and host").click()
    save_screenshot(page, "app")

    press(page, "Stop app")
    expect(page.locator(".app-state")).to_have_text("Stopped")
    expect(messages(page).filter(has_text="ui/resource-teardown")).to_have_count(1)
    expect(frame).to_have_count(0)
    page.reload()
    expect(page.get_by_role("button", name="Start app")).to_be_visible()
    assert (frame.count(), len(portal.calls("up"))) == (0, 3)


def save_screenshot(page, name):
    if folder := os.environ.get("TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png")


# Each must fail. `given` has the portal's URL, and that of a server which the app has not declared.
ESCAPES = {
    "cookies": "document.cookie",
    "storage": "localStorage.length",
    "the sandbox's page": "parent.document.title",
    "the bench's page": "top.document.title",
    "the API": "await fetch(`${given.portal}/api/portal/bundles`, { credentials: 'include' })",
    "a blind request": "await fetch(`${given.portal}/blind`, { mode: 'no-cors' })",
    "an undeclared server": "await fetch(given.undeclared, { mode: 'no-cors' })",
    "the top window": "(top.location = given.undeclared)",
    "the sandbox's frame": "(parent.location = given.portal)",
    "a popup": "window.open(given.undeclared).closed",
}
LOADS = """{
  const loaded = (tag, members) => new Promise((resolve) => {
    const handlers = { onload: resolve, onerror: resolve };
    root.append(Object.assign(document.createElement(tag), members, handlers));
  });
  for (const url of Object.values(given)) {
    await loaded("img", { src: `${url}/image` });
    await loaded("script", { src: `${url}/script` });
    await loaded("iframe", { src: `${url}/frame` });
    const socket = new WebSocket(`${url.replace("http", "ws")}/ws/logs`);
    await new Promise((resolve) => (socket.onerror = resolve));
    const form = Object.assign(document.createElement("form"), { action: url, target: "_blank" });
    root.appendChild(form).submit();
  }
}"""


def test_a_hostile_app_reaches_nothing_of_the_portal(wary_page, portal, upstream, new_upstream):
    page, declared, undeclared = wary_page, new_upstream(), new_upstream()
    wishes = [portal.url, "*", "http:", "'self'", "http://127.0.0.1:*", declared.origin]
    lists = ("connectDomains", "resourceDomains", "frameDomains")
    offer_app(upstream, csp=dict.fromkeys(lists, wishes), permissions={"camera": {}})
    portal.add_bundle("up", **upstream.bundle)
    portal.add_bundle("other", **declared.bundle)
    start(page)
    expect(page.locator(".app-view .notice.warn")).to_contain_text(f"{portal.url}, camera")
    answered = []
    page.on("response", lambda response: answered.append(response.url))

    given = {"portal": portal.url, "undeclared": undeclared.origin}
    assert in_app(page, "origin") == "null"
    for name, attempt in ESCAPES.items():
        assert (
            in_app(page, f"{{ try {{ {attempt} }} catch {{ return 'failed' }} }}", given)
            == "failed"
        ), name
    in_app(page, LOADS, given)
    in_app(page, "void await fetch(`${given}/allowed`, { mode: 'no-cors' })", declared.origin)
    eventually(lambda: answered)
    assert answered == [f"{declared.origin}/allowed"]

    # Neither past the sandbox's own page, nor in its name.
    call = {"jsonrpc": "2.0", "id": 9, "method": "tools/call", "params": {"name": "show"}}
    in_app(page, "top.postMessage(given, '*')", call)
    in_app(page, "tell('ui/notifications/sandbox-stopped', { reason: 'Forged' })")
    for name in ("other__echo", "echo", "secret"):
        assert "error" in in_app(page, "ask('tools/call', { name: given })", name)
    assert "error" in in_app(page, "ask('ui/open-link', { url: 'javascript:alert(1)' })")
    in_app(page, "ask('ui/message', { content: [{ type: 'text', text: '<img src=x>' }] })")
    expect(page.locator(".app-notices")).to_contain_text("<img src=x>")
    assert (len(upstream.called()), declared.called()) == (1, [])

    answered.clear()
    in_app(page, "void setTimeout(() => (location = `${given.portal}/logout`))", given)
    expect(page.get_by_role("alert")).to_contain_text("It tried to leave its page.")
    assert (answered, undeclared.requests) == ([], [])


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        (
            "for (let n = 0; n < 20000; n++) tell('notifications/message', {})",
            "messages in a second",
        ),
        ("for (let n = 0; n < 250; n++) ask('tools/call', { name: 'refresh' })", "in a minute"),
        ("tell('notifications/message', { data: 'x'.repeat(5e6) })", "4 million characters"),
    ],
)
def test_an_app_that_floods_is_stopped(page, portal, upstream, script, reason):
    offer_app(upstream, f"{CLIENT}<script>started.then(() => {{ {script} }})</script>")
    portal.add_bundle("up", **upstream.bundle)
    start(page, state="Stopped")
    expect(page.get_by_role("alert")).to_contain_text(reason)
    assert messages(page).count() <= 200
    expect(page.get_by_role("button", name="Start app")).to_be_visible()


def test_an_app_that_never_answers_is_stopped(page, portal, upstream):
    offer_app(upstream, "<p>Silent</p>")
    portal.add_bundle("up", **upstream.bundle)
    start(page, state="Stopped")
    expect(page.get_by_role("alert")).to_contain_text("did not finish its handshake")


def test_an_apps_call_waits_for_approval_and_can_be_cancelled(page, portal, upstream):
    offer_app(upstream, f'{CLIENT}<a href="#end">Jump</a><p id="end">End</p>')
    portal.add_bundle("up", **upstream.bundle)
    portal.add_policy("ask", "approve", match={"tools": ["refresh"]}, waitSeconds=50)
    start(page)
    app_of(page).get_by_text("Jump").click()
    heard = [message["method"] for message in in_app(page, "heard")]
    assert heard[:2] == ["ui/notifications/tool-input", "ui/notifications/tool-result"]

    def outcome_after(act):
        in_app(page, "void (window.outcome = ask('tools/call', { name: 'refresh' }))")
        expect(page.locator(".app-calls")).to_contain_text("waits for approval")
        act()
        return in_app(page, "window.outcome")

    assert outcome_after(lambda: press(page, "Cancel"))["error"]["message"] == "Cancelled"
    approver = portal.new_key("admin")
    approved = outcome_after(lambda: decide(portal, pending(portal)[0]["id"], key=approver))
    assert approved["result"]["content"][0]["text"].startswith("refresh")
    expect(page.locator(".app-calls")).to_be_empty()

    in_app(page, "void ask('tools/call', { name: 'refresh' })")
    expect(page.locator(".app-calls")).to_contain_text("waits for approval")
    page.reload()
    assert portal.calls("up", 5)[-1]["outcome"] == "cancelled"


def test_the_playground_shows_an_app_beside_its_result(page, portal, upstream, models):
    offer_app(upstream)
    portal.add_bundle("up", **upstream.bundle)
    models.register(portal)
    page.goto("/bench/playground")
    field(page, "Model").select_option("p/a")
    models.script([("up__show", {"year": 2026})], "There.")
    say(page, "Show it")
    for _ in range(2):
        expect(page.locator(".app-view")).to_have_count(0)
        press(page, "Start app")
        expect(page.locator(".app-state")).to_have_text("Running")
        given, result = (
            each["params"]
            for each in eventually(lambda: in_app(page, "heard.length > 1 && heard.slice(0, 2)"))
        )
        assert (given, "show at" in json.dumps(result)) == ({"arguments": {"year": 2026}}, True)
        in_app(page, "ask('ui/message', { role: 'user', content: { type: 'text', text: 'More' } })")
        field(page, "Message").fill("")
        press(page, "Add to my message")
        expect(field(page, "Message")).to_have_value("More")
        save_screenshot(page, "app-in-playground")
        page.reload()


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_bench_shows_a_task_and_answers_or_cancels_it(page, portal, era):
    with TaskServer(era) as server:
        portal.add_bundle("up", **server.bundle)
        page.goto("/bench/tools?server=up&name=job")
        press(page, "Run")
        server.started().message = "Halfway <b>there</b>"
        expect(page.locator(".task")).to_have_text("Task working Halfway <b>there</b>")
        server.started().ask()
        expect(page.locator(".task .badge")).to_have_text("input_required")
        field(page, "colour").fill("green")
        save_screenshot(page, "task")
        press(page, "Accept")
        expect(rendered(page)).to_contain_text("green")
        expect(page.locator(".task")).to_contain_text("It ran as a task")

        press(page, "Run")
        expect(page.locator(".task .badge")).to_have_text("working")
        press(page, "Cancel")
        expect(page.locator(".run > header .badge")).to_have_text("Cancelled")
        assert server.started(2).status == "cancelled"
