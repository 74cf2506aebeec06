"""Probes, the API's documentation, and error pages."""

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe

from registry.api.errors import problem
from registry.authentication import caller_of
from registry.lifecycle import stopping


@require_safe
def health(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@require_safe
def ready(request: HttpRequest) -> HttpResponse:
    if stopping.is_set():
        return problem(503, "The portal is shutting down.")
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return problem(503, "The database does not answer.")
    return JsonResponse({"status": "ready"})


@require_safe
def api_docs(request: HttpRequest) -> HttpResponse:
    if caller_of(request) is None:
        return redirect_to_login(request.get_full_path())
    return render(request, "portal/api_docs.html")


@csrf_exempt
def unknown_api_url(request: HttpRequest) -> HttpResponse:
    return problem(404, f"The API has no such URL. See {settings.PUBLIC_URL}/api/docs.")


def server_error(request: HttpRequest) -> HttpResponse:
    return problem(500, "The portal hit an internal error; its log has the details.")
