import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.bench import admin_bench
from tests.support.requirements import skip_or_fail
from tests.support.waiting import WAIT_SECONDS

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

expect.set_options(timeout=WAIT_SECONDS * 1000)


# Not for the whole session: while Playwright runs, this thread has an event loop.
@pytest.fixture(scope="package")
def browser(shared_portal):
    """A browser, and the cookies of a signed-in admin."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        skip_or_fail("There is no chromium on PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        page = browser.new_page()
        page.goto(shared_portal.run("login-link").stdout.strip())
        yield browser, page.context.storage_state()


@contextmanager
def watched_page(browser, url, signed_in):
    """Fails its test on any console error, which includes CSP violations."""
    context = browser.new_context(
        base_url=url,
        storage_state=signed_in,
        viewport={"width": 1360, "height": 860},
        permissions=["clipboard-read", "clipboard-write"],
    )
    page, errors = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    yield page
    context.close()
    assert errors == []


@pytest.fixture
def page(browser, portal):
    with watched_page(browser[0], portal.url, browser[1]) as page:
        yield page


@pytest.fixture
def bench(page, portal):
    """The page, for a test whose tabs and environments must be gone afterwards."""
    with admin_bench(portal):
        yield page
        page.goto("about:blank")
