"""Signing in with a password, and joining by an invitation."""

import pytest

from tests.support.bench import PASSWORD
from tests.support.people import Person
from tests.support.processes import reserved_port


def log(portal):
    return str([entry["message"] for entry in portal.ok("GET", "/api/logs")])


def test_guessing_a_password_is_throttled(portal, people, shop):
    name, other = people.member("blue").name, people.member("blue").name
    guesser = people.visitor()
    for attempt in range(5):
        assert (
            "correct username and password"
            in guesser.sign_in(f" {name} "[attempt % 2 :], "guess").text
        )
    throttled = guesser.sign_in(name)
    assert (throttled.status_code, "too many attempts" in throttled.text) == (429, True)
    assert 0 < int(throttled.headers["Retry-After"]) <= 300
    assert "Sign out" in guesser.sign_in(other).text
    assert f"User '{other}' signed in with a password" in log(portal)


@pytest.mark.once
def test_an_invitation_works_once_and_only_while_its_inviter_may_invite(portal, people, shop):
    maintainer, visitor = people.member("blue", "maintainer"), people.visitor()
    assert f"User '{maintainer.name}' signed in by an invitation" in log(portal)
    link, expiring, orphaned = (maintainer.invite("blue", "viewer") for _ in range(3))
    assert link.rpartition("/")[2] not in portal.everything_stored()
    assert "invites you as a viewer" in visitor.get(link).text
    form = {"username": maintainer.name.upper(), "password1": PASSWORD, "password2": PASSWORD}
    assert "already exists" in visitor.post(link, form).text
    same = dict.fromkeys(form, "a-rather-long-name")
    assert "too similar to the username" in visitor.post(link, same).text
    assert "You are in the team" in maintainer.post(link).text
    assert portal.ok("GET", "teams/blue")["members"] == {maintainer.name: "maintainer"}
    assert visitor.get(link).status_code == 404

    oldest = "SELECT min(id) FROM registry_invitation"
    portal.sql(f"UPDATE registry_invitation SET expires_at = '2020-01-01' WHERE id = ({oldest})")
    assert [visitor.get(each).status_code for each in (expiring, orphaned)] == [404, 200]
    assert "invited as a viewer" in people.admin.get("/teams/blue").text
    people.set_role("blue", maintainer, "tester")
    assert visitor.get(orphaned).status_code == 404
    page = people.admin.get("/teams/blue").text
    assert ("invited as a viewer" in page, "may no longer invite" in page) == (False, True)


@pytest.mark.once
def test_an_oidc_provider_that_is_down_is_named(new_portal):
    issuer = f"http://127.0.0.1:{reserved_port()}"
    portal = new_portal(PORTAL_OIDC_ISSUER=issuer, PORTAL_OIDC_CLIENT_ID="portal").start()
    with portal.browser() as browser:
        refusal = Person(browser).post("/login/oidc")
    assert refusal.status_code == 502
    assert "PORTAL_OIDC_ISSUER" in refusal.text
