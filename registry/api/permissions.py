"""Who calls the API, and what they may do."""

from typing import Any, NoReturn

from django.contrib.auth.models import AnonymousUser
from django.http import Http404
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import exceptions
from rest_framework.authentication import SessionAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from registry.access.authentication import caller_of_user
from registry.access.callers import ADMIN, KEY_NEEDED, KEY_REFUSED, Caller, presented_key
from registry.access.decisions import Access, Decision, has_scope
from registry.access.rate_limits import count_request
from registry.directory.live import live
from registry.events.live_log import log_accepted_key, log_refused_key
from registry.models import Bundle


class CallerAuthentication(SessionAuthentication):
    """Puts the Caller in request.auth."""

    def authenticate(self, request: Request) -> tuple[Any, Caller] | None:
        if (key := presented_key(request.headers)) is not None:
            if caller := live.caller_for_key(key):
                log_accepted_key(caller)
                count_request(caller)
                return AnonymousUser(), caller
            log_refused_key(request.path)
            raise exceptions.AuthenticationFailed(KEY_REFUSED)
        if (found := super().authenticate(request)) and (caller := caller_of_user(found[0])):
            return found[0], caller
        return None

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class CallerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = CallerAuthentication
    name = "appKey"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


def caller(request: Request) -> Caller:
    if not isinstance(request.auth, Caller):
        raise exceptions.NotAuthenticated(KEY_NEEDED)
    return request.auth


def access_of(request: Request) -> Access:
    return Access(caller(request), live.refresh())


def require_allowed(decision: Decision) -> None:
    if not decision:
        raise exceptions.PermissionDenied(decision.reason)


def require(request: Request, scope: str) -> None:
    require_allowed(has_scope(caller(request), scope))


def hide(request: Request, scope: str, missing: str) -> NoReturn:
    """For what is missing or another team's. A platform key is first told what scope it lacks."""
    if not (caller(request).is_user or caller(request).ceilings):
        require(request, scope)
    raise Http404(missing)


def known_bundle(request: Request, bundle_id: str, scope: str = ADMIN) -> Bundle:
    bundle = Bundle.objects.for_reading().filter(bundle_id=bundle_id).first()
    if bundle and (has_scope(caller(request), scope) or bundle.is_known_to(access_of(request))):
        return bundle
    hide(request, scope, f"There is no bundle {bundle_id!r}.")


def managed_bundle(request: Request, bundle_id: str) -> Bundle:
    bundle = known_bundle(request, bundle_id)
    require_allowed(access_of(request).has_role(bundle.team_id, "maintainer"))
    return bundle


class AnyCaller(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        return bool(caller(request))


class Maintainers(BasePermission):
    """For a collection. Each row decides for itself, so that another team's can look missing."""

    def has_permission(self, request: Request, view: Any) -> bool:
        access = access_of(request)
        if not view.kwargs and not access.has_role_in_any_team("maintainer"):
            raise exceptions.PermissionDenied("This needs the scope admin, or a team's maintainer.")
        return True


class AdminOnly(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        require(request, ADMIN)
        return True
