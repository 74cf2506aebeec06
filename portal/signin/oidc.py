"""Signing in through the OIDC provider. django-allauth runs the flow."""

import os
from typing import Any, NoReturn

import requests
from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialApp
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST

from portal.pages.base import whom_to_ask
from portal.signin.claims import Claims, read_claims
from portal.signin.events import record_refusal, set_sign_in_method
from portal.signin.invitations import accept, find_invitation
from portal.signin.missing_claims import report_missing_claims, why_no_team
from registry.events.audit_trail import Author
from registry.models import Invitation, PortalState
from registry.models.teams import follow_groups, gives_any_role
from registry.secrets.redaction import Redactor
from registry.sources.replies import excerpt

PROVIDER_ID = settings.OIDC.id if settings.OIDC else ""


@require_POST
def start(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _call_allauth(views.login, request, provider_id)


def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _call_allauth(views.callback, request, provider_id)


def _call_allauth(view: Any, request: HttpRequest, provider_id: str) -> HttpResponse:
    if not settings.OIDC:
        raise Http404
    try:
        response: HttpResponse = view(request, provider_id)
    except (requests.RequestException, KeyError) as error:
        cause = (
            f"the provider gave no usable answer ({type(error).__name__}); see PORTAL_OIDC_ISSUER"
        )
        return _refusal(request, cause, status=502)
    return response


def _refusal(request: HttpRequest, cause: str, name: str = "", status: int = 403) -> HttpResponse:
    record_refusal(request, cause, name)
    context = {"cause": cause}
    # Only someone whom the provider knows is told who the admins are.
    if name:
        context |= whom_to_ask()
    return render(request, "portal/signin/sign_in_refused.html", context, status=status)


def _excerpt(text: str) -> str:
    assert settings.OIDC
    return excerpt(text, Redactor({settings.OIDC.client_secret}))


def _claims_of(login: Any) -> Claims:
    assert settings.OIDC
    return read_claims(login.account.extra_data, settings.OIDC)


def _update_roles(request: HttpRequest, user: User, claims: Claims) -> None:
    follow_groups(user, claims.groups, claims.verified_domain)
    report_missing_claims(request, user, claims)


def _invitation_of(login: Any) -> Invitation | None:
    """Find the invitation on whose page this sign-in started, if it did."""
    token = str(login.state.get("next")).rpartition("/join/")[2]
    return find_invitation(token)


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def add_message(self, *args: Any, **kwargs: Any) -> None:
        """Show none of allauth's own messages."""


class SocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def list_apps(self, request: Any, provider: Any = None, client_id: Any = None) -> list[Any]:
        """Offer the one provider of the settings, and none from the database."""
        oidc = settings.OIDC
        if not oidc:
            return []
        options = {"server_url": oidc.issuer, "scope": oidc.scopes, "oauth_pkce_enabled": True}
        app = SocialApp(
            provider="openid_connect",
            provider_id=oidc.id,
            name=oidc.name,
            client_id=oidc.client_id,
            secret=oidc.client_secret,
            settings=options,
        )
        return [app]

    def get_requests_session(self) -> requests.Session:
        session: requests.Session = super().get_requests_session()
        session.verify = os.environ.get("SSL_CERT_FILE") or True
        return session

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Decide who gets in. A new user needs a team's group or domain, or an invitation."""
        user = sociallogin.user
        claims = _claims_of(sociallogin)
        # allauth could otherwise be asked to link this account to whoever is signed in.
        sociallogin.state["process"] = "login"
        set_sign_in_method(request, f"through {sociallogin.provider.name} (OIDC)")
        if sociallogin.is_existing:
            if not user.is_active:
                self._refuse(request, "this account is disabled", user.username)
            _update_roles(request, user, claims)
        elif not (
            gives_any_role(claims.groups or [], claims.verified_domain)
            or _invitation_of(sociallogin)
        ):
            name = user.username or user.email or sociallogin.account.uid
            self._refuse(request, why_no_team(claims), f"{name} (OIDC)")

    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        return True

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        """Create the user. The invitation is used up here, or it could make many accounts."""
        PortalState.lock()
        user: User = super().save_user(request, sociallogin, form)
        Author("at the first sign-in by OIDC", user).added(user)
        invitation = _invitation_of(sociallogin)
        if invitation and accept(invitation, user):
            sociallogin.state["next"] = reverse("home")
            messages.success(request, f"You are in the team {invitation.team}.")
        _update_roles(request, user, _claims_of(sociallogin))
        if not user.memberships.exists():
            self._refuse(request, "the invitation has been used")
        return user

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: Any = None,
        exception: Any = None,
        extra_context: dict[str, Any] | None = None,
    ) -> None:
        if exception:
            # A refused ID token has its reason only in the cause.
            reasons = ": ".join(map(str, filter(None, (exception, exception.__cause__))))
            self._refuse(request, f"the provider's answer was not accepted ({_excerpt(reasons)})")
        # Without the state, anyone could put words on this page by a link.
        if "state" in (extra_context or {}) and "error" in request.GET:
            words = f"{request.GET['error']}: {request.GET.get('error_description', '')}"
            self._refuse(request, f"the provider answered “{_excerpt(words).rstrip(':.')}”")
        self._refuse(request, "this sign-in was not started in this browser, or has expired")

    def _refuse(self, request: HttpRequest, cause: str, name: str = "") -> NoReturn:
        raise ImmediateHttpResponse(_refusal(request, cause, name))
