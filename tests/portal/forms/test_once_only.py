"""Each form that creates or rotates something acts once, however often a browser sends it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib import admin

from tests.support.bench import PASSWORD
from tests.support.people import People, find_in_page, hidden_fields

URL = "http://127.0.0.1:9/"
BUNDLE = {
    "kind": "mcp",
    "url": URL,
    "transport": "auto",
    "era": "auto",
    "isolation": "caller",
    "publish": "auto",
    "sync_interval_seconds": 0,
}
KEY = {"name": "twice", "tools": "route:* bundle:*"}
POLICY = {"mode": "observe", "action": "deny"}
ROUTE = {"route_key": "twice", "mode": "full", "names": "prefixed", "scoring": "hybrid"}
# By the URL that the form is sent to: its page if that is another, its values, and its table.
FORMS = {
    "/account": (None, KEY, "registry_appkey"),
    "/teams/blue/keys": ("/teams/blue", KEY, "registry_appkey"),
    "/teams/blue/invitations": (
        "/teams/blue",
        {"note": "twice", "role": "tester"},
        "registry_invitation",
    ),
    "/teams/blue/new-bundle": (None, BUNDLE | {"bundle_id": "own"}, "registry_bundle"),
    "/teams/blue/new-policy": (None, POLICY | {"name": "own"}, "registry_policy"),
    "/admin/registry/policy/add/": (None, POLICY | {"name": "twice"}, "registry_policy"),
    "/admin/registry/appkey/add/": (None, {"name": "twice", "scopes": "admin"}, "registry_appkey"),
    "/admin/registry/bundle/add/": (None, BUNDLE | {"bundle_id": "twice"}, "registry_bundle"),
    "/admin/registry/route/add/": (None, ROUTE | {"selections-TOTAL_FORMS": 0}, "registry_route"),
    "/admin/registry/team/add/": (
        None,
        {"name": "twice", "memberships-TOTAL_FORMS": 0},
        "registry_team",
    ),
    "/admin/registry/webhook/add/": (
        None,
        {"name": "twice", "url": URL, "format": "json", "events": "bundle.down"},
        "registry_webhook",
    ),
    "/admin/registry/signingkey/add/": (
        None,
        {"delay_seconds": 0, "overlap_seconds": 60},
        "registry_signingkey",
    ),
    "/admin/testbench/provider/add/": (
        None,
        {"name": "twice", "preset": "other", "url": URL, "timeout_seconds": 5}
        | {"chat_models-TOTAL_FORMS": 1, "chat_models-0-name": "small"},
        "testbench_provider",
    ),
    "/admin/testbench/examplejob/add/": (None, {"model": 1}, "testbench_examplejob"),
    "/admin/testbench/plannerrule/add/": (
        None,
        {"name": "twice", "keywords": "two", "tool": "up__echo", "order": 1},
        "testbench_plannerrule",
    ),
    "/admin/auth/user/add/": (
        None,
        {"username": "twice", "password1": PASSWORD, "password2": PASSWORD},
        "auth_user",
    ),
    "/admin/oauth2_provider/application/add/": (
        None,
        {"name": "twice", "client_id": "twice", "redirect_uris": URL},
        "oauth2_provider_application",
    ),
}


def forms_of_the_bench(portal, bench, upstream):
    """Each has its path, values, query and table. htmx sends them, and they have no token."""
    tab = {"tab": bench.connect(url=upstream.url)[0]}
    call = {"call": portal.ok("POST", "/api/test/call", {"name": "up__echo"})["callId"]}
    portal.calls("up", 1)
    name = {"name": "twice"}
    suite = {"owner": "bundle:up", "source": '{"a": {"request": {"method": "ping"}}}'}
    case = {"case": "c", "into": "bundle:up", "arguments": "{}"}
    return [
        ("variables/save", name, {}, "testbench_environment"),
        ("system-prompts/save", name | {"text": "Be brief."}, {}, "testbench_systemprompt"),
        ("history/save-as-test", case, call, "testbench_suite"),
        ("suites/save", name | suite, {}, "testbench_suite"),
        ("tabs/save", name, tab, "testbench_savedconnection"),
        ("tabs/register", {"team": "1"}, tab, "registry_bundle"),
    ]


def send_twice(person, page, action, values):
    """Send the page's form twice at once. Returns the page that the second request leads to."""
    form = hidden_fields(person.get(page)) | values
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: person.submit(action, form), range(2))
    assert (first.status_code, second.status_code) == (302, 302), (action, first.text)
    assert first.headers["location"] == second.headers["location"]
    assert first.cookies.get("newsecret") == second.cookies.get("newsecret")
    landed = person.get(second.headers["location"])
    assert landed.status_code == 200
    return landed


def test_every_creating_form_makes_one_row_when_it_is_sent_twice(new_portal, upstream):
    portal = new_portal().start()

    def count(table):
        return portal.sql(f"SELECT count(*) AS rows FROM {table}")[0]["rows"]

    with People(portal) as people:
        people.team("blue")
        for action, (page, values, table) in FORMS.items():
            before = count(table)
            send_twice(people.admin, page or action, action, values)
            assert count(table) == before + 1, action
        portal.add_bundle("up", **upstream.bundle)
        bench = people.admin.bench
        for action, values, query, table in forms_of_the_bench(portal, bench, upstream):
            before = count(table)
            for _ in range(2):
                bench.post(action, values, **query)
            assert count(table) == before + 1, action


@pytest.mark.once
def test_every_form_with_which_the_admin_adds_a_row_is_tried(database, rf, admin_user):
    request = rf.get("/")
    request.user = admin_user
    for app in admin.site.get_app_list(request):
        for model in app["models"]:
            assert model["add_url"] in (None, *FORMS)


def test_a_rotation_sent_twice_keeps_the_old_key_for_its_grace_period(portal, people):
    old = portal.ok("POST", "keys", {"name": "agent", "scopes": ["admin"]})
    url = f"/admin/registry/appkey/{old['id']}/rotate/"
    stale_form = hidden_fields(people.admin.get(url)) | {"grace_seconds": 0}
    landed = send_twice(people.admin, url, url, {"grace_seconds": 3600})
    new = find_in_page(r'id="new-key">(.*?)<', landed)

    refused = people.admin.submit(url, stale_form)
    assert f"was rotated after you opened the page, and now starts with {new[:8]}" in refused.text
    for key in (old["key"], new):
        assert portal.api("GET", "keys", key=key).status_code == 200
    assert new not in people.admin.get(landed.url).text
    assert new not in str(portal.sql("SELECT * FROM registry_submission"))


@pytest.mark.once
def test_the_same_values_from_a_new_page_make_a_second_row(portal, people):
    for _ in range(2):
        send_twice(people.admin, "/account", "/account", KEY)
    assert [key["name"] for key in portal.ok("GET", "keys")].count("twice") == 2


@pytest.mark.once
def test_a_browser_that_opens_a_forms_action_gets_the_page_above_it(people):
    people.team("blue")
    for action in ("keys", "members", "invitations/1/withdraw"):
        page = people.admin.get(f"/teams/blue/{action}", headers={"Accept": "text/html"})
        assert (page.status_code, page.url.path) == (200, "/teams/blue")
