"""The sign-in page."""

from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.http import HttpRequest, HttpResponse
from limits import RateLimitItemPerMinute

from portal.pages.base import allow_external_redirect
from portal.signin.events import address_of, note_refusal
from registry.access.rate_limits import rate_limiter
from registry.directory.published import hash_key
from registry.events.live_log import log
from registry.lib.jsontext import storable

# A stranger's guesses use up their own allowance long before the user's.
BY_NAME_AND_ADDRESS = RateLimitItemPerMinute(5, 5)
BY_NAME = RateLimitItemPerMinute(30, 15)
BY_ADDRESS = RateLimitItemPerMinute(100, 5)


class SignInView(LoginView):
    template_name = "portal/login.html"
    redirect_authenticated_user = True

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        response = super().dispatch(request, *args, **kwargs)
        return allow_external_redirect(response) if settings.OIDC else response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(provider=settings.OIDC and settings.OIDC.name, **kwargs)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """An attempt counts before it is checked, so that many at once gain nothing."""
        form = self.get_form()
        name = str(form.fields["username"].to_python(storable(request.POST.get("username", ""))))
        named, address = hash_key(name.casefold()), address_of(request)
        own = [(BY_NAME_AND_ADDRESS, f"sign-in {named} {address}"), (BY_NAME, f"sign-in {named}")]
        for limit, key in [*own, (BY_ADDRESS, f"sign-in {address}")]:
            if seconds := rate_limiter.wait_after_hit(limit, key):
                return self._throttled(name, seconds)
        if not form.is_valid():
            note_refusal(request, "the name or the password is wrong", _known(name))
            return self.form_invalid(form)
        for limit, key in own:
            rate_limiter.clear(limit, key)
        return self.form_valid(form)

    def _throttled(self, name: str, seconds: int) -> HttpResponse:
        if log.once_a_minute(("throttled", address_of(self.request))):
            note_refusal(self.request, "there were too many attempts", _known(name))
        unbound = self.get_form_class()(self.request, initial={"username": name})
        context = self.get_context_data(form=unbound, wait_minutes=-(-seconds // 60))
        return self.render_to_response(context, status=429, headers={"Retry-After": str(seconds)})


def _known(name: str) -> str:
    """Any other name is often a password in the wrong field, and is not written down."""
    return name if User.objects.filter(username=name).exists() else ""
