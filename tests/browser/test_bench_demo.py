"""Each panel, on the sample servers."""

import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.actions import briefly_shown, choose, click, field, follow, press, rendered
from tests.support.commands import ROOT, run_script
from tests.support.demo import wait_for_the_demo
from tests.support.portals import forked_portal

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with forked_portal(tmp_path_factory.mktemp("demo")) as portal:
        wait_for_the_demo(portal.start("--demo"))
        yield portal
    assert "Traceback" not in portal.output


@pytest.fixture
def page(open_page, demo):
    with demo.signed_in() as admin, open_page(demo, admin.cookies["sessionid"]) as page:
        page.goto("/")
        follow(page, "Test Bench")
        expect(page.locator("[data-link]")).to_have_text("live")
        yield page


def test_tools(page, demo):
    page.get_by_label("Filter tools").fill("weather")
    expect(page.locator(".entries a")).to_have_count(1)
    page.keyboard.press("Enter")
    field(page, "city").fill("Seoul")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".run > header")).to_contain_text(re.compile(r"OK\s+[\d.]+ m?s"))
    expect(rendered(page).locator(".s2").first).to_have_text('"Seoul"')
    click(page.get_by_role("tab", name="Raw"))
    expect(page.get_by_role("tabpanel", name="Raw")).to_contain_text('"jsonrpc": "2.0"')
    click(page.get_by_text("Schema", exact=True))
    expect(page.locator(".definition pre")).to_contain_text('"inputSchema"')
    with briefly_shown(page, "Copied"):
        press(page, "Copy as cURL")
    command = page.evaluate("navigator.clipboard.readText()")
    answer = subprocess.check_output(command, shell=True, env=os.environ | {"KEY": demo.admin_key})
    assert json.loads(answer)["result"]["structuredContent"]["city"] == "Seoul"

    field(page, "Server or route").select_option(label="docker")
    choose(page, "stop_container")
    assert page.url.endswith("/bench/tools?server=docker&name=stop_container")
    field(page, "container_id").fill("nothing")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("marked destructive")
    assert demo.ok("GET", "/api/calls?q=stop_container")["results"] == []
    press(page, "Run it")
    expect(page.locator(".result.failed")).to_contain_text("There is no container")


def test_resources_and_prompts(page):
    follow(page, "Resources")
    field(page, "uri").fill("router://status")
    press(page, "Read")
    expect(rendered(page)).to_contain_text("activeSessions")
    field(page, "Server or route").select_option(label="docker")
    choose(page, "docker://containers/status")
    press(page, "Read")
    expect(rendered(page)).to_contain_text(
        re.compile(r"application/json\s+\d+\sbytes.*nginx", re.S)
    )

    page.goto("/bench/prompts")
    choose(page, "notes-rag__summarize_architecture")
    field(page, "topic").fill("gateway")
    press(page, "Get prompt")
    expect(page.locator(".message")).to_contain_text("user Summarise the architecture of gateway")


def test_the_semantic_router(page):
    follow(page, "Semantic Router")
    field(page, "Query").fill("delivery status of an order")
    field(page, "Server or route").select_option(label="business")
    expect(page.locator(".rankings section")).to_have_count(2)
    page.get_by_label("Limit").fill("1")
    press(page, "Search")
    for scoring, bars in (("Hybrid", 5), ("Classic", 4)):
        ranking = page.get_by_role("region", name=f"{scoring} scoring")
        expect(ranking.get_by_role("progressbar")).to_have_count(bars)
        expect(ranking).to_contain_text(
            re.compile(r"embedding.*business__order_status.*High", re.S)
        )
    click(ranking.get_by_role("link"))
    expect(field(page, "orderId")).to_be_visible()


def test_each_preset_of_the_console(page):
    follow(page, "Console")
    for preset, typed, reply in [
        ("Initialize", "initialize", "mcp-session-id"),
        ("Discover", "server/discover", "supportedVersions"),
        ("Tools/List", "tools/list", '"name": "execute_tool"'),
        ("search_tools", "search_tools", "external__weather_lookup"),
        ("Tools/Call", '"tools/call",\n  "params": {\n    "name": "[be]', '"content"'),
        ("execute_tool", "execute_tool", '"name": "execute_tool"'),
    ]:
        press(page, preset)
        expect(field(page, "Payload")).to_have_value(re.compile(typed.replace("\n", r"\n")))
        with page.expect_response("**/console/send"):
            press(page, "Send")
        expect(page.locator(".run[data-phase=ended]")).to_contain_text(reply)
        expect(page.locator(".step .badge")).to_have_text("HTTP 200")
    page.reload()
    expect(field(page, "Payload")).to_have_value(re.compile("execute_tool"))


def test_the_playground_answers_by_the_sample_rules(page, demo):
    follow(page, "Playground")
    field(page, "Message").fill("서울 날씨 알려줘")
    page.keyboard.press("Enter")
    expect(page.locator(".answer")).to_contain_text(
        re.compile("Rule-based.*weather_lookup.*서울", re.S)
    )
    for message, name, arguments in [
        ("weather in Seoul", "external.weather_lookup", {"city": "Seoul"}),
        ("달러 환율 알려줘", "external.exchange_rate", {"base": "USD"}),
    ]:
        answer = demo.ok("POST", "/api/agent/chat", {"message": message, "routeKey": "external"})
        [call] = answer["toolCalls"]
        assert (answer["planner"], call["name"], call["arguments"]) == ("rules", name, arguments)
        assert not call["result"].get("isError")


def test_the_manuals_commands_work(demo):
    manual = (ROOT / "docs/test-bench.md").read_text()
    [script] = re.findall(r"```sh\n(.*?)```", manual, re.S)
    script = script.replace("http://127.0.0.1:8080", demo.url).replace("-sS", "-fsS -w '\\n'")
    output = run_script(script, demo.env)
    answers = list(map(json.loads, output.splitlines()))
    assert len(answers) == script.count("\ncurl ") >= 11
    assert all(answers)
    assert not re.search(r'"isError":true|"error":\{', output)
