"""The bench's suites and checks, in a browser."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.actions import click, field, follow, press
from tests.servers import faulty
from tests.servers.scripted import text


def test_from_a_call_to_a_green_run_and_to_a_red_one(page, portal, upstream):
    order = {"status": "shipped", "items": 12, "checkedAt": "2026-01-01T10:00:00Z"}
    upstream.on_call(lambda call: text(json.dumps(order)))
    portal.add_bundle("shop", **upstream.bundle)
    page.goto("/bench/tools?name=shop__echo")
    press(page, "Run")
    follow(page, "Save as test")
    expect(field(page, "Path")).to_have_count(3)
    field(page, "Operator").nth(1).select_option("exists")
    field(page, "Value").nth(1).fill("true")
    press(page, "Save test")

    order |= {"items": 13, "checkedAt": "2026-02-02T11:00:00Z"}
    press(page, "Run suite")
    expect(page.locator(".run > header")).to_contain_text("Passed")
    order["status"] = "lost"
    press(page, "Run suite")
    expect(page.locator(".run > header")).to_contain_text("Failed")
    expect(page.locator(".differences td")).to_have_text(['"shipped"', '"lost"'])
    for marks in (".recent", ".entries .marks"):
        expect(page.locator(f"{marks} > .mark-passed + .mark-failed")).to_have_count(1)
    click(page.locator(".recent > .mark-passed"))
    expect(page.locator(".run")).to_contain_text("Total: 1/1 tests passed")


@pytest.mark.once
@pytest.mark.slow
def test_a_suite_is_imported_edited_and_exported(page, portal, upstream, tmp_path):
    source = "# Mine\nlists:\n  request: {method: tools/list}\n  expected_tools: [echo]\n"
    (tmp_path / "smoke.yaml").write_text(source, encoding="utf-16", newline="\r\n")
    portal.add_bundle("shop", **upstream.bundle)
    page.goto("/bench/suites?suite=new")
    page.get_by_label("Or import a file").set_input_files(tmp_path / "smoke.yaml")
    press(page, "Save suite")
    expect(page.locator(".subject h2")).to_have_text("smoke")
    field(page, "Cases").fill(f"{source}  min_tool: 1\n")
    press(page, "Save suite")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean min_tools?")
    field(page, "Cases").fill(f"{source}  min_tools: 1\n")
    page.get_by_label("Run every").fill("30")
    press(page, "Save suite")
    expect(page.locator(".entries")).to_contain_text("every 30 min")
    with page.expect_download() as download:
        follow(page, "Export")
    assert download.value.suggested_filename == "smoke.yaml"
    assert Path(download.value.path()).read_text() == f"{source}  min_tools: 1\n"


@pytest.mark.once
@pytest.mark.slow
def test_a_suite_runs_as_it_is_shown_and_overwrites_nothing_unseen(open_page, portal, upstream):
    passing = "lists:\n  request: {method: tools/list}\n  min_tools: 1\n"
    failing = passing.replace("1", "9")
    portal.add_bundle("shop", **upstream.bundle)
    # A browser logs the refusal's status as an error.
    with (
        portal.signed_in() as admin,
        open_page(portal, admin.cookies["sessionid"], allows_errors=True) as page,
    ):
        page.goto("/bench/suites?suite=new")
        field(page, "Name").fill("Smoke")
        field(page, "Cases").fill(passing)
        follow(page, "History")
        follow(page, "Suites")
        expect(field(page, "Cases")).to_have_value(passing)
        press(page, "Save suite")
        press(page, "Run suite")
        expect(page.locator(".run > header")).to_contain_text("Passed")
        expect(page.locator(".entries .mark-passed")).to_have_count(1)

        field(page, "Cases").fill(failing)
        expect(page.get_by_role("button", name="Run suite")).to_be_hidden()
        expect(page.get_by_text("without your unsaved edits")).to_be_visible()
        [suite] = portal.ok("GET", "/api/suites")
        portal.ok("PATCH", f"/api/suites/{suite['id']}", {"source": f"{passing}# Theirs\n"})
        press(page, "Save and run")
        expect(page.locator(".verdict del").last).to_have_text("# Theirs")
        press(page, "Save and run")
        expect(page.locator(".run > header")).to_contain_text("Failed")
        expect(page.get_by_text("Unsaved", exact=True)).to_be_hidden()
        expect(page.locator(".entries .mark-failed")).to_have_count(1)
        follow(page, "All runs")
        expect(page.locator(".run-list .badge")).to_have_text(
            ["Failed", "Passed, with earlier cases"]
        )


@pytest.mark.once
@pytest.mark.slow
def test_a_check_calls_the_tool_that_was_picked(page, portal):
    portal.add_bundle("adder", command=faulty.command("misfit"))
    page.goto("/bench/checks?server=adder")
    press(page, "Check")
    expect(page.locator(".run > header")).to_contain_text("Passed")
    field(page, "Tool to call").select_option("add")
    field(page, "Its arguments").fill('{"a": 1}')
    press(page, "Check")
    expect(page.locator(".report .fail")).to_contain_text("[MUST structured-content]")
