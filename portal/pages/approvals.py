"""The inbox of approvals and access requests, and the page of one approval. Only a POST decides."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone
from django.views.decorators.http import require_POST

from gateway.models.approvals import MAX_REASON_CHARACTERS, Approval, NotPending, Status
from portal.catalog.access_requests import card_of
from portal.pages.base import author, for_users, page, require_allowed
from registry.access.decisions import Access, Decision
from registry.lib.invisible import escape_invisible
from registry.lib.jsontext import to_indented_text
from registry.lib.newlines import with_unix_newlines
from registry.models import AccessRequest

MAX_WAITING_SHOWN = 100
MAX_OTHERS_SHOWN = 30
# Longer arguments are read, and decided, on the request's own page.
MAX_CHARACTERS_IN_INBOX = 5000
# An ended request keeps its place this long, so that no other moves under the approver's pointer.
KEPT_IN_PLACE = timedelta(minutes=10)

_DECISIONS = {"approve": Status.APPROVED, "deny": Status.DENIED}


class Card(NamedTuple):
    approval: Approval
    # Empty if they were erased.
    arguments: str
    may_decide: Decision

    @property
    def is_long(self) -> bool:
        return len(self.arguments) > MAX_CHARACTERS_IN_INBOX


@for_users
def inbox(request: HttpRequest, access: Access) -> HttpResponse:
    """Show the inbox. A poll sends the state that it has `seen`, and gets 204 if nothing is new."""
    now = timezone.now()
    opened_at = _opened_at(request, now)
    since = max(opened_at, now - KEPT_IN_PLACE)
    approvals = Approval.objects.defer("arguments")
    has_waited = Q(state=Status.PENDING, expires_at__gt=since) | Q(decided_at__gt=since)
    addressed = approvals.addressed_to(access)
    waiting = list(addressed.filter(has_waited).order_by("created_at")[:MAX_WAITING_SHOWN])
    others = list(
        approvals.open_to(access).exclude(pk__in=[each.pk for each in waiting])[:MAX_OTHERS_SHOWN]
    )
    count = addressed.with_status(Status.PENDING).count()
    requests, other_requests = _access_requests(access, since)
    state = f"{count}-{_state_of([*waiting, *others, *requests, *other_requests])}"
    if request.GET.get("seen") == state:
        return HttpResponse(status=204)
    whole = Approval.objects.filter(pk__in=[each.pk for each in waiting]).order_by("created_at")
    context = {
        "cards": [_card_of(approval, access) for approval in whole],
        "has_more": MAX_WAITING_SHOWN in (len(waiting), len(requests)),
        "request_cards": [card_of(row, access) for row in requests],
        "requests": other_requests,
        "others": others,
        "opened_at": opened_at.isoformat(),
        "state": state,
        "max_reason": MAX_REASON_CHARACTERS,
    }
    return page(request, "approvals/inbox", context)


@for_users
def one_approval(request: HttpRequest, access: Access, approval_id: UUID) -> HttpResponse:
    approval = get_object_or_404(
        Approval.objects.open_to(access).defer("arguments"), pk=approval_id
    )
    state = _state_of([approval])
    if request.GET.get("seen") == state:
        return HttpResponse(status=204)
    context = {
        "card": _card_of(approval, access),
        "state": state,
        "max_reason": MAX_REASON_CHARACTERS,
    }
    return page(request, "approvals/one", context)


@require_POST
@for_users
def decide(request: HttpRequest, access: Access, approval_id: UUID) -> HttpResponse:
    approval = get_object_or_404(
        Approval.objects.open_to(access).defer("arguments"), pk=approval_id
    )
    require_allowed(approval.may_be_decided_by(access))
    status = _DECISIONS.get(request.POST.get("decision", ""))
    if status is None:
        raise BadRequest("decision must be approve or deny.")
    try:
        reason = with_unix_newlines(request.POST.get("reason", ""))
        approval.decide(status, reason, author(request, "in the browser"))
    except NotPending as error:
        messages.warning(request, f"Nothing was changed. {error}")
        return redirect("approval", approval.pk)
    messages.success(request, f"{status.label}: the call {approval}.")
    return redirect("approvals")


def _access_requests(
    access: Access, since: datetime
) -> tuple[list[AccessRequest], list[AccessRequest]]:
    """List the requests that wait for the user or were just decided, and the latest others."""
    visible = AccessRequest.objects.open_to(access)
    to_decide = AccessRequest.objects.waiting_for(access).values("pk")
    has_waited = Q(pk__in=to_decide) | Q(decided_at__gt=since)
    waiting = list(visible.filter(has_waited).order_by("pk")[:MAX_WAITING_SHOWN])
    return waiting, list(visible.exclude(pk__in=[row.pk for row in waiting])[:MAX_OTHERS_SHOWN])


def _opened_at(request: HttpRequest, now: datetime) -> datetime:
    with suppress(ValueError, TypeError):
        return min(datetime.fromisoformat(request.GET.get("opened", "")), now)
    return now


def _state_of(approvals: Iterable[Approval | AccessRequest]) -> str:
    text = " ".join(f"{each.pk}:{each.status}" for each in approvals)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _card_of(approval: Approval, access: Access) -> Card:
    arguments = approval.arguments_for(access)
    text = "" if arguments is None else escape_invisible(to_indented_text(arguments))
    return Card(approval, text, approval.may_be_decided_by(access))
