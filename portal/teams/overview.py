"""A team's page, with its invitations and keys."""

from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST

from gateway.policies.observed import observed_counts
from gateway.policies.quota_use import QuotaUse, quotas_binding, use_of
from portal.pages.base import author, for_users, page, validate_printable
from portal.pages.key_forms import KeyForm, revoke_key
from portal.pages.paging import page_of
from portal.policies.switching import STATES
from portal.teams.base import ON_TEAM_PAGE, find_team
from registry.access.callers import ROLES
from registry.access.decisions import Access
from registry.forms.new_secrets import forget_secret, redirect_with_secret, secret_for
from registry.models import Invitation, Team
from registry.models.teams import INVITATION_DAYS
from registry.models.word_search import matching

ROWS_PER_PAGE = 50


class InvitationForm(forms.ModelForm[Invitation]):
    note = forms.CharField(label="For whom", max_length=200, validators=[validate_printable])

    class Meta:
        model = Invitation
        fields = ["note", "role"]


def _key_form(access: Access, team: Team, data: Any = None) -> KeyForm:
    team_access = Access(access.directory.teams[team.pk], access.directory)
    return KeyForm(team_access, data)


def _quotas(access: Access, team: Team) -> list[QuotaUse]:
    """List the quotas of the team and its keys, and the user's own on the team's tools."""
    directory = access.directory
    of_team = directory.teams[team.pk]
    callers = [of_team]
    if team.pk in dict(access.caller.teams):
        user = access.caller
        callers.append(replace(of_team, user_id=user.user_id, user_name=user.user_name))
    return use_of(
        quota for caller in callers for quota in quotas_binding(Access(caller, directory))
    )


def _policies_context(request: HttpRequest, team: Team) -> dict[str, Any]:
    policies = page_of(request, team.policies.all(), ROWS_PER_PAGE, "policy_page")
    counts = observed_counts(policies.rows)
    return {
        "policy_page": policies,
        "policies": [(policy, counts.get(policy.pk)) for policy in policies.rows],
        "policy_states": STATES,
    }


def _render_team_page(
    request: HttpRequest, access: Access, team: Team, **extra_context: Any
) -> HttpResponse:
    search = request.GET.get("q", "")
    members = team.memberships.select_related("user").filter(
        matching(search, "user__username", "user__first_name", "user__last_name")
    )
    bundles = team.own_bundles.with_held_change().filter(
        matching(search, "bundle_id", "display_name")
    )
    key_page = page_of(
        request, team.keys.filter(matching(search, "name", "hint")), ROWS_PER_PAGE, "key_page"
    )
    own_role = dict(access.caller.roles).get(team.pk)
    context = {
        "team": team,
        "search": search,
        # After a POST the page has another address, to which its links must not lead.
        "path": reverse("team", args=[team.name]),
        "route_keys": team.routes.values_list("route_key", flat=True),
        "granted_ids": team.bundles.values_list("bundle_id", flat=True),
        "own_bundles": page_of(request, bundles, ROWS_PER_PAGE, "bundle_page"),
        "may_manage": access.has_role(team.pk, "maintainer"),
        "own_routes": page_of(request, team.own_routes.all(), ROWS_PER_PAGE, "route_page"),
        "is_viewer": own_role == "viewer" and not access.caller.is_admin,
        "last_maintainer_id": team.last_maintainer_id(),
        "roles": ROLES,
        "members": page_of(request, members, ROWS_PER_PAGE),
        "invitations": Invitation.objects.unexpired().filter(team=team).select_related("inviter"),
        "invitation_form": InvitationForm(label_suffix=""),
        "invitation_days": INVITATION_DAYS,
        "keys": key_page.rows,
        "key_page": key_page,
        "key_form": _key_form(access, team),
        "quotas": _quotas(access, team),
    }
    if context["may_manage"]:
        context |= _policies_context(request, team)
    return page(request, "teams/team", context | extra_context)


@for_users
def team_page(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    team = find_team(access, name, "member")
    response = _render_team_page(request, access, team, link=secret_for(request))
    return forget_secret(request, response)


@require_POST
@for_users
def invite(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    team = find_team(access, name, "maintainer")
    invitation = Invitation(team=team, inviter_id=access.caller.user_id or 0)
    form = InvitationForm(request.POST, instance=invitation, label_suffix="")
    if not form.is_valid():
        return _render_team_page(request, access, team, invitation_form=form)
    link = invitation.issue()
    author(request, ON_TEAM_PAGE).added(invitation)
    return redirect_with_secret(request, reverse("team", args=[name]), link)


@require_POST
@for_users
def withdraw(request: HttpRequest, access: Access, name: str, invitation_id: int) -> HttpResponse:
    team = find_team(access, name, "maintainer")
    if invitation := team.invitations.filter(pk=invitation_id).first():
        author(request, ON_TEAM_PAGE).deleted(invitation)
        invitation.delete()
        messages.success(request, f"The invitation for {invitation.note} is withdrawn.")
    else:
        messages.error(request, "That invitation has already been used or withdrawn.")
    return redirect("team", name)


@require_POST
@for_users
def create_key(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    team = find_team(access, name, "maintainer")
    form = _key_form(access, team, request.POST)
    if not form.is_valid():
        return _render_team_page(request, access, team, key_form=form)
    return form.issue(request, team=team)


@require_POST
@for_users
def revoke(request: HttpRequest, access: Access, name: str, key_id: int) -> HttpResponse:
    revoke_key(request, find_team(access, name, "maintainer").keys.all(), key_id)
    return redirect("team", name)
