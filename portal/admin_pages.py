"""What the pages for admins outside the admin have in common."""

from collections.abc import Callable, Mapping
from typing import Any

from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

from registry.history import Author
from registry.jsontext import storable


def for_admins(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    return admin.site.admin_view(view)


def author(request: HttpRequest, means: str) -> Author:
    return Author(means, request.user if isinstance(request.user, User) else None)


def page(request: HttpRequest, template: str, context: Mapping[str, Any]) -> HttpResponse:
    return HttpResponse(
        storable(render_to_string(f"portal/{template}.html", dict(context), request))
    )
