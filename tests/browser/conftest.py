"""Chromium, and pages in it that fail their test on any console error."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.bench import admin_bench
from tests.support.requirements import skip_or_fail
from tests.support.waiting import WAIT_SECONDS

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# An emulated GPU would cost more than the pages themselves. So would each window's address bar,
# its spare process, and a new frame for each page that it loads.
COSTLY = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,RenderDocument"
# No page lives long enough to gain from optimized scripts, or from collecting their garbage early.
SHORT_LIVED = "--no-opt --no-maglev --single-threaded --min-semi-space-size=16"
LIGHT = ["--disable-gpu", f"--disable-features={COSTLY}", f"--js-flags={SHORT_LIVED}"]
# The first has no windows, and so opens a page in half the time.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser")
SLOW_NETWORK = {"offline": False, "latency": 300, "downloadThroughput": -1, "uploadThroughput": -1}

expect.set_options(timeout=WAIT_SECONDS * 1000)


# Not for the whole session: while Playwright runs, this thread has an event loop.
@pytest.fixture(scope="package")
def browser():
    installed = [path for path in map(shutil.which, PROGRAMS) if path]
    if not installed:
        skip_or_fail("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed[0], args=OFFLINE + LIGHT)


@pytest.fixture
def open_page(browser, pytestconfig):
    """Opens a page of a portal, with a user's session or with none."""

    @contextmanager
    def open_page(portal, session_id=None, *, allows_errors=False):
        context = browser.new_context(
            base_url=portal.url,
            viewport={"width": 1360, "height": 860},
            permissions=["clipboard-read", "clipboard-write"],
        )
        if session_id:
            context.add_cookies([{"name": "sessionid", "value": session_id, "url": portal.url}])
        errors = []
        with context:
            page = context.new_page()
            page.on("console", lambda message: collect_error(message, errors))
            page.on("pageerror", lambda error: errors.append(error.message))
            if pytestconfig.option.slow_browser:
                slow_down(page)
            yield page
        assert allows_errors or errors == []

    return open_page


def collect_error(message, errors):
    """Errors include violations of the content security policy."""
    if message.type == "error":
        errors.append(message.text)


def slow_down(page):
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", SLOW_NETWORK)


@pytest.fixture
def page(open_page, portal):
    with portal.signed_in() as admin, open_page(portal, admin.cookies["sessionid"]) as page:
        yield page


@pytest.fixture
def bench(page, portal):
    """The page, for a test whose tabs and environments must be gone afterwards."""
    with admin_bench(portal):
        yield page
        page.close()
