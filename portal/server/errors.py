"""The answers to an unknown API URL and to an error that no view has handled."""

import sys

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views.decorators.csrf import csrf_exempt

from portal.forms.browser_requests import is_navigation
from portal.server.storage_monitor import monitor
from registry.api.errors import problem
from registry.lib.storage_faults import storage_fault

RETRY_SECONDS = 5


@csrf_exempt
def unknown_api_url(request: HttpRequest) -> HttpResponse:
    return problem(404, f"The API has no such URL. See {settings.PUBLIC_URL}/api/docs.")


def server_error(request: HttpRequest) -> HttpResponse:
    error = sys.exception()
    if fault := storage_fault(error):
        monitor.note(fault)
        advice = "Try again once that is fixed." if fault.is_lasting else "Try again."
        return _unavailable(request, f"This could not be done, since {fault.cause}. {advice}")
    if isinstance(error, OperationalError | InterfaceError) and not settings.IS_EMBEDDED:
        return _unavailable(request, "The database does not answer.")
    return problem(500, "The portal hit an internal error; its log has the details.")


def _unavailable(request: HttpRequest, detail: str) -> HttpResponse:
    """Answer a browser's own request with a page, and a program's with a problem document."""
    if is_navigation(request):
        # Rendered without the request, whose user would have to be read from the database.
        html = render_to_string("portal/unavailable.html", {"detail": detail})
        response = HttpResponse(html, status=503)
    else:
        response = problem(503, detail)
    response["Retry-After"] = RETRY_SECONDS
    return response
