"""The API for keys, and what a key opens."""

import pytest

from tests.support.bench import text_in
from tests.support.waiting import eventually


def gateway_status(portal, key):
    agent = portal.agent(key=key)
    return agent.post(agent.message("tools/list")).status_code


def test_a_key_is_shown_once_and_stored_hashed(portal):
    response = portal.api("POST", "keys", {"name": "ci", "expiresInDays": 2})
    created = response.json()
    assert (response.status_code, created["scopes"]) == (201, ["route:*"])
    assert created["expiresAt"] > created["createdAt"]
    assert created["key"] not in portal.api("GET", "keys").text
    assert created["key"] not in portal.everything_stored()
    assert gateway_status(portal, created["key"]) == 200


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"name": ""}, "name"),
        ({"scopes": ["routes:x"]}, "scopes"),
        ({"scopes": "admin"}, "scopes"),
        ({"scopes": []}, "scopes"),
        ({"expiresInDays": 0}, "expiresInDays"),
        ({"expiresInDays": 10**9}, "expiresInDays"),
        ({"rateLimitPerMinute": 0}, "rateLimitPerMinute"),
    ],
)
@pytest.mark.once
def test_a_bad_field_is_named(portal, fields, field):
    assert list(portal.api("POST", "keys", {"name": "ci", **fields}).json()["errors"]) == [field]


def test_a_revoked_key_is_refused_at_once(portal):
    created = portal.ok("POST", "keys", {"name": "ci"})
    assert gateway_status(portal, created["key"]) == 200
    portal.ok("DELETE", f"keys/{created['id']}")
    assert gateway_status(portal, created["key"]) == 401


def test_a_key_revoked_in_another_process_is_refused_within_2_s(portal):
    created = portal.ok("POST", "keys", {"name": "ci"})
    assert gateway_status(portal, created["key"]) == 200
    portal.run("manage", "shell", "-c", f"AppKey.objects.get(pk={created['id']}).delete()")
    eventually(lambda: gateway_status(portal, created["key"]) == 401, seconds=2)


def test_a_key_expires(portal):
    key = portal.new_key("admin", expiresInDays=0.5 / 86_400)
    eventually(lambda: gateway_status(portal, key) == 401)
    assert portal.api("GET", "bundles", key=key).status_code == 401


@pytest.mark.parametrize(("body", "old_status"), [(None, 401), ({"graceSeconds": 600}, 200)])
def test_rotation_keeps_the_old_key_only_for_its_grace(portal, body, old_status):
    old = portal.ok("POST", "keys", {"name": "ci"})
    new = portal.ok("POST", f"keys/{old['id']}/rotate", body)
    assert (gateway_status(portal, new["key"]), gateway_status(portal, old["key"])) == (
        200,
        old_status,
    )


@pytest.mark.once
def test_x_api_key_works_too(portal):
    assert portal.api(
        "GET", "bundles", key=None, headers={"X-Api-Key": portal.admin_key}
    ).is_success


@pytest.mark.parametrize("path", ["bundles", "routes", "keys", "bundles/x/snapshots", "keys/1"])
@pytest.mark.once
def test_configuration_is_for_admins(portal, path):
    anonymous = portal.api("GET", path, key=None)
    assert (anonymous.status_code, anonymous.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert portal.api("GET", path, key=portal.new_key("route:*", "bundle:*")).status_code == 403


def test_a_sync_key_starts_and_reads_only_its_own_jobs(portal, manifest, upstream):
    portal.add_bundle("shop", url=manifest.url)
    other_job = portal.add_bundle("up", **upstream.bundle)
    key = portal.new_key("sync:shop")
    job = portal.ok("POST", "bundles/shop/sync", key=key)
    assert portal.ok("GET", f"jobs/{job['id']}", key=key) == job
    assert portal.api("POST", "bundles/up/sync", key=key).status_code == 403
    assert portal.api("GET", f"jobs/{other_job['id']}", key=key).status_code == 404


def test_a_key_with_a_team_is_the_teams_and_names_who_made_it(portal, people, upstream):
    for bundle_id in ("ours", "theirs"):
        portal.add_bundle(bundle_id, **upstream.bundle)
    people.team("blue", bundles=["ours"])
    made = portal.ok("POST", "keys", {"name": "ci", "scopes": ["bundle:*"], "team": "blue"})
    assert (made["team"], made["createdBy"], made["warnings"]) == ("blue", "key 'root'", [])
    assert list(portal.agent(key=made["key"]).tools()) == ["ours__echo"]
    people.admin.post(f"/api/portal/keys/{made['id']}/rotate")
    assert "made by key 'root', last rotated by admin" in text_in(
        people.admin.get("/teams/blue").text
    )
    assert "no team 'red'" in portal.api("POST", "keys", {"name": "ci", "team": "red"}).text
    capped = portal.ok("POST", "keys", {"name": "ci", "scopes": ["bundle:theirs"], "team": "blue"})
    assert "the team 'blue' may not use that" in capped["warnings"][0]


@pytest.mark.once
def test_a_key_that_can_have_no_effect_is_pointed_out(portal, upstream):
    portal.add_bundle("shop", **upstream.bundle)
    cases = {"echoes": {"request": {"method": "ping"}}}
    suite = portal.ok("POST", "/api/suites", {"name": "s", "bundleId": "shop", "cases": cases})
    fine = ["admin", "route:*", "sync:sh*", "tool:shop/e*", "tool:*/echo", f"suite:{suite['id']}"]
    causes = {
        "route:shop": "no route 'shop'",
        "bundle:shp": "no bundle 'shp'",
        "tool:shop/shop__echo": "original name, which is 'echo'",
        "tool:shop/none": "no published tool 'none'",
        "suite:0": "no suite '0'",
    }
    made = portal.ok("POST", "keys", {"name": "ci", "scopes": [*fine, *causes]})
    for cause, warning in zip(causes.values(), made["warnings"], strict=True):
        assert cause in warning
    assert "no route 'none'" in portal.run("key", "create", "ci", "--scope", "route:none").stderr

    form = {"name": "ci", "scopes": "route:none"}
    past = form | {"expires_at_0": "2020-01-01", "expires_at_1": "00:00"}
    assert "no route 'none'" in text_in(portal.submit("/admin/registry/appkey/add/", form))
    assert "This time has passed" in portal.submit("/admin/registry/appkey/add/", past)
    assert "has expired" in portal.submit(f"/admin/registry/appkey/{made['id']}/change/", past)
