"""What the portal's own pages have in common."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, TypeVar

from django.contrib import admin
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from registry.access.authentication import caller_of_user
from registry.access.decisions import Access, Decision
from registry.directory.live import live
from registry.events.audit_trail import Author
from registry.lib.jsontext import storable
from registry.models import Bundle, PortalSettings

Answer = TypeVar("Answer", bound=HttpResponseBase)


def for_admins(view: Callable[..., HttpResponseBase]) -> Callable[..., HttpResponseBase]:
    return admin.site.admin_view(view)


def for_users(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """The view gets the user's Access after the request."""

    @never_cache
    @wraps(view)
    def serve(request: HttpRequest, **kwargs: Any) -> HttpResponse:
        if (caller := caller_of_user(request.user)) is None:
            return redirect_to_login(request.get_full_path())
        return view(request, Access(caller, live.current), **kwargs)

    return serve


def require_allowed(decision: Decision) -> None:
    if not decision:
        raise PermissionDenied(decision.reason)


def validate_printable(text: str) -> None:
    if not text.isprintable():
        raise ValidationError("This cannot contain invisible characters.")


def known_bundle(access: Access, bundle_id: str) -> Bundle:
    bundle = Bundle.objects.filter(bundle_id=storable(bundle_id)).first()
    if bundle is None or not bundle.is_known_to(access):
        raise Http404
    return bundle


def author(request: HttpRequest, means: str) -> Author:
    return Author(means, request.user if isinstance(request.user, User) else None)


def page(request: HttpRequest, template: str, context: Mapping[str, Any]) -> HttpResponse:
    return HttpResponse(
        storable(render_to_string(f"portal/{template}.html", dict(context), request))
    )


def allow_external_redirect(response: Answer) -> Answer:
    """Browsers hold a form's redirects to form-action too, and this page's lead elsewhere."""
    response._csp_replace = {"form-action": None}  # type: ignore[attr-defined]
    return response


def whom_to_ask() -> dict[str, Any]:
    admins = User.objects.filter(is_superuser=True, is_active=True).order_by("username")
    return {"contact": PortalSettings.current().access_contact, "admins": admins[:10]}
