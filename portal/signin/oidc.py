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
from portal.signin.events import note_means, note_refusal
from portal.signin.invitations import accept, find_invitation
from registry.events.audit_trail import Author
from registry.models import Invitation, PortalState
from registry.models.teams import follow_groups, roles_for_groups
from registry.protocol import as_object

PROVIDER_ID = settings.OIDC.id if settings.OIDC else ""


@require_POST
def start(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _guarded(views.login, request, provider_id)


def callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _guarded(views.callback, request, provider_id)


def _guarded(view: Any, request: HttpRequest, provider_id: str) -> HttpResponse:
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
    note_refusal(request, cause, name)
    context = {"cause": cause, **(whom_to_ask() if name else {})}
    return render(request, "portal/sign_in_refused.html", context, status=status)


def _groups(login: Any) -> list[str]:
    """The claim may be nested, as in realm_access.roles."""
    claim = settings.OIDC.groups_claim if settings.OIDC else ""
    for source in ("userinfo", "id_token"):
        claims = found = as_object(login.account.extra_data.get(source))
        for step in [claim] if claim in claims else claim.split("."):
            found = as_object(found).get(step)  # type: ignore[assignment]
        if isinstance(found, list | str):
            return [str(group) for group in (found if isinstance(found, list) else [found])]
    return []


def _invitation_of(login: Any) -> Invitation | None:
    return find_invitation(str(login.state.get("next")).rpartition("/join/")[2])


class AccountAdapter(DefaultAccountAdapter):  # type: ignore[misc]
    def add_message(self, *args: Any, **kwargs: Any) -> None:
        pass


class SocialAdapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def list_apps(self, request: Any, provider: Any = None, client_id: Any = None) -> list[Any]:
        if not (oidc := settings.OIDC):
            return []
        options = {"server_url": oidc.issuer, "scope": oidc.scopes, "oauth_pkce_enabled": True}
        named = {"provider": "openid_connect", "provider_id": oidc.id, "name": oidc.name}
        return [
            SocialApp(
                **named, client_id=oidc.client_id, secret=oidc.client_secret, settings=options
            )
        ]

    def get_requests_session(self) -> requests.Session:
        session: requests.Session = super().get_requests_session()
        session.verify = os.environ.get("SSL_CERT_FILE") or True
        return session

    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """A new user needs a group that a team names, or an invitation."""
        user, groups = sociallogin.user, _groups(sociallogin)
        sociallogin.state["process"] = "login"
        note_means(request, f"through {sociallogin.provider.name} (OIDC)")
        if sociallogin.is_existing:
            if not user.is_active:
                self._refuse(request, "this account is disabled", user.username)
            follow_groups(user, groups)
        elif not roles_for_groups(groups) and _invitation_of(sociallogin) is None:
            name = user.username or user.email or sociallogin.account.uid
            self._refuse(request, "none of your groups belongs to a team", f"{name} (OIDC)")

    def is_open_for_signup(self, request: HttpRequest, sociallogin: Any) -> bool:
        return True

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> User:
        """The invitation is used up here, or it would make any number of accounts."""
        PortalState.lock()
        user: User = super().save_user(request, sociallogin, form)
        Author("at the first sign-in by OIDC", user).added(user)
        follow_groups(user, _groups(sociallogin))
        if (invitation := _invitation_of(sociallogin)) and accept(invitation, user):
            sociallogin.state["next"] = reverse("home")
            messages.success(request, f"You are in the team {invitation.team}.")
        if not user.memberships.exists():
            self._refuse(request, "the invitation has been used")
        return user

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: Any = None,
        exception: Any = None,
        **_: Any,
    ) -> None:
        if exception:
            self._refuse(
                request, "the provider's answer was not accepted; check the client's secret"
            )
        if said := request.GET.get("error"):
            self._refuse(request, f"the provider answered {said[:100]!r}")
        self._refuse(request, "its state is not that of a sign-in that this browser started")

    def _refuse(self, request: HttpRequest, cause: str, name: str = "") -> NoReturn:
        raise ImmediateHttpResponse(_refusal(request, cause, name))
