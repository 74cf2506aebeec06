"""Asking for a bundle or a route, and deciding that."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.webhooks import wait_for_event

PATH = "/api/access-requests"


@pytest.fixture
def asker(portal, people, files):
    people.team("blue")
    people.team("red", bundles=["files"])
    portal.add_bundle("own", team="red", discoverable=True, **files.bundle)
    return people.member("blue", "member")


@pytest.fixture
def owner(people, asker):
    return people.member("red", "maintainer")


def ask(person, **subject):
    return person.request("POST", PATH, json={"team": "blue", "reason": "For reports.", **subject})


def take(person, request_id, step, **body):
    return person.request("POST", f"{PATH}/{request_id}/{step}", json=body)


def test_the_owner_approves_and_can_revoke(portal, people, asker, owner, add_hook, web):
    add_hook("access.requested")
    key = asker.new_key()
    asked = ask(asker, bundleId="own").json()
    assert (asked["status"], asked["bundleId"], asked["routeKey"]) == ("pending", "own", None)
    assert wait_for_event(web, "access.requested", "own")["requestId"] == asked["id"]
    assert ask(asker, bundleId="own").status_code == 409
    assert take(asker, asked["id"], "approve").status_code == 403
    assert take(people.member("red", "tester"), asked["id"], "approve").status_code == 404
    assert "For reports." in owner.get("/approvals").text
    assert portal.agent(key=key).tools() == {}

    with ThreadPoolExecutor(2) as pool:
        answers = pool.map(lambda _: take(owner, asked["id"], "approve", reason="Enjoy."), range(2))
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    assert "own__read" in portal.agent(key=key).tools()
    assert "Enjoy." in asker.get("/catalog").text
    assert "already" in ask(asker, bundleId="own").json()["detail"]

    assert take(owner, asked["id"], "revoke").json()["status"] == "revoked"
    assert portal.agent(key=key).tools() == {}
    events = [
        each
        for each in portal.ok("GET", "/api/audit")["results"]
        if "access request" in each["subject"]
    ]
    assert [(each["actor"], each["detail"].split()[0]) for each in events[:3]] == [
        (owner.name, "Revoked"),
        (owner.name, "Approved"),
        (asker.name, "Added"),
    ]


@pytest.mark.once
def test_a_key_that_lacks_its_users_roles_is_told_so(portal, asker):
    body = {"bundleId": "own", "reason": "For reports."}
    refused = portal.api("POST", PATH, body, key=asker.new_key())
    assert refused.status_code == 403
    assert "Do all that I may do in the API" in refused.json()["detail"]
    account = asker.get("/account").text
    assert "Do all that I may do in the API" in account
    assert "Sync bundles" not in account
    assert portal.api("POST", PATH, body, key=asker.new_key(also="admin")).status_code == 201


def test_only_an_admin_grants_a_route_with_a_bundle_that_its_team_does_not_own(
    portal, people, asker, owner
):
    portal.add_route("theirs", "own", team="red", discoverable=True)
    request_id = ask(asker, routeKey="theirs").json()["id"]
    assert 'value="approve"' in owner.get("/approvals").text
    portal.ok("PATCH", "routes/theirs", {"bundles": ["own", "files"]})
    assert 'value="approve"' not in owner.get("/approvals").text
    assert "Only an admin decides" in take(owner, request_id, "approve").json()["detail"]
    assert take(people.admin, request_id, "approve").is_success
    assert portal.ok("GET", "teams/blue")["routes"] == ["theirs"]


@pytest.mark.once
def test_a_request_that_ends_without_a_grant_can_be_made_again(portal, people, asker, owner):
    first = ask(asker, bundleId="own").json()["id"]
    assert take(people.member("blue", "member"), first, "withdraw").status_code == 403
    assert take(asker, first, "withdraw").is_success
    second = ask(asker, bundleId="own").json()["id"]
    assert take(owner, second, "deny", reason="Not yet.").json()["answer"] == "Not yet."
    assert [each["status"] for each in asker.get(PATH).json()["results"]] == ["denied", "withdrawn"]
    assert asker.get(f"{PATH}?status=pending").json()["results"] == []
    assert portal.ok("GET", "teams/blue")["bundles"] == []


@pytest.mark.once
def test_a_wrong_request_is_told_why(asker):
    for members, words in [
        ({"bundleId": "files"}, "There is no discoverable bundle 'files'"),
        ({"bundleId": "nothing"}, "There is no discoverable bundle 'nothing'"),
        ({"bundleId": "own", "routeKey": "x"}, "Name one"),
        ({"bundleId": "own", "reason": " "}, "reason: "),
        ({"bundleId": "own", "team": "red"}, "There is no team 'red'"),
    ]:
        assert words in ask(asker, **members).json()["detail"]
    assert "is required" in asker.post("/catalog/bundles/own", {"team": "blue", "reason": " "}).text


def test_an_approval_ends_with_its_grant(portal, asker, owner):
    asked = ask(asker, bundleId="own").json()
    take(owner, asked["id"], "approve")

    def status():
        return asker.get(f"{PATH}/{asked['id']}").json()["status"]

    portal.ok("PATCH", "teams/blue", {"bundles": ["own", "files"]})
    portal.ok("PATCH", "teams/blue", {"bundles": ["own"]})
    assert status() == "approved"
    portal.ok("PATCH", "teams/blue", {"bundles": []})
    assert status() == "revoked"
    assert "The grant was removed" in asker.get("/catalog").text
