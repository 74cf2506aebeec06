import csv
import io

import pytest

from portal.pages.audit_trail import as_text
from tests.support.bench import PASSWORD, text_in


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
    assert "You are in the team" in maintainer.post(link).text
    assert portal.ok("GET", "teams/blue")["members"] == {maintainer.name: "maintainer"}
    assert visitor.get(link).status_code == 404

    oldest = "SELECT min(id) FROM registry_invitation"
    portal.sql(f"UPDATE registry_invitation SET expires_at = '2020-01-01' WHERE id = ({oldest})")
    assert [visitor.get(each).status_code for each in (expiring, orphaned)] == [404, 200]
    people.set_role("blue", maintainer, "tester")
    assert visitor.get(orphaned).status_code == 404


def test_the_audit_trail_says_who_did_what_and_outlives_them(portal, people, shop):
    person = people.member("blue", "maintainer")
    person.new_key(name="=HYPERLINK(1);@x")
    mate = people.member("blue")
    person.post("/teams/blue/members", {"username": mate.name, "role": "viewer"})
    person.post(
        "/account/password",
        {"old_password": PASSWORD, "new_password1": "n3w secret", "new_password2": "n3w secret"},
    )
    people.visitor().sign_in("a password typed as the name")
    portal.ok("PATCH", "bundles/up", {"publish": "review"})
    shop.offer()
    portal.ok("POST", f"bundles/up/snapshots/{portal.sync('up').json()['snapshotId']}/reject")
    [user] = portal.sql(f"SELECT id FROM auth_user WHERE username = '{person.name}'")
    people.admin.post(f"/admin/auth/user/{user['id']}/delete/", {"post": "yes"})

    export = people.admin.get("/audit?format=csv").content.decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(export)))
    trail = "\n".join(" | ".join(list(row.values())[1:]) for row in rows)
    for line in [
        f"{person.name} | sign-in | sign-in | Signed in by an invitation, from 127.0.0.1.",
        f"{person.name} | key | app key =HYPERLINK(1);'@x | Added in the browser.",
        f"{person.name} | access | member {mate.name} as viewer in blue | Changed the role from",
        f"{person.name} | access | user {person.name} | Changed the password",
        f"admin | access | user {person.name} | Deleted in the admin.",
        "key 'root' | configuration | bundle up | Set publish",
        "key 'root' | review | bundle up | Rejected snapshot",
        "someone unknown | sign-in | sign-in | Refused from 127.0.0.1",
    ]:
        assert line in trail
    assert "typed as the name" not in trail
    page = text_in(people.admin.get("/audit", params={"q": person.name, "topic": "key"}).text)
    assert "HYPERLINK" in page
    assert "Signed in" not in page


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        *((cell, f"'{cell}") for cell in ("=1+1", "+1", "-1", "@SUM(A1)", " =1", '"=1', "\uff1d1")),
        ("\t=1", "'\t'=1"),
        ("a\n=1", "a\n'=1"),
        ("a;=1", "a;'=1"),
        ("a-b, c=d", "a-b, c=d"),
    ],
)
def test_no_cell_can_run_as_a_formula(cell, written):
    assert as_text(cell) == written
