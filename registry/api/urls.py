"""The URLs of the API for configuration, below /api/portal."""

from collections.abc import Callable
from typing import Any

from django.urls import URLPattern, path, register_converter
from django.urls.converters import IntConverter, StringConverter

from registry.api.bundles import BundleViewSet
from registry.api.change_control import PublishView, RejectView, SnapshotsView
from registry.api.importing import ImportView
from registry.api.keys import KeyViewSet
from registry.api.route_documents import DocumentView
from registry.api.routes import RouteViewSet
from registry.api.signing_keys import SigningKeyListView, SigningKeyRotationView
from registry.api.sync_jobs import JobView, SyncView
from registry.api.teams import TeamViewSet
from registry.api.webhooks import WebhookViewSet
from registry.catalog import names


class IdConverter(StringConverter):
    regex = names.ID_PATTERN


class RowNumberConverter(IntConverter):
    # A longer number would overflow the database's integers.
    regex = "[0-9]{1,18}"


class TextConverter(StringConverter):
    """A name that may have slashes within it. No stored name has NUL."""

    regex = r"[^\x00]*[^/\x00]"


register_converter(TextConverter, "text")
register_converter(IdConverter, "id")
register_converter(RowNumberConverter, "number")


def with_optional_slash(
    route: str, view: Callable[..., Any], name: str | None = None
) -> list[URLPattern]:
    """Route a path with and without a trailing slash, since a redirect would lose a POST's body."""
    return [path(route, view, name=name), path(f"{route}/", view)]


COLLECTION: dict[Any, Any] = {"get": "list", "post": "create"}
_READ_OR_DELETE: dict[Any, Any] = {"get": "retrieve", "delete": "destroy"}
ROW = _READ_OR_DELETE | {"put": "update", "patch": "partial_update"}

urlpatterns = [
    *with_optional_slash("bundles", BundleViewSet.as_view(COLLECTION)),
    *with_optional_slash("bundles/<id:bundleId>", BundleViewSet.as_view(ROW)),
    *with_optional_slash("bundles/<id:bundleId>/sync", SyncView.as_view()),
    *with_optional_slash("bundles/<id:bundleId>/snapshots", SnapshotsView.as_view()),
    *with_optional_slash(
        "bundles/<id:bundleId>/snapshots/<number:id>/publish", PublishView.as_view()
    ),
    *with_optional_slash(
        "bundles/<id:bundleId>/snapshots/<number:id>/reject", RejectView.as_view()
    ),
    *with_optional_slash("jobs/<number:id>", JobView.as_view()),
    *with_optional_slash("import", ImportView.as_view()),
    *with_optional_slash("routes", RouteViewSet.as_view(COLLECTION)),
    *with_optional_slash("routes/<id:routeKey>", RouteViewSet.as_view(ROW)),
    *with_optional_slash("teams", TeamViewSet.as_view(COLLECTION)),
    *with_optional_slash("teams/<id:name>", TeamViewSet.as_view(ROW)),
    *with_optional_slash("keys", KeyViewSet.as_view(COLLECTION)),
    *with_optional_slash("keys/<number:id>", KeyViewSet.as_view(_READ_OR_DELETE)),
    *with_optional_slash("keys/<number:id>/rotate", KeyViewSet.as_view({"post": "rotate"})),
    *with_optional_slash("webhooks", WebhookViewSet.as_view(COLLECTION)),
    *with_optional_slash("webhooks/<text:name>", WebhookViewSet.as_view(ROW)),
    *with_optional_slash("signing-keys", SigningKeyListView.as_view()),
    *with_optional_slash("signing-keys/rotate", SigningKeyRotationView.as_view()),
    *with_optional_slash(
        "registry/<id:routeKey>", DocumentView.as_view(), name="registry-document"
    ),
]
