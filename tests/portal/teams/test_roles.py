"""Where a role comes from, and the last maintainer and the last admin."""

import pytest
from django.contrib.auth.models import User

from portal.signin.links import notices_for_this_start
from registry.models import Invitation, Membership, Team
from registry.models.teams import follow_groups
from tests.support.django_client import client_of

API = "/api/portal/teams/blue"


@pytest.fixture
def root(database):
    return User.objects.create_superuser("root")


@pytest.fixture
def admin(root):
    return client_of(root)


@pytest.fixture
def team(database):
    return Team.objects.create(name="blue", groups={"staff": "viewer", "leads": "maintainer"})


@pytest.fixture
def ann(team):
    """A maintainer by her group."""
    user = User.objects.create_user("ann")
    follow_groups(user, ["leads"])
    return user


def role_with(user, *groups):
    """The user's role after a sign-in with these groups."""
    follow_groups(user, groups)
    return user.memberships.values_list("role", flat=True).first()


def set_role(client, name, role, **form):
    form |= {"username": name, "role": role}
    return client.post("/teams/blue/members", form, follow=True).text


def accept(user, inviter, role):
    link = Invitation(team=Team.objects.get(), inviter=inviter, role=role, note="n").issue()
    assert client_of(user).post(f"/join/{link.rpartition('/')[2]}").status_code == 302


def save_in_admin(admin, team, role, **more):
    member = team.memberships.get()
    form = {"name": "blue", "memberships-TOTAL_FORMS": 1, "memberships-INITIAL_FORMS": 1}
    row = {"id": member.pk, "team": team.pk, "user": member.user_id, "role": role}
    form |= {f"memberships-0-{name}": value for name, value in row.items()}
    response = admin.post(f"/admin/registry/team/{team.pk}/change/", form | more)
    # This form leaves the groups out.
    Team.objects.update(groups=team.groups)
    return response


@pytest.mark.once
def test_saving_what_is_there_does_not_make_a_groups_role_permanent(admin, team, ann):
    assert "ends when they leave it" in set_role(admin, "ann", "maintainer")
    read = admin.get(API).json()
    assert read["roleSources"] == {
        "ann": {"fromGroup": True, "grantedRole": None, "groupRole": "maintainer"}
    }
    assert admin.put(API, read, "application/json").json() == read
    assert admin.patch(API, {"members": read["members"]}, "application/json").json() == read
    assert save_in_admin(admin, team, "maintainer").status_code == 302
    accept(ann, ann, "maintainer")
    assert role_with(ann) is None
    assert admin.put(API, read, "application/json").json()["members"] == {}


def test_an_invitations_role_is_kept_apart_from_the_groups(root, ann):
    accept(ann, root, "tester")
    roles = [role_with(ann, *groups) for groups in (["leads"], ["staff"], [], ["leads"], [])]
    assert roles == ["maintainer", "tester", "tester", "maintainer", "tester"]


@pytest.mark.once
def test_a_role_that_a_person_sets_holds_until_it_is_set_back(admin, team, ann):
    Membership.objects.create(team=team, user=User.objects.create_user("bob"), role="maintainer")
    assert "someone else must set it" in set_role(client_of(ann), "ann", "tester")
    assert "whatever their groups say" in set_role(admin, "ann", "tester")
    assert [role_with(ann, *groups) for groups in ([], ["leads"])] == ["tester", "tester"]
    set_role(admin, "ann", "maintainer")
    assert role_with(ann) is None


@pytest.mark.once
def test_the_last_maintainer_goes_only_when_an_admin_was_asked(admin, team, ann):
    for form in ({}, {"remove": ""}):
        assert "last maintainer" in set_role(client_of(ann), "ann", "tester", **form)
    assert "last maintainer" in set_role(admin, "ann", "tester", shown_as_last="no")
    assert "already a maintainer" in set_role(admin, "ann", "tester", add="", shown_role="")
    assert "Leave it without a maintainer" in save_in_admin(admin, team, "tester").text
    assert team.memberships.get().role == "maintainer"
    save_in_admin(admin, team, "tester", without_maintainer="on")
    assert role_with(ann, "leads") == "tester"


def test_the_last_admin_stays(admin, root):
    path = f"/admin/auth/user/{root.pk}"
    bulk = {"action": "delete_selected", "_selected_action": root.pk, "post": "yes"}
    for url, form in [
        (f"{path}/change/", {"username": "root", "is_active": "on"}),
        (f"{path}/change/", {"username": "root", "is_superuser": "on"}),
        (f"{path}/delete/", {"post": "yes"}),
        ("/admin/auth/user/", bulk),
    ]:
        assert "left with no admin" in admin.post(url, form, follow=True).text
    assert User.objects.filter(is_superuser=True, is_active=True).count() == 1
    User.objects.create_superuser("second")
    admin.post(f"{path}/change/", {"username": "root", "is_active": "on"})
    assert not User.objects.get(username="root").is_superuser


@pytest.mark.once
def test_a_portal_that_has_lost_its_admin_says_how_to_make_one(database):
    User.objects.create_user("admin")
    [notice] = notices_for_this_start()
    assert "toolwharf manage createsuperuser" in notice
