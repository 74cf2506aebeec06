"""Finding the outside MCP server that serves a route: the one at its `endpointUrl`."""

from registry.catalog.catalogs import Catalog
from registry.models import Route
from registry.secrets.folders import UnusableSecretFile
from registry.sources.spec import BundleSpec


def outside_server(catalog: Catalog | None) -> BundleSpec | None:
    """Return the outside server of the catalog's route, if it has one that the caller may use."""
    if catalog is None or catalog.route is None or not catalog.route.endpoint_url:
        return None
    route_key = catalog.route.key
    # That server cannot know that a caller may use only a part of the route.
    if not catalog.access.may_use_all_of(route_key=route_key):
        return None
    # Nor does it apply policies, so the gateway serves a route that has any.
    policies = catalog.directory.policies
    bundles = (selection.bundle for selection in catalog.route.selections.values())
    if any(
        policies.enforced_on(each.id, each.owners_at(catalog.route), catalog.caller)
        for each in bundles
    ):
        return None
    row = Route.objects.filter(route_key=route_key).first()
    if row is None or not row.endpoint_url:
        return None
    try:
        row = row.with_file_texts()
    except UnusableSecretFile as failure:
        return BundleSpec(route_key, "mcp", fault=str(failure))
    return BundleSpec(route_key, "mcp", url=row.endpoint_url, api_key=row.endpoint_key)
