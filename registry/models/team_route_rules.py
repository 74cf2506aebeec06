"""What a maintainer may do with the team's routes. The API and the team's pages meet these rules.

They keep a team from passing on bundles that it does not own. Another rule, that a route never
gives more than its team has, is in the directory, since it must also hold after a grant has ended.
"""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase

from registry.access.decisions import Access
from registry.directory.published import Directory
from registry.models.keys import AppKey
from registry.models.routes import Route, RouteBundle
from registry.models.teams import Team
from registry.models.validation import Faults

_FOR_ADMINS = {
    "anonymous": "Only an admin may make a route anonymous.",
    "listed": "Only an admin may list a route in the portal's MCP registry.",
    "endpoint_url": "Only an admin may give a route an outside server.",
    "endpoint_key": "Only an admin may give a route an outside server.",
}


def maintainer_faults(
    route: Route, selections: Sequence[RouteBundle], directory: Directory
) -> Faults:
    """Check an edit that has been cleaned, but not saved. The route has a team."""
    stored = route.stored()
    before = stored or Route()
    if stored is None and _is_named_by_a_platform_key(route):
        yield "route_key", "This name is taken. Choose another."
    if stored and stored.team_id != route.team_id:
        yield "team", "Only an admin may give a route to another team."
    for name, message in _FOR_ADMINS.items():
        if getattr(route, name) and getattr(route, name) != getattr(before, name):
            yield name, message
    not_owned = [each for each in selections if each.bundle.team_id != route.team_id]
    if not_owned and route.public_registry and not before.public_registry:
        bundle = not_owned[0].bundle
        yield (
            "public_registry",
            (
                "Only an admin may make the route's document public, since the team does not "
                f"own {bundle}."
            ),
        )
    earlier = {each.bundle_id: each for each in stored.selected} if stored else {}
    of_team = Access(directory.teams[route.team_id or 0], directory)
    is_passed_on = stored is not None and is_shared_or_open(stored)
    for selection in selections:
        known = earlier.get(selection.bundle_id)
        bundle = selection.bundle
        is_own = bundle.team_id == route.team_id
        if not (known or is_own or of_team.may_see_bundle(bundle.bundle_id)):
            yield "bundles", f"The team {route.team} may not use the bundle {bundle}."
        elif is_passed_on and not is_own and not (known and _is_no_wider(selection, known)):
            yield (
                "bundles",
                f"Others use this route, and the team does not own {bundle}. "
                "So only an admin may add tools of that bundle.",
            )
        if _hints_of(selection) != _hints_of(known or RouteBundle()):
            yield "bundles", f"{bundle}: only an admin may override a tool's annotations."


def is_shared_or_open(route: Route) -> bool:
    """Whether anyone outside its team has the route, or can read its document."""
    return bool(
        route.anonymous
        or route.public_registry
        or route.endpoint_url
        or Team.objects.filter(routes=route).exclude(pk=route.team_id or 0).exists()
        or _is_named_by_a_platform_key(route)
    )


def _is_named_by_a_platform_key(route: Route) -> bool:
    named = {f"route:{route.route_key}", f"registry:{route.route_key}"}
    return not named.isdisjoint(AppKey.platform_scopes())


def _is_no_wider(new: RouteBundle, old: RouteBundle) -> bool:
    """Whether the new selection can expose only what the old one does, after any sync too."""
    if old.read_only and not new.read_only:
        return False
    keeps_denials = set(old.deny) <= set(new.deny)
    if new.allow is None:
        return old.allow is None and keeps_denials
    return all(
        (keeps_denials and (old.allow is None or pattern in old.allow))
        or (not glob.has_magic(pattern) and _lets_through(old, pattern))
        for pattern in new.allow
    )


def _lets_through(selection: RouteBundle, tool: str) -> bool:
    def matches(patterns: list[str]) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in patterns)

    return (selection.allow is None or matches(selection.allow)) and not matches(selection.deny)


def _hints_of(selection: RouteBundle) -> dict[str, object]:
    overrides = selection.overrides.items()
    return {tool: each["annotations"] for tool, each in overrides if each.get("annotations")}
