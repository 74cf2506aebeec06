"""The tutorial, step by step: its commands in one shell, and its clicks in a browser."""

import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.actions import choose, click, field, follow, press, rendered, wait_until_ready
from tests.support.demo import wait_for_the_demo
from tests.support.manual import blocks_of, text_of
from tests.support.waiting import eventually

TUTORIAL = text_of("tutorial.md")


def named(label):
    """A label that the tutorial must tell its reader of."""
    assert f"**{label}**" in TUTORIAL or f"`{label}`" in TUTORIAL
    return label


def take_picture(page, name):
    assert f"(images/{name}.png)" in TUTORIAL
    if folder := os.environ.get("TUTORIAL_PICTURES"):
        page.screenshot(path=f"{folder}/{name}.png", animations="disabled")


class Terminal:
    """The tutorial's second terminal, into which its blocks are pasted in turn."""

    def __init__(self, shell, portal):
        sample_server = re.search(r"tutorial changes is at (\S+)", portal.start_output)[1]
        text = TUTORIAL.replace("http://127.0.0.1:8080", portal.url)
        self.blocks = blocks_of(text.replace("http://127.0.0.1:9090", sample_server), "sh")
        self.shell = shell

    def paste_next(self):
        print(self.blocks.pop(0), "echo END", file=self.shell.stdin, flush=True)

    def output(self):
        lines = []
        while (line := self.shell.stdout.readline()) not in ("END\n", ""):
            lines.append(line)
        return "".join(lines)

    def run_next(self):
        self.paste_next()
        return self.output()


@pytest.mark.once
@pytest.mark.slow
def test_the_tutorial(new_portal, open_page):
    portal = new_portal().start("--demo")
    wait_for_the_demo(portal)
    env = os.environ | {"KEY": re.search(r"twk_\S+", portal.start_output)[0]}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["sh", "-e"], env=env, **pipes) as shell, open_page(portal) as page:
        terminal = Terminal(shell, portal)
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(re.search(r"\S+/login/\S+", portal.start_output)[0])
        call_and_save_a_test(page)
        change_the_server(page, terminal, portal)
        add_a_policy(page, terminal)
        approve_a_call(page, terminal)
    assert terminal.blocks == []


def call_and_save_a_test(page):
    follow(page, named("Test Bench"))
    choose(page, named("business__order_status"))
    field(page, "orderId").fill(named("O-1001"))
    press(page, named("Run"))
    expect(rendered(page)).to_contain_text(named("shipped"))
    take_picture(page, "call")

    follow(page, named("Save as test"))
    press(page, named("Save test"))
    press(page, named("Run suite"))
    expect(page.locator(".run > header")).to_contain_text("Passed")


def change_the_server(page, terminal, portal):
    follow(page, named("Admin"))
    click(page.get_by_role("link", name=named("Bundles"), exact=True).first)
    click(page.get_by_role("link", name=named("business-tools")))
    choice = named("If nothing breaks and its suites pass, else after review")
    page.get_by_label(named("Publish a change")).select_option(label=choice)
    press(page, named("Save"))
    row = page.get_by_role("row").filter(has_text="business-tools")
    # Saving has queued a sync, which is over before a person has typed a command.
    eventually(lambda: not portal.sql("SELECT id FROM registry_syncjob WHERE finished_at IS NULL"))
    page.reload()
    wait_until_ready(page)
    assert "now runs version 2" in terminal.run_next()
    press(row, named("Sync Manifest"))
    expect(row).to_contain_text(named("held"))

    follow(page, named("Overview"))
    follow(page, named("Review 1 difference"))
    expect(page.locator("#suites")).to_contain_text('status: expected "shipped", got nothing')
    take_picture(page, "review")
    press(page, named("Reject"))
    assert "now runs version 1" in terminal.run_next()


def add_a_policy(page, terminal):
    assert re.findall(r'"ticketId":"(T-\d)"', terminal.run_next()) == ["T-1", "T-2"]
    follow(page, "Admin")
    click(page.get_by_role("link", name=named("Policies"), exact=True).first)
    click(page.get_by_role("link", name=named("Add policy")).last)
    page.get_by_label(named("Name")).first.fill(named("urgent-tickets"))
    page.get_by_label(named("Action")).select_option(label=named("Approve: ask a person"))
    page.get_by_role("textbox", name=named("Tools")).fill(named("business.ticket_create"))
    page.get_by_label(named("Condition")).fill(
        named("has(args.priority) && args.priority == 'high'")
    )
    dry_run = page.get_by_role("region", name=named("Dry run"))
    expect(dry_run).to_contain_text("1 of last week's calls")
    dry_run.scroll_into_view_if_needed()
    take_picture(page, "policy")
    press(page, "Save")


def approve_a_call(page, terminal):
    follow(page, named("Approvals"))
    terminal.paste_next()
    card = page.get_by_role("article").filter(has_text="Late delivery")
    expect(card).to_be_visible()
    take_picture(page, "approval")
    press(card, named("Approve"))
    assert '"ticketId":"T-3"' in terminal.output()

    follow(page, named("Audit"))
    for event in ("Changed Publish a change.", "Rejected", "urgent-tickets", "Approved"):
        expect(page.locator("main")).to_contain_text(event)
