"""The pages on which maintainers edit their team's policies."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from portal.pages.base import author, for_users, page
from portal.policies import switching
from portal.policies.findings import check_policy, observed_context
from portal.policies.forms import PolicyForm
from portal.policies.starters import initial_values, starters_context
from portal.teams.base import ON_TEAM_PAGE, find_team
from registry.access.decisions import Access
from registry.forms.stale import RefusesStale
from registry.models import Policy, PortalState, Team


class TeamPolicyForm(RefusesStale, PolicyForm):
    Meta = PolicyForm.Meta


def _policy_of(team: Team, policy_name: str) -> Policy:
    """Find the team's policy, or make an unsaved one if there is no name."""
    return get_object_or_404(team.policies, name=policy_name) if policy_name else Policy(team=team)


@for_users
def edit(request: HttpRequest, access: Access, name: str, policy_name: str = "") -> HttpResponse:
    team = find_team(access, name, "maintainer")
    is_fresh = request.method == "GET" and not policy_name
    initial = initial_values(request.GET, team) if is_fresh else {}
    with transaction.atomic():
        if request.method == "POST":
            PortalState.lock()
        policy = _policy_of(team, policy_name)
        policy.may_name_files = access.caller.is_admin
        form = TeamPolicyForm(
            request.POST or None, instance=policy, initial=initial, of_team=team, label_suffix=""
        )
        if form.is_valid():
            form.save()
            if policy_name:
                author(request, ON_TEAM_PAGE).changed(
                    policy, f"Set {', '.join(form.changed_data) or 'nothing'}"
                )
            else:
                author(request, ON_TEAM_PAGE).added(policy)
            messages.success(request, f"The policy {policy} is saved.")
            return redirect("team", name)
    stored = policy.stored()
    context: dict[str, Any] = {"team": team, "form": form, "policy": stored}
    if stored:
        context["observed"] = observed_context(stored, access)
    if is_fresh:
        context |= starters_context(request.GET, team)
    return page(request, "teams/policy", context)


@require_POST
@for_users
def check(request: HttpRequest, access: Access, name: str, policy_name: str = "") -> HttpResponse:
    team = find_team(access, name, "maintainer")
    return check_policy(request.POST, _policy_of(team, policy_name), access, team)


@require_POST
@for_users
def switch(request: HttpRequest, access: Access, name: str, policy_name: str) -> HttpResponse:
    policy = _policy_of(find_team(access, name, "maintainer"), policy_name)
    state = request.POST.get("state", "")
    if state not in switching.STATES:
        raise BadRequest(f"state must be one of: {', '.join(switching.STATES)}.")
    switching.switch(policy, state, author(request, ON_TEAM_PAGE))
    messages.success(request, f"Switched to {state}: {policy}.")
    return redirect("team", name)


@require_POST
@for_users
def delete(request: HttpRequest, access: Access, name: str, policy_name: str) -> HttpResponse:
    with transaction.atomic():
        PortalState.lock()
        policy = _policy_of(find_team(access, name, "maintainer"), policy_name)
        author(request, ON_TEAM_PAGE).deleted(policy)
        policy.delete()
    messages.success(request, f"The policy {policy_name} is deleted.")
    return redirect("team", name)
