"""Signing in in a popup, which must stay in touch with the page that opened it."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

# If any response on the way, even a redirect, had Django's stricter Cross-Origin-Opener-Policy,
# the popup would lose its opener for good.
_SIGN_IN_PATHS = frozenset({"/oauth/authorize", "/login", "/login/oidc", "/login/oidc/callback"})


class KeepOpener:
    """Middleware, so that it covers the answers of other middleware, and error pages, too."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self._get_response(request)
        if request.path_info.rstrip("/") in _SIGN_IN_PATHS:
            response["Cross-Origin-Opener-Policy"] = "unsafe-none"
        return response
