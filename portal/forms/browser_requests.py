"""Telling what a person's browser sends from what programs and scripts send."""

from django.http import HttpRequest
from django.middleware.csrf import CSRF_TOKEN_LENGTH

TOKEN_FIELD = "csrfmiddlewaretoken"


def is_navigation(request: HttpRequest) -> bool:
    """Whether a browser will show the response as a whole page."""
    is_api = request.path_info.startswith("/api/")
    return "text/html" in request.headers.get("Accept", "") and not is_api


def is_form_of_a_page(request: HttpRequest) -> bool:
    """Whether a browser sends a form with the token of its page, which no other page has."""
    if request.method != "POST" or not is_navigation(request):
        return False
    return bool(len(request.POST.get(TOKEN_FIELD, "")) == CSRF_TOKEN_LENGTH)
