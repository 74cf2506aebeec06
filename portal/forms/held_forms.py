"""Keeping what was typed when its session has ended, so that it can be sent after signing in.

The values go back into a page, and the portal stores none of them.
"""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from django_htmx.middleware import HtmxDetails

from portal.forms.browser_requests import TOKEN_FIELD, is_form_of_a_page
from portal.signin.events import log_refused_sign_in
from registry.api.errors import problem

# Their forms are for people who are not signed in.
_SIGN_IN_PATHS = ("/login", "/join/")


class HoldForms:
    """Middleware for the requests that a view sends to the sign-in page."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self._get_response(request)
        if not _asks_to_sign_in(response):
            return response
        if HtmxDetails(request):
            # The sign-in page must not become a part of another page.
            return problem(401, "You are signed out. Use another tab to sign in, and try again.")
        return _held_form(request) if is_form_of_a_page(request) else response


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Each sign-in changes the token, and so outdates the pages that were open before it."""
    if HtmxDetails(request):
        return problem(403, "You have signed in again since this page was opened. Reload it.")
    own_origins = [*settings.CSRF_TRUSTED_ORIGINS, f"{request.scheme}://{request.get_host()}"]
    # Another site's form must not come back with a valid token and a button.
    is_own = request.headers.get("Origin") in own_origins
    if is_own and is_form_of_a_page(request) and not request.path_info.startswith(_SIGN_IN_PATHS):
        return _held_form(request)
    if request.path_info.startswith((*_SIGN_IN_PATHS, "/oauth/authorize")):
        log_refused_sign_in(request, reason.rstrip("."))
    return render(request, "portal/forms/form_refused.html", {"reason": reason}, status=403)


@never_cache
@require_safe
def send_button(request: HttpRequest) -> HttpResponse:
    """The page of a held form polls this, until its user has signed in."""
    if not request.user.is_authenticated:
        return HttpResponse(status=204)
    return render(request, "portal/forms/held_form_button.html")


def _asks_to_sign_in(response: HttpResponse) -> bool:
    if not isinstance(response, HttpResponseRedirect):
        return False
    return response.url.startswith((f"{reverse('login')}?", f"{reverse('admin:login')}?"))


def _held_form(request: HttpRequest) -> HttpResponse:
    fields = [
        (name, value)
        for name, values in request.POST.lists()
        for value in values
        if name != TOKEN_FIELD
    ]
    context = {"fields": fields, "has_files": bool(request.FILES)}
    response = render(request, "portal/forms/held_form.html", context, status=403)
    add_never_cache_headers(response)
    return response
