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
from registry.directory.published import hash_key
from registry.events.live_log import log_accepted_key
from registry.events.refusals import log_refused_key
from registry.lib.rows import one_or_none
from registry.models import Bundle


def _caller_with_key(request: Request, key: str) -> Caller:
    # The key may have got a right on another replica a moment ago, as by creating a bundle.
    key_caller = live.refresh_or_keep().caller_for(hash_key(key))
    if key_caller is None:
        log_refused_key(request.path, KEY_REFUSED)
        raise exceptions.AuthenticationFailed(KEY_REFUSED)
    log_accepted_key(key_caller)
    count_request(key_caller)
    return key_caller


class CallerAuthentication(SessionAuthentication):
    """Accepts a key or a browser session, and puts the Caller in request.auth."""

    def authenticate(self, request: Request) -> tuple[Any, Caller] | None:
        key = presented_key(request.headers)
        if key is not None:
            return AnonymousUser(), _caller_with_key(request, key)
        signed_in = super().authenticate(request)
        if signed_in is None:
            return None
        user, _ = signed_in
        user_caller = caller_of_user(user)
        return (user, user_caller) if user_caller else None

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


def raise_not_found(request: Request, scope: str, message: str) -> NoReturn:
    """Answer alike for what is missing and for what is another team's: with 404.

    A platform key that lacks the scope is told so instead, whether or not the thing exists.
    """
    if not (caller(request).is_user or caller(request).ceilings):
        require(request, scope)
    raise Http404(message)


def known_bundle(request: Request, bundle_id: str, scope: str = ADMIN) -> Bundle:
    """Find a bundle that the caller may know of, by holding the scope or in any other way."""
    bundle = one_or_none(Bundle.objects.filter(bundle_id=bundle_id))
    if bundle and (has_scope(caller(request), scope) or bundle.is_known_to(access_of(request))):
        return bundle
    raise_not_found(request, scope, f"There is no bundle {bundle_id!r}.")


def managed_bundle(request: Request, bundle_id: str) -> Bundle:
    """Find a bundle of which the caller is an admin or a maintainer."""
    bundle = known_bundle(request, bundle_id)
    require_allowed(access_of(request).has_role(bundle.team_id, "maintainer"))
    return bundle


class AnyCaller(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        return bool(caller(request))


class Maintainers(BasePermission):
    """Guards a collection. For a single row the view decides, so that it can answer 404."""

    def has_permission(self, request: Request, view: Any) -> bool:
        access = access_of(request)
        if not view.kwargs and not access.has_role_in_any_team("maintainer"):
            message = "This needs the scope admin, or a team's maintainer."
            raise exceptions.PermissionDenied(access.role_refusal(message).reason)
        return True


class AdminOnly(BasePermission):
    def has_permission(self, request: Request, view: object) -> bool:
        require(request, ADMIN)
        return True
