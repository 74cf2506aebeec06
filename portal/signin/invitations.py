"""Joining a team by an invitation link. It is the only way to make one's own account."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.validators import ASCIIUsernameValidator
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.cache import never_cache

from portal.pages.base import allow_external_redirect
from portal.signin.events import sign_in
from registry.access.callers import ROLES
from registry.access.decisions import Access
from registry.directory.live import live
from registry.directory.published import hash_key
from registry.events.audit_trail import Author
from registry.models import Invitation, PortalState
from registry.models.teams import INVITATION_DAYS


class _AccountForm(UserCreationForm[User]):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args, label_suffix="")
        # Letters of other scripts could pass for another user's name.
        self.fields["username"].validators.append(ASCIIUsernameValidator())


def find_invitation(token: str) -> Invitation | None:
    """It works only while its inviter could still add the member."""
    found = Invitation.objects.filter(hash=hash_key(token), expires_at__gt=timezone.now()).first()
    directory = live.refresh()
    inviter = found and directory.caller_named(f"user:{found.inviter_id}")
    if found and inviter and Access(inviter, directory).has_role(found.team_id, "maintainer"):
        return found
    return None


@never_cache
def join(request: HttpRequest, token: str) -> HttpResponse:
    """A GET changes nothing, since chat programs fetch the links that they show."""
    if (invitation := find_invitation(token)) is None:
        return render(request, "portal/invitation_used.html", {"days": INVITATION_DAYS}, status=404)
    user = request.user if isinstance(request.user, User) else None
    form = _AccountForm(request.POST or None)
    if request.method == "POST" and (user or form.is_valid()):
        if (member := accept(invitation, user or form.save(commit=False))) is None:
            return redirect(request.path)
        if user is None:
            sign_in(request, member, "by an invitation")
        messages.success(request, f"You are in the team {invitation.team}.")
        return redirect("home")
    context = {
        "invitation": invitation,
        "form": form,
        "provider": settings.OIDC and settings.OIDC.name,
    }
    return allow_external_redirect(render(request, "portal/join.html", context))


@transaction.atomic
def accept(invitation: Invitation, user: User) -> User | None:
    PortalState.lock()
    if user.pk is None and User.objects.filter(username__iexact=user.username).exists():
        return None
    if not Invitation.objects.filter(pk=invitation.pk).delete()[0]:
        return None
    is_new = user.pk is None
    if is_new:
        user.save()
    by = Author(f"by an invitation from {invitation.inviter}", user)
    if is_new:
        by.added(user)
    # An invitation takes no role away.
    held = user.memberships.filter(team=invitation.team).values_list("role", flat=True)
    highest = next(role for role in reversed(ROLES) if role in (*held, invitation.role))
    invitation.team.set_role(user, highest, by)
    return user
