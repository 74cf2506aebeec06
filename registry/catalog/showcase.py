"""What one person finds on the catalog page: all that they have, and all that is discoverable."""

from functools import cached_property

from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Catalogs
from registry.catalog.exposure import expose
from registry.catalog.listings import Grant, Listing
from registry.catalog.targets import Target
from registry.directory.published import PublishedBundle, PublishedRoute
from registry.policies.listing import after_policies


class Showcase:
    """A tool that a policy hides from the person is missing here too. Making one may block."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.directory = access.directory

    @cached_property
    def bundles(self) -> dict[str, PublishedBundle]:
        everything = sorted(self.directory.bundles.items())
        return {name: bundle for name, bundle in everything if self.shows(bundle)}

    @cached_property
    def routes(self) -> dict[str, PublishedRoute]:
        everything = self.directory.routes.items()
        return {key: route for key, route in everything if self.shows(route)}

    def shows(self, entry: PublishedBundle | PublishedRoute) -> bool:
        return entry.about.is_discoverable or self.has(entry)

    def has(self, entry: PublishedBundle | PublishedRoute) -> bool:
        """Whether the person has the route, or anything of the bundle."""
        if isinstance(entry, PublishedRoute):
            return entry.is_anonymous or bool(self.access.is_granted(entry))
        return bool(self.access.may_see_bundle(entry.id))

    def owner_of(self, entry: PublishedBundle | PublishedRoute) -> str:
        """The name of the team that owns it, or ""."""
        team = self.directory.teams.get(entry.team_id or 0)
        return team.name if team else ""

    def granted_tools(self, bundle: PublishedBundle) -> frozenset[str]:
        names, _ = after_policies(self.access, bundle, self.access.visible_tools(bundle))
        return names

    def tools_of_bundle(self, bundle: PublishedBundle) -> frozenset[str]:
        if not bundle.about.is_discoverable:
            return self.granted_tools(bundle)
        names, _ = after_policies(self.access, bundle, bundle.whole.tool_names)
        return names

    def tools_of_route(self, route: PublishedRoute, bundle_id: str) -> frozenset[str]:
        selection = route.selections[bundle_id]
        bundle = selection.bundle
        # A team's discoverable route must not reveal a bundle that the team was only granted.
        may_be_shown = route.team_id in (None, bundle.team_id) or bundle.about.is_discoverable
        if not (may_be_shown or self.has(route)):
            return frozenset()
        via_route = Access(self.access.caller, self.directory, via=route)
        names, _ = after_policies(via_route, bundle, selection.tool_names)
        return names

    def routes_with(self, bundle_id: str) -> list[PublishedRoute]:
        holders = self.directory.routes_by_bundle.get(bundle_id, ())
        return [route for route in holders if route.key in self.routes]

    def for_search(self) -> Catalog:
        """Put every tool that is shown into one catalog. It gives no right to call any."""
        grants = {}
        for bundle_id, bundle in self.directory.bundles.items():
            names = self.tools_of_bundle(bundle) if bundle_id in self.bundles else frozenset()
            for route in self.routes_with(bundle_id):
                if not route.selections[bundle_id].tool_names <= names:
                    names |= self.tools_of_route(route, bundle_id)
            if names:
                grants[bundle_id] = Grant(names, False, frozenset())
        wholes = (self.directory.bundles[name].whole for name in grants)
        listing = Listing(expose(wholes, original_names=False), grants, None)
        catalogs = Catalogs(lambda: self.directory)
        return Catalog(catalogs, self.directory, listing, self.access.caller, Target())
