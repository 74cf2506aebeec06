"""A listing: what one MCP URL shows to all callers with equal rights and policies."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from registry.access.callers import ADMIN
from registry.access.decisions import Access
from registry.catalog.exposure import Exposure, expose, exposure_of
from registry.catalog.parts import Names
from registry.catalog.resources import Resources
from registry.catalog.targets import Target
from registry.directory.published import PublishedRoute
from registry.policies.listing import Redefinition, after_policies


class Grant(NamedTuple):
    """What a set of rights shows of one bundle."""

    tool_names: frozenset[str]
    has_prompts_and_resources: bool
    redefinitions: frozenset[Redefinition]


class Listing:
    def __init__(
        self, exposure: Exposure, grants: Mapping[str, Grant], route: PublishedRoute | None
    ) -> None:
        self.route = route
        # The bundles whose prompts and resources are shown.
        self.bundles = {
            bundle_id: exposure.prompts[bundle_id].bundle
            for bundle_id, grant in grants.items()
            if grant.has_prompts_and_resources
        }
        tools = (
            exposure.tools[name].only(grant.tool_names).after(grant.redefinitions)
            for name, grant in grants.items()
        )
        self.tools = Names(tools, exposure.uris)
        self.prompts = Names((exposure.prompts[name] for name in self.bundles), exposure.uris)
        self.resources = Resources(self.bundles, exposure.uris)
        self.tool_counts = count_tools(self.tools)
        # The bundles of which anything is shown.
        self.reachable = {part.bundle.id: part.bundle for part in self.tools.parts} | self.bundles
        self.announcing_ids = [
            name for name, bundle in self.reachable.items() if bundle.announces_changes
        ]
        # Set when a change may have touched it, so that those who hold it get the next one.
        self.is_outdated = False

    def changed_lists(self, earlier: "Listing", *, is_meta: bool) -> list[str]:
        """Name the lists in which a client would see a difference."""
        changed = {
            "tools": (
                self._meta_digest() != earlier._meta_digest()
                if is_meta
                else self.tools.differs_from(earlier.tools)
            ),
            "prompts": self.prompts.differs_from(earlier.prompts),
            "resources": self._resources_digest() != earlier._resources_digest(),
        }
        return [name for name, has_changed in changed.items() if has_changed]

    def _meta_digest(self) -> object:
        """In meta mode, the list says only how many tools each bundle has, and if any has tasks."""
        return list(self.tool_counts.items()), self.tools.has_tasks

    def _resources_digest(self) -> object:
        digests = [
            (bundle.id, bundle.resources_digest)
            for bundle in self.bundles.values()
            if bundle.resources or bundle.templates
        ]
        return (self.resources.naming.is_original, digests) if digests else None


def count_tools(tools: Names) -> Counter[str]:
    """Count, for each bundle, the tools that a model can find."""
    return Counter({part.bundle.id: len(part.entries) for part in tools.for_models.parts})


class Built(NamedTuple):
    """A listing, with what it takes to tell when and how to rebuild it."""

    # None if the target is hidden.
    listing: Listing | None
    grants: dict[str, Grant]
    # The bundles and routes, written as scopes, whose change could alter it. None if any could.
    depends_on: frozenset[str] | None


def build_listing(access: Access, target: Target, known: Mapping[str, Grant]) -> Built:
    """Build the listing of a target that exists. `known` has the grants that still hold."""
    directory = access.directory
    route = access.via
    reach = bundles_in_reach(access)
    if route:
        at_url: Collection[str] = route.selections
    else:
        at_url = [target.name] if target.kind == "bundle" else directory.bundles
    bundle_ids = [name for name in at_url if reach is None or name in reach]
    grants = {name: known.get(name) or _grant(access, name) for name in bundle_ids}
    if route:
        is_visible = bool(access.may_see_route(route))
        exposure = exposure_of(route)
    else:
        is_visible = target.kind == "all" or bool(access.may_see_bundle(target.name))
        selections = (directory.bundles[name].whole for name in bundle_ids)
        exposure = expose(selections, original_names=target.kind == "bundle")
    listing = Listing(exposure, grants, route) if is_visible else None
    if target.kind != "all":
        depends_on = frozenset([*target.scopes, *(f"bundle:{name}" for name in at_url)])
    elif reach is not None:
        depends_on = frozenset([*_named_routes(access), *(f"bundle:{name}" for name in reach)])
    else:
        depends_on = None
    return Built(listing, grants, depends_on)


def _grant(access: Access, bundle_id: str) -> Grant:
    bundle = access.directory.bundles[bundle_id]
    tool_names, redefinitions = after_policies(access, bundle, access.visible_tools(bundle))
    return Grant(tool_names, bool(access.may_see_prompts_and_resources(bundle_id)), redefinitions)


def bundles_in_reach(access: Access) -> set[str] | None:
    """The IDs of the only bundles that the caller could see. None if its scopes do not say."""
    reach = _named_bundles(access)
    for ceiling in access.ceilings:
        ceiling_reach = bundles_in_reach(ceiling)
        if ceiling_reach is not None:
            reach = ceiling_reach if reach is None else reach & ceiling_reach
    return reach


def _named_bundles(access: Access) -> set[str] | None:
    via = access.via
    bundle_ids = set(via.selections) if via and via.is_anonymous else set()
    for scope in access.caller.catalog_scopes:
        kind, _, rest = scope.partition(":")
        name = rest.partition("/")[0]
        if scope == ADMIN or "*" in name:
            return None
        if kind != "route":
            bundle_ids.add(name)
        elif route := access.directory.routes.get(name):
            bundle_ids.update(route.selections)
    return bundle_ids


def _named_routes(access: Access) -> set[str]:
    scopes = {scope for scope in access.caller.catalog_scopes if scope.startswith("route:")}
    return scopes.union(*map(_named_routes, access.ceilings))
