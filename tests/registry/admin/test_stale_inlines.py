"""A form that is saved knowingly brings back the inline rows that were deleted meanwhile."""

import pytest

from tests.support.people import hidden_fields

pytestmark = pytest.mark.once


def save_twice(admin, url, form):
    refused = admin.submit(url, form)
    assert "has changed after you opened it" in refused.text
    assert admin.submit(url, form | {"stamp": hidden_fields(refused)["stamp"]}).status_code == 302


def test_a_routes_bundle_comes_back(portal, people, upstream):
    portal.add_bundle("up", **upstream.bundle)
    portal.add_route("shop", "up")
    [row] = portal.sql("SELECT route_id, bundle_id FROM registry_routebundle")
    url = f"/admin/registry/route/{row['route_id']}/change/"
    choices = {"mode": "full", "names": "prefixed", "scoring": "hybrid"}
    form = hidden_fields(people.admin.get(url)) | choices
    portal.ok("PATCH", "routes/shop", {"bundles": []})
    save_twice(people.admin, url, form | {"selections-0-bundle": row["bundle_id"]})
    assert len(portal.ok("GET", "routes/shop")["bundles"]) == 1


def test_a_teams_member_comes_back(portal, people):
    people.team("blue")
    member = people.member("blue")
    [row] = portal.sql("SELECT team_id, user_id FROM registry_membership")
    url = f"/admin/registry/team/{row['team_id']}/change/"
    form = hidden_fields(people.admin.get(url)) | {"name": "blue", "memberships-TOTAL_FORMS": 1}
    portal.ok("PATCH", "teams/blue", {"members": {}})
    membership = {"memberships-0-user": row["user_id"], "memberships-0-role": "tester"}
    save_twice(people.admin, url, form | membership)
    assert portal.ok("GET", "teams/blue")["members"] == {member.name: "tester"}
