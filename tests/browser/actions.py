"""What a user does in a browser.

Playwright acts on an element as soon as it shows. That can be before the page's scripts have run,
when a click does nothing, or while its pane is being replaced, when what is typed is lost. So each
action here returns only once the page is ready for the next.
"""

from playwright.sync_api import expect

# A request that htmx has sent, a pane that is loading, and a form whose draft is being restored.
BUSY = ".htmx-request, .slot[aria-busy], form[inert]"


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


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def rendered(scope):
    return scope.locator(".run").get_by_role("tabpanel", name="Rendered")
