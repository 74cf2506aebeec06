"""Lists cost what they show, in a large company as in one a tenth of its size."""

import html
import re
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from django.contrib import admin as admin_site
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from registry.directory.live import live
from registry.models import AuditEvent, Bundle, Membership, Route, RouteBundle, Team, word_search
from tests.support.company import CALLS, add_bundles, grow_company
from tests.support.django_client import client_of

MAX_QUERIES = 45
MAX_PAGE_BYTES = 150_000
# SQLite calls a progress handler once in so many steps of its virtual machine.
STEP_UNIT = 100

# The database's work for these must not grow with the number of records.
RECORD_LISTS = [
    "/bench/history",
    "/bench/history?q=nothing",
    "/api/calls",
    "/review/bundle000",
]
ADMINS_RECORD_LISTS = [
    *RECORD_LISTS,
    *(f"/api/calls?{name}=rare" for name in ("serverId", "routeKey", "method", "callerId")),
    "/api/calls?outcome=timeout",
    "/api/calls?outcome=ok&method=tools/call",
    "/admin/gateway/call/",
    "/admin/gateway/call/?q=nothing",
    "/admin/gateway/call/?outcome__exact=timeout",
    "/admin/gateway/call/?bundle_id=rare",
    "/admin/gateway/call/?route_key=rare",
    "/audit",
    "/audit?q=nothing",
    "/audit?topic=review",
]
PAGES = [
    "/overview",
    "/catalog",
    "/catalog?q=bundle",
    "/catalog/bundles/bundle000",
    "/catalog/routes/route000",
    "/approvals",
    "/?q=bundle00",
    "/?period=month",
    "/account",
    "/teams/team000",
    *(f"/bench/{panel}" for panel in ("tools", "prompts", "resources", "suites")),
]
ADMINS_PAGES = [
    *PAGES,
    "/why",
    *(f"/admin/registry/{model}/add/" for model in ("team", "route", "appkey", "bundle")),
]
# The released API lists all of these at once.
WHOLE_LISTS = [f"/api/portal/{kind}" for kind in ("bundles", "routes", "teams", "keys")]
WHOLE_LISTS += ["/api/test/tools", "/api/suites"]


class Cost(NamedTuple):
    queries: int
    size: int
    # Only SQLite counts them.
    steps: int


@pytest.fixture
def admin(database):
    return client_of(User.objects.create_superuser("root"))


@pytest.fixture
def member(admin, monkeypatch):
    """A member of a small company, in which a search reads only some of the records."""
    monkeypatch.setattr(word_search, "FIRST_STRETCH_ROWS", 200)
    monkeypatch.setattr(word_search, "LATER_STRETCH_ROWS", 400)
    grow_company(0, 1)
    Bundle.objects.filter(bundle_id="bundle000").update(team=Team.objects.get(name="team000"))
    return client_of(User.objects.get(username="user0000"))


@contextmanager
def counted_steps():
    steps = []
    if connection.vendor != "sqlite":
        yield steps
        return
    connection.connection.set_progress_handler(lambda: steps.append(1), STEP_UNIT)
    try:
        yield steps
    finally:
        connection.connection.set_progress_handler(None, 0)


def text_at(client, url):
    response = client.get(url)
    assert response.status_code == 200, url
    return response.content.decode()


def cost_of(client, url):
    with CaptureQueriesContext(connection) as queries, counted_steps() as steps:
        size = len(text_at(client, url))
    return Cost(len(queries), size, len(steps))


def link_in(page, label):
    found = re.search(rf'href="([^"]*)"[^>]*>{label}', page)
    return found and html.unescape(found[1])


@pytest.mark.slow
@pytest.mark.once
def test_no_list_costs_more_in_a_large_company(admin, member):
    admin_lists = [
        reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")
        for model in admin_site.site._registry
        if model._meta.model_name != "portalsettings"
    ]
    requests = [(member, url) for url in PAGES + RECORD_LISTS]
    requests += [(admin, url) for url in ADMINS_PAGES + ADMINS_RECORD_LISTS + admin_lists]
    requests += [(admin, url) for url in WHOLE_LISTS]

    def costs():
        live.refresh()
        return [cost_of(client, url) for client, url in requests]

    small_costs = costs()
    grow_company(1, 10)
    faults = []
    for (client, url), small, large in zip(requests, small_costs, costs(), strict=True):
        # The bench also lists an admin's teams, which do grow.
        spare_steps = 30 if url.startswith("/bench") else 10
        if (
            large.queries > min(small.queries, MAX_QUERIES)
            or (large.size > MAX_PAGE_BYTES and url not in WHOLE_LISTS)
            or (url in ADMINS_RECORD_LISTS and large.steps > 2 * small.steps + spare_steps)
        ):
            faults.append((url, "admin" if client is admin else "member", small, large))
    assert faults == []


def test_a_search_says_how_far_it_went_and_goes_on(admin, member):
    AuditEvent.objects.filter(pk=AuditEvent.objects.earliest("time").pk).update(actor="needle")
    oldest_call = f"number-{CALLS - 1}-"
    for client, path, word, found in [
        (member, "/bench/history", oldest_call, 'aria-label="Compare number-'),
        (admin, "/bench/history", oldest_call, 'aria-label="Compare number-'),
        (admin, "/admin/gateway/call/", oldest_call, 'class="field-exposed_name"'),
        (admin, "/audit", "needle", "<td>needle"),
    ]:
        pages = [text_at(client, f"{path}?q={word}")]
        while link := link_in(pages[-1], "Search older"):
            assert "were searched" in pages[-1]
            pages.append(text_at(client, path + link.removeprefix(path)))
        counts = [page.count(found) for page in pages]
        assert (counts[0], sum(counts)) == (0, 1), path
    assert len(member.get("/api/calls", {"q": oldest_call}).json()["results"]) == 1
    assert "is not a time" in text_at(admin, "/bench/history?before=x")
    assert admin.get("/audit?before=x").status_code == 400


def test_a_members_pages_of_calls_merge_their_own_and_their_teams(member):
    def names_in(page):
        return [call["exposedName"] for call in page["results"]]

    first = member.get("/api/calls?limit=7").json()
    second = member.get(first["next"]).json()
    assert names_in(first) + names_in(second) == [f"number-{n}-" for n in range(14)]
    assert names_in(member.get(second["previous"]).json()) == names_in(first)
    older = text_at(member, link_in(text_at(member, "/bench/history"), "Older"))
    assert re.findall(r"Compare number-(\d+)", older) == [str(n) for n in range(50, 100)]


@pytest.mark.once
def test_the_home_page_has_pages_and_a_search(admin, member):
    def routes_in(page):
        return [int(number) for number in re.findall(r'id="route-route(\d+)"', page)]

    first = text_at(admin, "/")
    second = text_at(admin, "/" + link_in(first, "More routes"))
    assert routes_in(first) + routes_in(second) == list(range(20))
    assert link_in(second, "More routes") is None
    assert routes_in(text_at(admin, "/?q=BUNDLE004")) == [1, 2]
    assert "bundle049" in text_at(admin, "/?q=049")
    assert routes_in(text_at(member, "/?q=bundle")) == [0]
    for url in ("/?q=04", "/?route=route001", "/?page=99999999999999999999&q=%00"):
        page = text_at(member, url)
        assert (routes_in(page), "bundle004" in page, "bundle049" in page) == ([], False, False)


@pytest.mark.slow
@pytest.mark.once
def test_a_thousand_members_and_routed_bundles(admin):
    team = Team.objects.create(name="all")
    route = Route.objects.create(route_key="wide")
    users = User.objects.bulk_create(User(username=f"user{n:04}") for n in range(1001))
    Membership.objects.bulk_create(Membership(team=team, user=user) for user in users)
    bundles = add_bundles([f"bundle{n:04}" for n in range(1001)], tool_count=0)
    RouteBundle.objects.bulk_create(RouteBundle(route=route, bundle=bundle) for bundle in bundles)
    live.forget()
    live.refresh()
    for url in [
        *("/", "/?route=wide", "/teams/all", "/api/portal/teams/all", "/api/portal/routes/wide"),
        *(f"/api/portal/{kind}" for kind in ("teams", "routes")),
        *(f"/admin/registry/{kind}/" for kind in ("team", "route", f"team/{team.pk}/change")),
    ]:
        cost = cost_of(admin, url)
        assert (cost.queries <= MAX_QUERIES, cost.size <= MAX_PAGE_BYTES) == (True, True), url
    assert "bundle1000" in text_at(admin, "/?route=wide&bundle_page=11")
    assert "user1000" in text_at(admin, "/teams/all?q=1000")
    # The form of so large a team has no members, and saving it keeps them.
    assert admin.post(f"/admin/registry/team/{team.pk}/change/", {"name": "we"}).status_code == 302
    assert Membership.objects.filter(team__name="we").count() == 1001
