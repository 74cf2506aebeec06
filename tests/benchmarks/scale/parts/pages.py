"""The time that pages take, for an admin and for a maintainer of three teams."""

import time
from statistics import median

from tests.benchmarks.rounds import mirrored
from tests.benchmarks.scale import changes
from tests.benchmarks.scale.company import MEMBER
from tests.benchmarks.scale.sites import PATIENCE_SECONDS

MAX_FACTOR = 2
ROUNDS = 5
NO_MATCH = "zeppelin"
# Each admin's list, by its path below /admin/.
ADMIN_LISTS = {
    "Calls": "gateway/call",
    "Bundles": "registry/bundle",
    "Tools": "registry/tool",
    "Routes": "registry/route",
    "Teams": "registry/team",
    "Keys": "registry/appkey",
    "Users": "auth/user",
    "Syncs": "registry/syncjob",
}


def _pages_of_everyone(company):
    """By title, each page's path and a text that shows that it is the page."""
    return {
        "Overview": ("/overview", "team-0"),
        "Overview, with a month's charts": ("/overview?period=month", "<svg"),
        "History": ("/bench/history", "call="),
        "History, a search with no match": (f"/bench/history?q={NO_MATCH}", NO_MATCH),
        "Review page": (f"/review/{company.reviewed_bundle}", "This is edition"),
    }


def _pages_of_admins():
    pages = {
        f"the list of {title}": (f"/admin/{path}/", 'id="result_list"')
        for title, path in ADMIN_LISTS.items()
    }
    pages["Calls, a search with no match"] = (f"/admin/gateway/call/?q={NO_MATCH}", NO_MATCH)
    pages["the audit trail"] = ("/audit", "<table")
    return pages


def measure(run):
    for site in run.sites:
        changes.hold_change(site)
    common = _pages_of_everyone(run.companies[0])
    run.report.heading("Pages", "small", "large")
    for role, user, pages in [
        ("Admin", "admin", common | _pages_of_admins()),
        ("Member", MEMBER, common),
    ]:
        browsers = [run.enter_context(site.portal.browser()) for site in run.sites]
        for site, browser in zip(run.sites, browsers, strict=True):
            browser.timeout = PATIENCE_SECONDS
            browser.get(site.portal.output_of("login-link", user).strip()).raise_for_status()
        for title, page in pages.items():
            times = _median_ms(browsers, *page)
            run.report.at_most_times(f"{role}: {title}", *times, "ms", MAX_FACTOR)
        sizes = [len(_load(browser, *pages["Overview"])) / 1024 for browser in browsers]
        run.report.line(f"{role}: the overview's size", *sizes, "KiB")


def _load(browser, path, expected):
    response = browser.get(path, follow_redirects=False)
    assert response.status_code == 200, f"{response.url} answered {response.status_code}."
    assert expected in response.text, f"{response.url} lacks {expected!r}: {response.text[:3000]}"
    return response.content


def _median_ms(browsers, path, expected):
    times = {browser: [] for browser in browsers}
    for number in range(ROUNDS):
        for browser in mirrored(browsers, number):
            started = time.perf_counter()
            _load(browser, path, expected)
            times[browser].append(1000 * (time.perf_counter() - started))
    return [median(own) for own in times.values()]
