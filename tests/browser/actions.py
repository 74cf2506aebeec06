"""What a user does in a browser.

Playwright acts on an element as soon as it shows. That can be before the page's scripts have run,
when a click does nothing, or while its pane is being replaced, when what is typed is lost. So each
action here returns only once the page is ready for the next.
"""

from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.waiting import eventually

# A request that htmx has sent, a pane that is loading, and a form whose draft is being restored.
BUSY = ".htmx-request, .slot[aria-busy], form[inert]"
WATCH_FOR_TEXT = """text => {
  const watcher = { hasSeen: false };
  const look = () => (watcher.hasSeen ||= document.body.innerText.includes(text));
  new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
  return watcher;
}"""


def page_of(scope):
    return getattr(scope, "page", scope)


def wait_until_ready(scope):
    page = page_of(scope)
    expect(page.locator(BUSY)).to_have_count(0)
    page.wait_for_load_state()


def click(element):
    element.click()
    wait_until_ready(element)


def press(scope, name):
    click(scope.get_by_role("button", name=name, exact=True))


def follow(scope, name):
    click(scope.get_by_role("link", name=name, exact=True))


def choose(scope, name):
    """Open an entry of a panel's list."""
    click(scope.locator(".entries a").filter(has=page_of(scope).get_by_text(name, exact=True)))
    expect(scope.locator(".subject h2")).to_have_text(name)


@contextmanager
def briefly_shown(page, text):
    """Expect a text to appear, though it may be gone again before a slow test can look."""
    watcher = page.evaluate_handle(WATCH_FOR_TEXT, text)
    yield
    eventually(lambda: watcher.evaluate("watcher => watcher.hasSeen"))


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def rendered(scope):
    return scope.locator(".run").get_by_role("tabpanel", name="Rendered")
