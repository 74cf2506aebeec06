"""Who calls the API, and what they may do."""

from typing import Any

from django.contrib.auth.models import AnonymousUser
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import exceptions
from rest_framework.authentication import SessionAuthentication
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from registry.access import holds
from registry.activity import log_accepted_key, log_refused_key
from registry.authentication import caller_of_user
from registry.callers import ADMIN, KEY_NEEDED, KEY_REFUSED, Caller, presented_key
from registry.live import live
from registry.rate_limits import count_request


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


def require(request: Request, scope: str) -> None:
    if not (decision := holds(caller(request), scope)):
        raise exceptions.PermissionDenied(decision.reason)


class AnyCaller(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        return bool(caller(request))


class AdminOnly(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        require(request, ADMIN)
        return True
