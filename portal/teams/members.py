"""Adding a member on a team's page, changing a member's role, and removing a member."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from portal.pages.base import author, for_users, require_allowed
from portal.teams.base import ON_TEAM_PAGE, find_team
from registry.access.callers import ROLES
from registry.access.decisions import Access
from registry.lib.jsontext import storable
from registry.models import Membership, PortalState, Team


class _Refused(Exception):
    """The message says why nothing was changed."""


@require_POST
@for_users
def set_member(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    team = find_team(access, name, "maintainer")
    try:
        with transaction.atomic():
            PortalState.lock()
            messages.success(request, _apply_form(request, access, team))
    except _Refused as refusal:
        messages.error(request, str(refusal))
    if access.caller.is_admin or team.memberships.filter(user=access.caller.user_id).exists():
        return redirect("team", name)
    return redirect("home")


def _apply_form(request: HttpRequest, access: Access, team: Team) -> str:
    """Add, change or remove the member. Returns a sentence on what was done."""
    username = storable(request.POST.get("username", "").strip())
    member = team.memberships.filter(user__username=username).first()
    if "add" in request.POST:
        # Only admins add. Anyone else invites, since a team's tools reach its members' agents.
        require_allowed(access.has_role(None))
        user = User.objects.filter(username=username, is_active=True).first()
        kind = "active user"
    else:
        user = member.user if member else None
        kind = "member"
    if user is None:
        raise _Refused(f"There is no {kind} {username[:150]!r}. Send an invitation.")
    role = None if "remove" in request.POST else request.POST.get("role", "")
    if role is not None and role not in ROLES:
        raise _Refused(f"The role must be one of {', '.join(ROLES)}.")
    if member:
        _refuse_if_stale(request, member)
        if role != "maintainer" and team.last_maintainer_id() == user.pk:
            _refuse_unless_asked(request, access, member)
        is_own = user == request.user and not access.caller.is_admin
        if is_own and member.is_from_group and role not in (None, member.role):
            # It would then outlast their place in the group.
            raise _Refused("Your role comes from a group or domain, so someone else must set it.")
    team.set_role(user, role, author(request, ON_TEAM_PAGE))
    return _outcome(user, member, team.memberships.filter(user=user).first())


def _refuse_if_stale(request: HttpRequest, member: Membership) -> None:
    """A form says which role its page showed. The one that adds a user showed none."""
    if request.POST.get("shown_role", member.role) != member.role:
        since = "already" if "add" in request.POST else "now"
        raise _Refused(f"Nothing was changed, since {member.user} is {since} a {member.role}.")


def _refuse_unless_asked(request: HttpRequest, access: Access, member: Membership) -> None:
    """Only an admin removes the last maintainer, and only from a page that asked about it."""
    refusal = f"Nothing was changed, since {member.user} is the team's last maintainer."
    if not access.caller.is_admin:
        raise _Refused(f"{refusal} Make someone else a maintainer first, or ask an admin.")
    if request.POST.get("shown_as_last") == "no":
        raise _Refused(f"{refusal} To leave the team without one, do it again.")


def _outcome(user: User, before: Membership | None, after: Membership | None) -> str:
    if after is None:
        has_group = before and before.group_role
        comes_back = (
            " Their group or domain will add them again when they next sign in."
            if has_group
            else ""
        )
        return f"{user} is removed.{comes_back}"
    verb = "is still" if before and before.role == after.role else "is now"
    sentence = f"{user} {verb} a {after.role}."
    if after.is_from_group:
        return f"{sentence} That comes from their group or domain, and ends when they leave it."
    if after.group_role:
        return f"{sentence} That holds whatever their groups say."
    return sentence
