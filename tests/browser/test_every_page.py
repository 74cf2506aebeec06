"""Every page has no serious fault for axe-core, in light or dark, and fits a phone.

With TEST_SCREENSHOTS=FOLDER, a screenshot of each page in each of these views is saved there.
"""

import os
import re
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from django.urls import get_resolver
from playwright.sync_api import expect

from tests.browser.actions import wait_until_ready
from tests.browser.axe import DESKTOP, axe_script, faults_of
from tests.browser.every_page import BENCH_PAGES, PORTAL_PAGES, admin_pages, fill_portal
from tests.portal.test_every_url import RULES, admin_rules
from tests.servers.scripted import ScriptedMcp
from tests.support.people import People
from tests.support.portals import forked_portal

PAGES = {"portal": PORTAL_PAGES, "admin": admin_pages(), "bench": BENCH_PAGES}
# What answers a GET with data, a redirect or a part of a page.
NO_PAGES = [
    r"/(health|ready|metrics|logout|held-form|login/oidc/callback|connect/callback/.*)",
    r"/(\.well-known|oauth/register)/.*|/api/(?!docs).*|/client-metadata.json|/v0\.1/.*",
    r"/bench(/entries|/apps/frame|/tabs/states|/runs/.*|/suites/runs/.*|/.*/export)?",
    r"/bench/playground/(switches|inserting|allowed|test)",
    r"/admin/(registry/|1|r/1/1/|jsi18n/|autocomplete/|password_change/done/)",
    r"/admin/.*/(1|check|warnings|find|test|sync|stop|status|embedding|tool-names)/",
    # These are the same for every model, and one of each is looked at.
    r"/admin/.*/(add|delete|history)/",
]


def route_of(path):
    path = re.sub(r"{(admins_run|call|approval)}", str(uuid.uuid4()), path.partition("?")[0])
    return get_resolver().resolve(re.sub(r"{\w+}", "1", path)).route.rstrip("/")


def forgotten(pages):
    """Each URL has a rule of access, so the rules name every URL that can be opened."""
    requests = [rule.request.split() for rule in [*RULES, *admin_rules()]]
    paths = {path.partition("?")[0] for method, path in requests if method == "GET"}
    listed = {route_of(page.path) for page in pages}
    return sorted(
        path
        for path in paths
        if not re.fullmatch("|".join(NO_PAGES), path) and route_of(path) not in listed
    )


def test_no_page_is_forgotten():
    pages = [page for some in PAGES.values() for page in some]
    assert forgotten(pages) == []
    assert forgotten([page for page in pages if page.name != "audit"]) == ["/audit"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A portal with data, the sessions of its users, and the values for the pages' paths."""
    with (
        forked_portal(tmp_path_factory.mktemp("pages")) as portal,
        ScriptedMcp() as upstream,
        People(portal.start()) as people,
    ):
        values = fill_portal(portal, people, upstream)
        users = {"admin": people.admin, "maintainer": people.member("blue", "maintainer")}
        sessions = {name: person.client.cookies["sessionid"] for name, person in users.items()}
        yield portal, sessions, values
    assert "Traceback" not in portal.output, portal.output


def screenshots_of(page, name):
    def take(view):
        if folder := os.environ.get("TEST_SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{view}.png", full_page=True)

    return take


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("part", PAGES)
def test_each_page_is_accessible_and_fits_a_phone(site, open_page, part):
    portal, sessions, values = site
    script = axe_script()
    faults = []
    with ExitStack() as stack:
        windows = {}
        for entry in PAGES[part]:
            if entry.user not in windows:
                # The browser logs the status of a page such as "Not found" as an error.
                window = open_page(portal, sessions.get(entry.user), allows_errors=part == "portal")
                windows[entry.user] = stack.enter_context(window)
                windows[entry.user].set_viewport_size(DESKTOP)
            page = windows[entry.user]
            response = page.goto(entry.path.format_map(values))
            assert response.status == entry.status, entry.name
            wait_until_ready(page)
            if entry.act:
                entry.act(page, values)
            found = faults_of(page, script, screenshots_of(page, entry.name))
            faults += [f"{entry.name} at {fault}" for fault in found]
    assert not faults, "\n".join(faults)


def test_a_faulty_page_is_noticed(browser):
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(
            '<html lang="en"><title>Faulty</title>'
            "<style>@media (prefers-color-scheme: dark) { p { color: #eee } }</style>"
            '<input><p style="width: 500px; background: #fff">Pale in the dark</p>'
        )
        faults = [fault.partition(" (")[0] for fault in faults_of(page, axe_script())]
    assert faults == [
        "1280: label",
        "1280-dark: color-contrast",
        "375: label",
        "375: the page is 133 px too wide.",
    ]


@pytest.mark.once
@pytest.mark.parametrize("path", ["/", "/admin/registry/bundle/"])
def test_the_first_tab_skips_the_header_that_all_pages_share(page, path):
    page.goto(path)
    expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(
        ["Catalog", "Overview", "Test Bench", "Approvals", "Admin", "Audit", "API"]
    )
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to main content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(page.locator("main :focus")).to_have_css("outline-style", "solid")
