"""The sign-in page, and the limits on guessing passwords."""

import math
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from limits import RateLimitItemPerMinute

from portal.pages.base import allow_external_redirect
from portal.signin.events import address_of, record_refusal
from registry.access.rate_limits import rate_limiter
from registry.directory.published import hash_key
from registry.events.live_log import log
from registry.lib.jsontext import storable

# A stranger's guesses use up their own allowance long before the user's.
BY_NAME_AND_ADDRESS = RateLimitItemPerMinute(5, 5)
BY_NAME = RateLimitItemPerMinute(30, 15)
BY_ADDRESS = RateLimitItemPerMinute(100, 5)


class SignInView(LoginView):
    template_name = "portal/signin/login.html"
    redirect_authenticated_user = True

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        response = super().dispatch(request, *args, **kwargs)
        # The consent page sends a faulty request straight back to its client.
        is_for_client = self.get_redirect_url().startswith(reverse("oauth2_provider:authorize"))
        if settings.OIDC or is_for_client:
            return allow_external_redirect(request, response)
        return response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        provider = settings.OIDC.name if settings.OIDC else None
        return super().get_context_data(provider=provider, **kwargs)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """Sign in. An attempt counts before it is checked, so that many at once gain nothing."""
        form = self.get_form()
        typed_name = storable(request.POST.get("username", ""))
        # As the form will normalize it, so that another spelling gets no allowance of its own.
        name = str(form.fields["username"].to_python(typed_name))
        name_hash = hash_key(name.casefold())
        address = address_of(request)
        name_limits = [
            (BY_NAME_AND_ADDRESS, f"sign-in {name_hash} {address}"),
            (BY_NAME, f"sign-in {name_hash}"),
        ]
        for limit, key in [*name_limits, (BY_ADDRESS, f"sign-in {address}")]:
            if seconds := rate_limiter.wait_after_hit(limit, key):
                return self._throttled(name, seconds)
        if not form.is_valid():
            record_refusal(request, _cause_of_refusal(name), _if_username(name))
            return self.form_invalid(form)
        for limit, key in name_limits:
            rate_limiter.clear(limit, key)
        return self.form_valid(form)

    def _throttled(self, name: str, seconds: int) -> HttpResponse:
        if log.once_a_minute(("throttled", address_of(self.request))):
            record_refusal(self.request, "there were too many attempts", _if_username(name))
        empty_form = self.get_form_class()(self.request, initial={"username": name})
        context = self.get_context_data(form=empty_form, wait_minutes=math.ceil(seconds / 60))
        return self.render_to_response(context, status=429, headers={"Retry-After": str(seconds)})


def _cause_of_refusal(name: str) -> str:
    """Find the cause for the log and the audit trail. The page must not tell it."""
    user = User.objects.filter(username=name).first()
    if user and not user.is_active:
        return "this account is disabled"
    if user and not user.has_usable_password():
        return "this account has no password"
    return "the name or the password is wrong"


def _if_username(name: str) -> str:
    """Return the name if it is a user's. Any other is often a password in the wrong field."""
    return name if User.objects.filter(username=name).exists() else ""
