"""Asking for a bundle or a route in the browser, and deciding such a request."""

from typing import Any, NamedTuple

from django import forms
from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from portal.pages.base import author, for_users, require_allowed
from registry.access.decisions import Access
from registry.lib.newlines import with_unix_newlines
from registry.models import AccessRequest, Bundle, PortalState, Route, Team
from registry.models.access_requests import MAX_REASON_CHARACTERS, STEPS, Outdated, Status

REQUESTS_SHOWN = 50


class RequestCard(NamedTuple):
    row: AccessRequest
    # The steps that the user may take now, such as "approve".
    steps: list[str]


class AskingForm(forms.Form):
    team = forms.ModelChoiceField(
        Team.objects.none(), label="For the team", to_field_name="name", empty_label=None
    )
    reason = forms.CharField(
        max_length=MAX_REASON_CHARACTERS,
        widget=forms.Textarea({"rows": 2, "class": "wide"}),
        help_text="What your team wants to do with it. Whoever decides reads this.",
    )

    def __init__(self, request: HttpRequest, teams: Any) -> None:
        super().__init__(request.POST if request.method == "POST" else None, label_suffix="")
        self.fields["team"].queryset = teams  # type: ignore[attr-defined]


def card_of(row: AccessRequest, access: Access) -> RequestCard:
    possible = [step for step, (needed, _) in STEPS.items() if row.status == needed]
    return RequestCard(row, [step for step in possible if row.may_take(step, access)])


def _own_teams(access: Access) -> Any:
    return Team.objects.filter(pk__in=dict(access.caller.teams))


def asking_context(request: HttpRequest, access: Access, subject: Bundle | Route) -> dict[str, Any]:
    """The requests for it that the user may see, and a form if a team of theirs could ask."""
    requests = subject.access_requests.open_to(access)
    scope = f"{'bundle' if isinstance(subject, Bundle) else 'route'}:{subject}"
    waiting = set(requests.filter(status=Status.PENDING).values_list("team", flat=True))
    lacking = [
        team_id
        for team_id, _ in access.caller.teams
        if team_id not in waiting and scope not in access.directory.teams[team_id].scopes
    ]
    form = None
    if subject.discoverable and lacking:
        form = AskingForm(request, _own_teams(access).filter(pk__in=lacking))
    return {
        "requests": [card_of(row, access) for row in requests[:REQUESTS_SHOWN]],
        "asking_form": form,
        "has_no_team": not access.has_role_in_any_team("member"),
    }


def take_request(
    request: HttpRequest, access: Access, subject: Bundle | Route
) -> HttpResponse | None:
    """Store the request that a page has sent. Returns None if the form has errors to show."""
    require_allowed(access.has_role_in_any_team("member"))
    form = AskingForm(request, _own_teams(access))
    if not subject.discoverable:
        messages.error(
            request, "This is not open to requests. Ask an admin to grant it to your team."
        )
        return redirect(request.path)
    if not form.is_valid():
        return None
    team = form.cleaned_data["team"]
    reason = with_unix_newlines(form.cleaned_data["reason"])
    try:
        AccessRequest.ask(team, subject, reason, author(request, "in the catalog"))
    except Outdated as error:
        messages.warning(request, str(error))
    else:
        messages.success(request, f"You have asked for {subject}, for the team {team}.")
    return redirect(request.path)


@require_POST
@for_users
def decide(request: HttpRequest, access: Access, request_id: int) -> HttpResponse:
    step = request.POST.get("step", "")
    with transaction.atomic():
        PortalState.lock()
        row = get_object_or_404(AccessRequest.objects.open_to(access), pk=request_id)
        if step not in STEPS:
            raise BadRequest(f"step must be one of: {', '.join(STEPS)}.")
        require_allowed(row.may_take(step, access))
        answer = with_unix_newlines(request.POST.get("reason", ""))
        try:
            row.take(step, answer, author(request, "in the browser"))
        except Outdated as error:
            messages.warning(request, f"Nothing was changed. {error}")
        else:
            messages.success(request, f"The request {row} is {row.status}.")
    return redirect("approvals")
