"""Joining a team by an invitation link. It is the only way to make one's own account."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.validators import ASCIIUsernameValidator
from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from portal.pages.base import allow_external_redirect
from portal.signin.events import log_refused_sign_in, sign_in
from registry.directory.published import hash_key
from registry.events.audit_trail import Author
from registry.models import Invitation, PortalState
from registry.models.teams import INVITATION_DAYS, is_awaited


class _AccountForm(UserCreationForm[User]):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args, label_suffix="")
        # Letters of other scripts could pass for another user's name.
        self.fields["username"].validators.append(ASCIIUsernameValidator())

    def clean_username(self) -> str:
        username = super().clean_username()
        # Whoever took such a name would get its role at the next `toolwharf apply`.
        if username and is_awaited(username):
            raise ValidationError(
                "This name is reserved. If it is yours, ask an admin for the account."
            )
        return username


def find_invitation(token: str) -> Invitation | None:
    """Find a valid invitation. It is valid only while its inviter could still add the member."""
    return Invitation.objects.working().filter(hash=hash_key(token)).first()


@never_cache
def join(request: HttpRequest, token: str) -> HttpResponse:
    """Show an invitation, or accept it. A GET changes nothing, since chat programs fetch links."""
    invitation = find_invitation(token)
    if invitation is None:
        log_refused_sign_in(request, "the invitation is wrong, used or expired")
        return render(
            request, "portal/signin/invitation_used.html", {"days": INVITATION_DAYS}, status=404
        )
    user = request.user if isinstance(request.user, User) else None
    form = _AccountForm(request.POST or None)
    if request.method == "POST" and (user or form.is_valid()):
        member = accept(invitation, user or form.save(commit=False))
        if member is None:
            return redirect(request.path)
        if user is None:
            sign_in(request, member, "by an invitation")
        messages.success(request, f"You are in the team {invitation.team}.")
        return redirect("home")
    context = {
        "invitation": invitation,
        "form": form,
        "provider": settings.OIDC.name if settings.OIDC else None,
    }
    return allow_external_redirect(request, render(request, "portal/signin/join.html", context))


@transaction.atomic
def accept(invitation: Invitation, user: User) -> User | None:
    """Use the invitation up, and add the user to its team. A new user is saved first.

    Returns None if the invitation, or a new user's name, has been taken meanwhile.
    """
    PortalState.lock()
    is_new = user.pk is None
    if is_new and User.objects.filter(username__iexact=user.username).exists():
        return None
    deleted_count, _ = Invitation.objects.filter(pk=invitation.pk).delete()
    if not deleted_count:
        return None
    if is_new:
        user.save()
    author = Author(f"by an invitation from {invitation.inviter}", user)
    if is_new:
        author.added(user)
    # Someone who is a maintainer through a group must not keep that role by inviting themselves.
    if invitation.inviter_id != user.pk or user.is_superuser:
        invitation.team.add_invited(user, invitation.role, author)
    return user
