"""Links to the Test Bench's pages, and sending a pane to one after a POST."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.urls import reverse
from django_htmx.http import trigger_client_event


def bench_url(view: str, query: Mapping[str, Any] | None = None, /, **extra: Any) -> str:
    """Build the URL of a bench view. `extra` adds to the query, and empty values are left out."""
    parameters = {**(query or {}), **extra}
    non_empty = {name: value for name, value in parameters.items() if value}
    query_string = urlencode(non_empty, errors="backslashreplace")
    path = reverse(f"bench:{view}")
    return f"{path}?{query_string}" if query_string else path


def load_in_pane(url: str, toast: str = "") -> HttpResponse:
    """Tell the pane that made the request to load the URL, and to show a short message."""
    return trigger_client_event(HttpResponse(status=204), "bench:go", {"url": url, "news": toast})


def reload_pane(toast: str = "") -> HttpResponse:
    return load_in_pane("", toast)


def mark_saved(response: HttpResponse) -> HttpResponse:
    """End the draft of the form that made the request, for a response that loads no pane."""
    return trigger_client_event(response, "bench:saved")
