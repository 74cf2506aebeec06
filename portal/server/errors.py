"""The answers to an unknown API URL and to an internal error, as problem documents."""

import sys

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from registry.api.errors import problem


@csrf_exempt
def unknown_api_url(request: HttpRequest) -> HttpResponse:
    return problem(404, f"The API has no such URL. See {settings.PUBLIC_URL}/api/docs.")


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(sys.exception(), OperationalError | InterfaceError) and not settings.IS_EMBEDDED:
        return problem(503, "The database does not answer.")
    return problem(500, "The portal hit an internal error; its log has the details.")
