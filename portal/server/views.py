"""Probes, the API's documentation, and error pages."""

import sys

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST

from registry.access.authentication import caller_of
from registry.access.callers import KEY_NEEDED
from registry.access.decisions import has_scope
from registry.api.errors import problem
from registry.directory.live import live
from registry.lib.lifecycle import stopping
from testbench.runtime.service import bench_of


@require_safe
def health(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@require_safe
def ready(request: HttpRequest) -> HttpResponse:
    if stopping.is_set():
        return problem(503, "The portal is shutting down.")
    # Known callers are served without the database, and a 503 would take every replica away.
    return JsonResponse({"status": "degraded" if live.is_database_down else "ready"})


@require_safe
def metrics(request: HttpRequest) -> HttpResponse:
    if (caller := caller_of(request)) is None:
        return problem(401, KEY_NEEDED)
    if not (decision := has_scope(caller, "metrics")):
        return problem(403, decision.reason)
    return HttpResponse(
        bench_of(request).gateway.metrics.as_text(), content_type=CONTENT_TYPE_LATEST
    )


@require_safe
def api_docs(request: HttpRequest) -> HttpResponse:
    if caller_of(request) is None:
        return redirect_to_login(request.get_full_path())
    return render(request, "portal/api_docs.html")


@csrf_exempt
def unknown_api_url(request: HttpRequest) -> HttpResponse:
    return problem(404, f"The API has no such URL. See {settings.PUBLIC_URL}/api/docs.")


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(sys.exception(), OperationalError | InterfaceError) and not settings.IS_EMBEDDED:
        return problem(503, "The database does not answer.")
    return problem(500, "The portal hit an internal error; its log has the details.")
