"""The URLs of the catalog, and of its access requests."""

from django.urls import path

from portal.catalog import access_requests, entries, front_page
from registry.api.urls import with_optional_slash

urlpatterns = [
    *with_optional_slash("catalog", front_page.catalog, "catalog"),
    path("catalog/key", front_page.create_key, name="catalog-key"),
    path("catalog/bundles/<id:name>", entries.bundle_page, name="catalog-bundle"),
    path("catalog/routes/<id:name>", entries.route_page, name="catalog-route"),
    path("access-requests/<number:request_id>", access_requests.decide, name="access-request"),
]
