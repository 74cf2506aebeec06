"""The admin's forms and lists, with Django in this process."""

import re

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from registry.models import AppKey, Bundle, Route, RouteBundle, SyncJob, Team, Webhook
from registry.sync.running import run_job
from tests.servers.web import Reply

MASK = "********"
FORM = {
    "bundle_id": "shop",
    "kind": "manifest",
    "transport": "auto",
    "era": "auto",
    "publish": "auto",
    "isolation": "caller",
}


def test_rows_become_mappings_and_hidden_fields_are_dropped(admin):
    rows = {"endpoints_0": ["a", "", "b"], "endpoints_1": ["/a", "", "/b"]}
    leftovers = {"command": "left 'over", "era": "modern"}
    admin.post("/admin/registry/bundle/add/", FORM | rows | leftovers | {"url": "http://h/m"})
    bundle = Bundle.objects.get()
    assert (bundle.endpoints, bundle.command, bundle.era) == ({"a": "/a", "b": "/b"}, [], "auto")


def test_the_form_masks_secrets_and_keeps_them(admin):
    secrets = {
        "url": "http://h/m?t=query-token",
        "api_key": "api-key-1",
        "headers": {"X-A": "header-1"},
    }
    bundle = Bundle.objects.create(bundle_id="shop", **secrets)
    url = f"/admin/registry/bundle/{bundle.pk}/change/"
    assert not re.search("query-token|api-key-1|header-1", admin.get(url).text)
    masked = FORM | {"api_key": MASK, "headers_0": "X-A", "headers_1": MASK}
    moved = admin.post(url, masked | {"url": "http://other/m"})
    assert "Send this secret again" in moved.text
    assert not re.search("api-key-1|header-1", moved.text)
    assert admin.post(url, masked | {"url": f"http://h/m?t={MASK}"}).status_code == 302
    bundle.refresh_from_db()
    assert {name: getattr(bundle, name) for name in secrets} == secrets


def test_an_error_keeps_what_was_typed(admin):
    typed = {"url": "nowhere", "endpoints_0": ["a", "a"], "endpoints_1": ["/one", "/two"]}
    page = admin.post("/admin/registry/bundle/add/", FORM | typed).text
    for shown in ("must start with http://", "a has two rows", 'value="/two"'):
        assert shown in page
    assert not Bundle.objects.exists()


def test_a_route_is_added_with_its_bundles(admin):
    bundle = Bundle.objects.create(bundle_id="shop", url="http://h/m")
    inline = {
        "TOTAL_FORMS": 1,
        "INITIAL_FORMS": 0,
        "0-bundle": bundle.pk,
        "0-deny": "a*, [b,d]\r\nc",
        "0-overrides_0": "t",
        "0-overrides_1": "new",
        "0-overrides_2": "",
    }
    form = {"route_key": "r", "mode": "full", "names": "prefixed", "scoring": "hybrid"}
    admin.post(
        "/admin/registry/route/add/", form | {f"selections-{k}": v for k, v in inline.items()}
    )
    saved = RouteBundle.objects.get()
    assert (saved.allow, saved.deny, saved.overrides) == (
        None,
        ["a*", "[b,d]", "c"],
        {"t": {"name": "new"}},
    )


def test_a_new_or_rotated_key_is_shown_once(admin):
    page = admin.post("/admin/registry/appkey/add/", {"name": "ci", "scopes": "admin"}, follow=True)
    [first] = set(re.findall(r"twk_[\w-]{43}", page.text))
    assert "no-store" in page.headers["Cache-Control"]
    key_url = f"/admin/registry/appkey/{AppKey.objects.get().pk}"
    assert first not in admin.get(f"{key_url}/change/").text
    page = admin.post(f"{key_url}/rotate/", {"grace_seconds": 0}, follow=True)
    [second] = set(re.findall(r"twk_[\w-]{43}", page.text))
    statuses = [
        admin.get("/api/portal/keys", headers={"X-Api-Key": key}).status_code
        for key in (first, second)
    ]
    assert statuses == [401, 200]


def test_api_changes_are_in_the_history_without_their_secrets(admin, client):
    api = {
        "content_type": "application/json",
        "headers": {"X-Api-Key": AppKey(name="ci", scopes=["admin"]).issue()},
    }
    client.post("/api/portal/bundles", {"bundleId": "shop", "url": "http://h/m"}, **api)
    client.patch("/api/portal/bundles/shop", {"apiKey": "api-key-1"}, **api)
    page = admin.get(f"/admin/registry/bundle/{Bundle.objects.get().pk}/history/").text
    assert "Added through the API with the key &#x27;ci&#x27;." in page
    assert ("Set apiKey through the API" in page, "api-key-1" in page) == (True, False)
    client.delete("/api/portal/bundles/shop", **api)
    assert LogEntry.objects.first().is_deletion()


def test_a_synced_bundle_can_be_deleted(admin, manifest):
    bundle = Bundle.objects.create(bundle_id="shop", url=manifest.url)
    RouteBundle.objects.create(route=Route.objects.create(route_key="r"), bundle=bundle)
    run_job(SyncJob.objects.get().pk)
    url = f"/admin/registry/bundle/{bundle.pk}/delete/"
    assert "Kept, but no longer linked to it: the route r" in admin.get(url).text
    admin.post(url, {"post": "yes"})
    assert not Bundle.objects.exists()


@pytest.mark.parametrize(
    "url",
    [
        "/",
        "/api/portal/bundles",
        "/api/portal/routes",
        *(f"/admin/registry/{name}/" for name in ("bundle", "route", "tool", "syncjob")),
    ],
)
@pytest.mark.slow
@pytest.mark.once
def test_lists_take_no_more_queries_for_more_rows(admin, manifest, url):
    def add_and_count(*names):
        for name in names:
            manifest.document["bundleId"] = name
            bundle = Bundle.objects.create(bundle_id=name, url=manifest.url)
            RouteBundle.objects.create(route=Route.objects.create(route_key=name), bundle=bundle)
            run_job(bundle.jobs.get().pk)
        admin.get(url)
        with CaptureQueriesContext(connection) as queries:
            assert admin.get(url).status_code == 200
        return len(queries)

    assert add_and_count("a", "b") == add_and_count("c", "d", "e")


@pytest.mark.parametrize("queued_by", [None, "create", "schedule"])
def test_the_sync_button_goes_before_the_queue(admin, queued_by):
    Bundle.objects.create(bundle_id="earlier", kind="custom")
    bundle = Bundle.objects.create(bundle_id="shop", kind="custom")
    if queued_by:
        bundle.jobs.update(trigger=queued_by)
    else:
        bundle.jobs.all().delete()
    admin.post(f"/admin/registry/bundle/{bundle.pk}/sync/")
    assert SyncJob.objects.claim_next(Bundle.objects.all()).bundle == bundle


def test_staff_status_opens_nothing(database, client, django_user_model):
    client.force_login(django_user_model.objects.create_user("staff", is_staff=True))
    assert client.get("/admin/registry/bundle/", follow=True).status_code == 403
    assert client.get("/api/portal/bundles").status_code == 403
    assert "You are in no team yet" in client.get("/", follow=True).text


def test_a_session_needs_csrf_to_write(database, admin_user):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(admin_user)
    assert browser.get("/api/portal/routes").status_code == 200
    response = browser.post(
        "/api/portal/routes", {"routeKey": "r"}, content_type="application/json"
    )
    assert (response.status_code, Route.objects.exists()) == (403, False)


def test_deleting_says_what_goes_and_what_stays(admin):
    team = Team.objects.create(name="blue")
    bundle = Bundle.objects.create(bundle_id="shop", url="http://h/m", team=team)
    route = Route.objects.create(route_key="r")
    RouteBundle.objects.create(route=route, bundle=bundle)
    team.routes.add(route)
    AppKey(name="ci", scopes=["route:r"], team=team).issue()

    def listed(page):
        return re.findall(r"<li>([^<\n]+)", page.text.partition('id="deleted-objects"')[2])

    of_route = [
        "Route: r",
        "Kept, but no longer linked to it: the bundle shop",
        "Kept, but no longer linked to it: the team blue",
    ]
    assert listed(admin.get(f"/admin/registry/route/{route.pk}/delete/")) == of_route
    selected = {"action": "delete_selected", "_selected_action": route.pk}
    assert listed(admin.post("/admin/registry/route/", selected)) == of_route
    assert listed(admin.get(f"/admin/registry/team/{team.pk}/delete/")) == [
        "Team: blue",
        "Deleted with it: 1 app key",
        "Kept, but no longer linked to it: the route r",
        "Kept, with no owning team: 1 bundle",
    ]
    admin.post("/admin/registry/route/", selected | {"post": "yes"})
    assert (Route.objects.count(), Bundle.objects.count()) == (0, 1)


def test_a_url_and_a_command_are_not_taken_together(admin):
    both = FORM | {"kind": "mcp", "url": "http://h/mcp", "command": "server --stdio"}
    assert "a URL or a command, not both" in admin.post("/admin/registry/bundle/add/", both).text
    admin.post("/admin/registry/bundle/add/", both | {"url": ""})
    assert Bundle.objects.get().command == ["server", "--stdio"]


def test_a_webhook_is_tested_as_it_is_typed(admin, web):
    web.routes |= {"/old": Reply(), "/new": Reply()}
    hook = Webhook.objects.create(name="ops", url=f"{web.origin}/old")
    path = f"/admin/registry/webhook/{hook.pk}/test/"
    assert "delivered" in admin.post(path, {"url": f"{web.origin}/new", "format": "slack"}).text
    assert "delivered" in admin.post(path, {"url": MASK, "format": "json"}).text
    assert [(sent.path, "event" in sent.json) for sent in web.requests] == [
        ("/new", False),
        ("/old", True),
    ]
    assert "must start with http://" in admin.post(path, {"url": "nowhere"}).text
    assert "A URL is required" in admin.post(path, {"url": ""}).text
    assert Webhook.objects.get().url == hook.url


def test_the_index_has_a_place_for_every_page(admin):
    assert re.findall("<h2>(.*)</h2>", admin.get("/admin/").text) == [
        "Offer tools",
        "Give access",
        "See what happened",
        "Improve search",
        "Set up",
    ]
