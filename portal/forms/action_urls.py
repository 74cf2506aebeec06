"""Redirecting a browser that opens a POST-only URL to the nearest page above it."""

from collections.abc import Callable
from pathlib import PurePosixPath

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import is_valid_path
from django.utils.encoding import escape_uri_path

from portal.forms.browser_requests import is_navigation


class LeaveActionUrls:
    """Middleware. A form with an error stays at such a URL, and may be bookmarked there."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        response = self._get_response(request)
        if response.status_code != 405 or request.method != "GET" or not is_navigation(request):
            return response
        parents = map(str, PurePosixPath(request.path_info).parents)
        page = next(path for path in parents if is_valid_path(path))
        return redirect(escape_uri_path(request.META["SCRIPT_NAME"].rstrip("/") + page))
