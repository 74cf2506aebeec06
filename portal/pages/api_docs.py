"""The page that shows the API's OpenAPI document in Swagger UI."""

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from registry.access.authentication import caller_of


@require_safe
def api_docs(request: HttpRequest) -> HttpResponse:
    if caller_of(request) is None:
        return redirect_to_login(request.get_full_path())
    return render(request, "portal/api_docs.html")
