"""What is entered in the bench is kept, marked as unsaved, and free of secrets."""

import re
import threading

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, click, field, follow, press, rendered, wait_until_ready
from tests.servers.scripted import tool
from tests.support.bench import BenchClient
from tests.support.waiting import WAIT_SECONDS, eventually

pytestmark = pytest.mark.once

SECRET = "s3cr3t-of-a-draft"
TEXT = {"type": "string"}


def unsaved(page):
    return page.locator(".draft-mark").get_by_text("Unsaved", exact=True)


def stored(page):
    return page.evaluate("JSON.stringify(sessionStorage) + JSON.stringify(localStorage)")


def open_tool(page, portal, upstream, **properties):
    upstream.offer(tool("t", inputSchema={"type": "object", "properties": properties}), "other")
    portal.add_bundle("s", **upstream.bundle)
    page.goto("/bench/tools?server=s&name=t")


def test_an_environment_keeps_its_rows_and_its_stamp_and_no_secret(bench, portal):
    page = bench
    page.goto("/bench/variables")
    field(page, "Name").fill("staging")
    field(page, "Variable").fill("host")
    field(page, "Value").fill("first")
    press(page, "+ Add variable")
    field(page, "Variable").last.fill("pin")
    field(page, "Kind").last.select_option("secret")
    field(page, "Value").last.fill(SECRET)
    assert SECRET not in stored(page)
    follow(page, "Logs")
    follow(page, "Variables")
    page.reload()
    expect(field(page, "Variable").last).to_have_value("pin")
    expect(field(page, "Value").first).to_have_value("first")
    expect(page.locator(".draft-mark")).to_contain_text("Enter again: pin")
    field(page, "Value").last.fill(SECRET)
    press(page, "Save environment")
    expect(page.locator(".subject h2")).to_have_text("staging")
    expect(unsaved(page)).to_have_count(0)
    assert "draft" not in stored(page)

    field(page, "Value").first.fill("mine")
    [row] = portal.sql("SELECT id FROM testbench_environment")
    with portal.signed_in() as client:
        BenchClient(client).set_variables({"host": "theirs"}, name="staging", environment=row["id"])
    page.reload()
    expect(unsaved(page)).to_be_visible()
    press(page, "Save environment")
    expect(page.get_by_role("alert")).to_contain_text("host: theirs")
    press(page, "Discard")
    expect(field(page, "Value")).to_have_value("theirs")
    expect(unsaved(page)).to_have_count(0)


def test_arguments_and_the_console_outlast_the_session_without_secrets(page, portal, upstream):
    open_tool(page, portal, upstream, city=TEXT, api_key=TEXT, pin=TEXT | {"format": "password"})
    for name, typed in {"city": "Seoul", "api_key": SECRET, "pin": SECRET}.items():
        field(page, name).fill(typed)
    assert SECRET not in stored(page)
    click(page.get_by_role("switch", name="Raw JSON"))
    expect(field(page, "Arguments as JSON")).to_contain_text(SECRET)
    follow(page, "Console")
    click(page.get_by_text("Headers", exact=True))
    field(page, "Headers").fill(f"Authorization: Bearer {SECRET}\nX-Pin: {{{{pin}}}}")
    page.get_by_label("Send exactly what I typed").check()
    assert SECRET not in stored(page)

    cookies = page.context.cookies()
    page.context.clear_cookies(name="sessionid")
    page.get_by_role("button", name="Send", exact=True).click()
    page.wait_for_url(re.compile("/login"))
    page.context.add_cookies(cookies)
    page.goto("/bench/console?server=s")
    expect(field(page, "Headers")).to_have_value("Authorization: \nX-Pin: {{pin}}")
    expect(page.get_by_label("Send exactly what I typed")).to_be_checked()
    follow(page, "Tools")
    expect(field(page, "Arguments as JSON")).to_contain_text('"city": "Seoul"')


def test_edit_and_rerun_opens_its_call_and_offers_the_earlier_draft(page, portal, upstream):
    open_tool(page, portal, upstream, city=TEXT)
    portal.agent().say("s__t", city="Seoul")
    [call] = portal.calls("s")
    page.goto(f"/bench/history?call={call['id']}")
    follow(page, "Edit and rerun")
    field(page, "city").fill("Busan")
    page.reload()
    expect(field(page, "city")).to_have_value("Busan")
    follow(page, "History")
    follow(page, "Edit and rerun")
    expect(field(page, "city")).to_have_value("Seoul")
    press(page, "Bring back my earlier edits")
    expect(field(page, "city")).to_have_value("Busan")


def test_a_tab_keeps_edits_that_it_cannot_store_yet(bench, upstream, web):
    page = bench
    page.goto("/bench/")
    press(page, "+ New")
    field(page, "URL").fill(upstream.url)
    click(page.get_by_text("Headers, OAuth"))
    press(page, "+ Add header")
    field(page, "Header name").fill("X-Key")
    field(page, "Header value").fill(SECRET)
    assert SECRET not in stored(page)
    follow(page, "Logs")
    expect(unsaved(page)).to_have_count(0)
    page.reload()
    expect(field(page, "Header value")).to_have_value("********")

    field(page, "URL").fill(f"{web.origin}/elsewhere")
    follow(page, "Registered")
    click(page.locator(".tab a").last)
    expect(field(page, "URL")).to_have_value(f"{web.origin}/elsewhere")
    expect(unsaved(page)).to_be_visible()
    press(page, "Discard")
    expect(field(page, "URL")).to_have_value(upstream.url)
    follow(page, "Tools")
    press(page, "Connect")
    choose(page, "echo")
    assert {request.headers["X-Key"] for request in upstream.requests} == {SECRET}


def test_replacing_a_saved_connection_and_registering_again_both_ask(bench, portal, upstream):
    page = bench
    page.goto("/bench/")
    for url in (f"{upstream.origin}/old", upstream.url):
        press(page, "+ New")
        expect(field(page, "URL")).to_have_value("")
        field(page, "URL").fill(url)
        click(page.get_by_text("Save", exact=True))
        field(page, "Name to save under").fill("shop")
        press(page, "Save settings")
        expect(page.locator(".tab").get_by_role("link", name="shop")).to_have_count(1)
    expect(page.get_by_role("alert")).to_contain_text("/old")
    press(page, "Replace it")
    expect(page.locator(".tab").get_by_role("link", name="shop")).to_have_count(2)
    for answer in ("Registered as shop", "already registered as shop"):
        press(page, "Register as bundle")
        expect(page.locator(".bar .verdict")).to_contain_text(answer)
    assert len(portal.sql("SELECT 1 FROM registry_bundle")) == 1


def test_a_result_stays_with_its_form_and_an_emptied_object_is_left_out(page, portal, upstream):
    size = {"properties": {"unit": {"const": "m"}, "n": {"type": "number"}}, "required": ["unit"]}
    open_tool(page, portal, upstream, box={"properties": {"size": size}})
    field(page, "n").fill(".5")
    press(page, "Run")
    expect(rendered(page)).to_be_visible()
    choose(page, "other")
    expect(page.locator(".outcome")).to_have_text("The result appears here.")
    choose(page, "t")
    expect(rendered(page)).to_be_visible()
    expect(field(page, "n")).to_have_value("0.5")
    field(page, "n").fill("")
    expect(unsaved(page)).to_have_count(0)
    with page.expect_response("**/form/send?*"):
        press(page, "Run")
    portal.calls("s", 2)
    sent = [call.arguments for call in upstream.called()]
    assert sent == [{"box": {"size": {"unit": "m", "n": 0.5}}}, {}]


def test_panels_and_their_controls_do_not_reset_each_other(page, portal, upstream):
    open_tool(page, portal, upstream)
    follow(page, "History")
    follow(page, "Tools")
    expect(page.locator(".subject h2")).to_have_text("t")

    follow(page, "Semantic Router")
    field(page, "Query").fill("other")
    page.get_by_label("Limit").fill("1")
    field(page, "Server or route").select_option(index=0)
    expect(page.locator(".rankings section")).to_have_count(2)
    expect(page.get_by_label("Limit")).to_have_value("1")
    expect(field(page, "Query")).to_have_value("other")


def test_the_list_fills_when_the_first_sync_ends(page, portal, upstream):
    may_answer = threading.Event()

    def list_slowly(call):
        may_answer.wait(WAIT_SECONDS)
        return upstream.list_page(call)

    upstream.handlers["tools/list"] = list_slowly
    portal.ok("POST", "bundles", {"bundleId": "s", **upstream.bundle})
    eventually(lambda: page.request.get("/bench/tools?server=s").ok)
    page.goto("/bench/tools?server=s")
    expect(page.locator(".subject h2")).to_have_text("The first sync is under way")
    may_answer.set()
    choose(page, "echo")


def test_nothing_is_cut_off_side_by_side_or_on_a_phone(page, portal, upstream):
    cut_off = """() => [...document.querySelectorAll(".bench :is(a, button, [name], select)")]
      .filter((each) => each.checkVisibility())
      .filter((each) => {
        const frame = (each.closest(".slot") ?? document.documentElement).getBoundingClientRect();
        return each.getBoundingClientRect().right > Math.min(frame.right, innerWidth) + 1;
      })
      .map((each) => each.outerHTML)"""
    open_tool(page, portal, upstream, city=TEXT)
    page.set_viewport_size({"width": 1280, "height": 800})
    press(page, "Side by side")
    expect(page.locator(".panel")).to_have_count(2)
    assert page.evaluate(cut_off) == []

    page.set_viewport_size({"width": 375, "height": 700})
    for panel in ("router", "console", "variables", "logs", "tools"):
        page.goto(f"/bench/{panel}?server=s")
        wait_until_ready(page)
        assert page.evaluate(cut_off) == []
    choose(page, "t")
    expect(field(page, "city")).to_be_in_viewport()
    assert field(page, "city").bounding_box()["width"] > 300
