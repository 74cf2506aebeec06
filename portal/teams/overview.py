"""A team's page, and what its maintainers do to members and keys."""

from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from portal.pages.base import author, for_users, page, require_allowed, validate_printable
from portal.pages.key_forms import KeyForm, revoke_key
from registry.access.callers import ROLES, Role
from registry.access.decisions import Access
from registry.lib.jsontext import storable
from registry.models import Invitation, Team
from registry.models.teams import INVITATION_DAYS


def find_team(access: Access, name: str, role: Role) -> Team:
    team = Team.objects.filter(name=name).first()
    if team is None or not access.has_role(team.pk):
        raise Http404
    require_allowed(access.has_role(team.pk, role))
    return team


class InvitationForm(forms.ModelForm[Invitation]):
    note = forms.CharField(label="For whom", max_length=200, validators=[validate_printable])

    class Meta:
        model = Invitation
        fields = ["note", "role"]


def _key_form(access: Access, team: Team, data: Any = None) -> KeyForm:
    return KeyForm(Access(access.directory.teams[team.pk], access.directory), data)


def _page(request: HttpRequest, access: Access, team: Team, **news: Any) -> HttpResponse:
    context = {
        "team": team,
        "may_manage": access.has_role(team.pk, "maintainer"),
        "roles": ROLES,
        "members": team.memberships.select_related("user"),
        "invitations": team.invitations.filter(expires_at__gt=timezone.now()),
        "invitation_form": InvitationForm(label_suffix=""),
        "invitation_days": INVITATION_DAYS,
        "keys": team.keys.all(),
        "key_form": _key_form(access, team),
    }
    return page(request, "team", context | news)


@for_users
def team_page(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    return _page(request, access, find_team(access, name, "viewer"))


@require_POST
@for_users
def set_member(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    team = find_team(access, name, "maintainer")
    username, role = storable(request.POST.get("username", "").strip()), request.POST.get("role")
    is_leaving, member = (
        "remove" in request.POST,
        team.memberships.filter(user__username=username).first(),
    )
    user = member.user if member else None
    if "add" in request.POST:
        # Anyone else invites, since a team's tools appear before its members' agents.
        require_allowed(access.has_role(None))
        user = User.objects.filter(username=username, is_active=True).first()
    if user is None:
        kind = "active user" if "add" in request.POST else "member"
        messages.error(request, f"There is no {kind} {username[:150]!r}. Send an invitation.")
    elif not is_leaving and role not in ROLES:
        messages.error(request, f"The role must be one of {', '.join(ROLES)}.")
    else:
        team.set_role(user, None if is_leaving else role, author(request, "on the team's page"))
        returns = " Their group brings them back at their next sign-in." * bool(
            member and member.is_from_group
        )
        messages.success(
            request, f"{user} is removed.{returns}" if is_leaving else f"{user} is now a {role}."
        )
        if is_leaving and user == request.user and not access.caller.is_admin:
            return redirect("home")
    return redirect("team", name)


@require_POST
@for_users
def invite(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    team = find_team(access, name, "maintainer")
    invitation = Invitation(team=team, inviter_id=access.caller.user_id or 0)
    form = InvitationForm(request.POST, instance=invitation, label_suffix="")
    if not form.is_valid():
        return _page(request, access, team, invitation_form=form)
    link = invitation.issue()
    author(request, "on the team's page").added(invitation)
    return _page(request, access, team, link=link)


@require_POST
@for_users
def withdraw(request: HttpRequest, access: Access, name: str, invitation_id: int) -> HttpResponse:
    invitation = get_object_or_404(
        find_team(access, name, "maintainer").invitations, pk=invitation_id
    )
    author(request, "on the team's page").deleted(invitation)
    invitation.delete()
    return redirect("team", name)


@require_POST
@for_users
def create_key(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    team = find_team(access, name, "maintainer")
    if not (form := _key_form(access, team, request.POST)).is_valid():
        return _page(request, access, team, key_form=form)
    return _page(request, access, team, secret=form.issue(request, team=team))


@require_POST
@for_users
def revoke(request: HttpRequest, access: Access, name: str, key_id: int) -> HttpResponse:
    revoke_key(request, find_team(access, name, "maintainer").keys.all(), key_id)
    return redirect("team", name)
