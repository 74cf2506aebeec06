"""A user's own page: teams, keys, the clients that act for them, and their password."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST
from oauth2_provider.models import RefreshToken

from portal.pages.base import author, for_users, page
from portal.pages.connect import PERSONAL_AUTHS, may_connect
from portal.pages.key_forms import KeyForm, revoke_key
from portal.signin.passwords import BY_NAME_AND_ADDRESS
from registry.access.decisions import Access
from registry.access.rate_limits import rate_limiter
from registry.credentials import connecting
from registry.directory.caller_loading import audience_of, live_grants
from registry.models import AppKey, AuditEvent, Bundle, Membership
from registry.models.audit_trail import Topic
from registry.models.teams import lock_user


@for_users
def account(request: HttpRequest, access: Access) -> HttpResponse:
    user_id = access.caller.user_id
    form = KeyForm(access, request.POST or None)
    if form.is_valid():
        return form.issue(request, owner=request.user)
    grants = live_grants().filter(user=user_id)
    context = {
        "memberships": Membership.objects.filter(user=user_id).select_related("team"),
        "keys": AppKey.objects.filter(owner=user_id),
        "key_form": form,
        "may_call": access.may_call_any_tools(),
        "grants": [(grant, audience_of(grant.resource)) for grant in grants],
        "upstreams": upstream_accounts(access),
        "has_own_password": _may_have_password(request),
    }
    return page(request, "account", context)


def upstream_accounts(access: Access) -> list[tuple[Bundle, str]]:
    """List the bundles at which the user has an account or could use one, with its state."""
    accounts = []
    for bundle in Bundle.objects.filter(auth__in=PERSONAL_AUTHS):
        if access.may_see_bundle(bundle.bundle_id):
            state = connecting.state_of(access.caller.user_id, bundle.spec())
            if state or may_connect(access, bundle):
                accounts.append((bundle, str(state)))
    return accounts


@require_POST
@for_users
def revoke_own_key(request: HttpRequest, access: Access, key_id: int) -> HttpResponse:
    revoke_key(request, AppKey.objects.filter(owner=access.caller.user_id), key_id)
    return redirect("account")


@require_POST
@for_users
def revoke_grant(request: HttpRequest, access: Access, family: UUID) -> HttpResponse:
    with transaction.atomic():
        lock_user(access.caller.user_id or 0)
        grant = get_object_or_404(live_grants(), user=access.caller.user_id, token_family=family)
        RefreshToken.revoke_family(family)
        detail = f"Revoked its tokens for {' '.join(grant.resource)}."
        AuditEvent.objects.note(
            Topic.KEY, access.caller.name, f"client {grant.application}", detail
        )
    messages.success(request, f"{grant.application} can no longer act for you.")
    return redirect("account")


def _may_have_password(request: HttpRequest) -> bool:
    """Whether the user may set a password.

    One who signs in only by OIDC may not: it would outlast their account and groups there.
    """
    user: Any = request.user
    return bool(user.has_usable_password() or not user.socialaccount_set.exists())


@for_users
def password(request: HttpRequest, access: Access) -> HttpResponse:
    user: Any = request.user
    if not _may_have_password(request):
        return redirect("account")
    form_class = PasswordChangeForm if user.has_usable_password() else SetPasswordForm
    form = form_class(user, request.POST or None, label_suffix="")
    if form.is_bound:
        seconds = rate_limiter.wait_after_hit(BY_NAME_AND_ADDRESS, f"password {user.pk}")
        if seconds:
            messages.error(request, f"There were too many attempts. Try again in {seconds} s.")
            return redirect("password")
    if not form.is_valid():
        return page(request, "password", {"form": form})
    update_session_auth_hash(request, form.save())
    author(request, "in the browser").changed(user, "Changed the password")
    messages.success(request, "Your password is changed.")
    return redirect("account")
