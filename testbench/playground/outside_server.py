"""The outside MCP server that serves a route."""

from registry.catalog.catalogs import Catalog
from registry.models import Route
from registry.sources.spec import BundleSpec


def outside_server(catalog: Catalog | None) -> BundleSpec | None:
    """None for a caller who may use only a part of the route, which that server cannot know."""
    route = catalog.route if catalog else None
    if not (
        catalog
        and route
        and route.endpoint_url
        and catalog.access.may_use_all_of(route_key=route.key)
    ):
        return None
    row = Route.objects.filter(route_key=route.key).first()
    if row is None or not row.endpoint_url:
        return None
    return BundleSpec(route.key, "mcp", url=row.endpoint_url, api_key=row.endpoint_key)
