"""The API for a route's document, which an edge server pulls."""

from datetime import timedelta

from django.http import HttpResponse, HttpResponseNotModified
from django.utils import timezone
from django.utils.http import parse_etags
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.request import Request
from rest_framework.views import APIView

from registry.access.authentication import caller_of
from registry.access.callers import ANONYMOUS, KEY_REFUSED, Caller
from registry.access.decisions import Access
from registry.api.permissions import caller, raise_not_found
from registry.api.views import pauses, wait_parameter, wait_seconds
from registry.directory.live import live
from registry.directory.published import Directory, Document
from registry.models import Route

# How soon a waiting request notices that the portal is stopping.
STEP_SECONDS = 0.5
# The same pull is recorded again only after this long.
REPEAT_PULL_AFTER = timedelta(seconds=10)


class DocumentView(APIView):
    permission_classes = []

    @extend_schema(
        tags=["registry"],
        parameters=[
            wait_parameter("Seconds to wait for a change, if If-None-Match has the current ETag:")
        ],
        responses={200: OpenApiTypes.OBJECT, 304: None},
    )
    def get(self, request: Request, routeKey: str) -> HttpResponse:
        """Read the route's bundles and tools, for an MCP server that serves the route itself."""
        directory = live.refresh_or_keep()
        document = _readable_document(request, directory, routeKey)
        sent = request.headers.get("If-None-Match", "")
        known_etags = {etag.removeprefix("W/") for etag in parse_etags(sent)}
        for pause in pauses(wait_seconds(request, 0), STEP_SECONDS):
            if document.etag not in known_etags:
                break
            live.wait_for_change(directory, pause)
            if live.current is not directory:
                directory = live.current
                # The key may have been revoked meanwhile.
                if request.auth and caller_of(request) != request.auth:
                    raise AuthenticationFailed(KEY_REFUSED)
                document = _readable_document(request, directory, routeKey)
        if not live.is_database_down:
            _record_pull(request, routeKey, document.revision)
        headers = {"ETag": document.etag, "Cache-Control": "private, no-cache"}
        if document.etag in known_etags or "*" in known_etags:
            return HttpResponseNotModified(headers=headers)
        return HttpResponse(document.body, content_type="application/json", headers=headers)


def _record_pull(request: Request, route_key: str, revision: int) -> None:
    name = request.auth.name if isinstance(request.auth, Caller) else ANONYMOUS.name
    address = request.META.get("REMOTE_ADDR", "an unknown address")
    pull = {"last_pulled_by": f"{name} at {address}", "last_pulled_revision": revision}
    now = timezone.now()
    stale = Route.objects.filter(route_key=route_key).exclude(
        **pull, last_pulled_at__gt=now - REPEAT_PULL_AFTER
    )
    # Asked first, since even an update of no row waits for SQLite's one writer.
    if stale.exists():
        stale.update(**pull, last_pulled_at=now)


def _readable_document(request: Request, directory: Directory, route_key: str) -> Document:
    route = directory.routes.get(route_key)
    if route is None:
        # Only those who could read it learn that it does not exist.
        raise_not_found(request, f"registry:{route_key}", f"There is no route {route_key!r}.")
    if not Access(ANONYMOUS, directory).may_read_document(route):
        access = Access(caller(request), directory)
        decision = access.may_read_document(route)
        if not decision:
            if not access.may_see_route(route):
                raise_not_found(
                    request, f"registry:{route_key}", f"There is no route {route_key!r}."
                )
            raise PermissionDenied(decision.reason)
    return directory.documents[route_key]
