"""Narrowing each team's routes to what the team has at this moment.

A team may have a tool through another team's route, and such grants may form a circle. So every
team's route starts with nothing and grows until none changes. A circle then keeps no tool alive.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from registry.access.callers import Caller
from registry.directory.published import PublishedRoute, Selection

# Tools by their original names, and None for the bundle's prompts and resources.
_Items = frozenset[str | None]


class _Supply(NamedTuple):
    """What a route gives of one bundle, and through which other routes each item has come."""

    items: _Items
    sources: dict[str, _Items]


def narrowed(
    routes: Mapping[str, PublishedRoute],
    teams: Mapping[int, Caller],
    known: Mapping[str, PublishedRoute],
) -> dict[str, PublishedRoute]:
    """Narrow the routes, which are as stored. What equals a `known` one stays that object."""
    holders: dict[str, list[PublishedRoute]] = defaultdict(list)
    for route in routes.values():
        for bundle_id in route.selections:
            holders[bundle_id].append(route)
    team_routes = [route for route in routes.values() if route.team_id]
    bundle_ids = {bundle_id for route in team_routes for bundle_id in route.selections}
    supplies = {name: _supplies_of(name, holders[name], teams) for name in bundle_ids}
    result = dict(routes)
    for route in team_routes:
        selections = {}
        earlier = known.get(route.key)
        for bundle_id, selection in route.selections.items():
            supply = supplies[bundle_id][route.key]
            if supply.items:
                within = _within(selection, supply)
                same = earlier.selections.get(bundle_id) if earlier else None
                selections[bundle_id] = same if same and same == within else within
        result[route.key] = same_or_new(earlier, replace(route, selections=selections, built={}))
    return result


def same_or_new(known: PublishedRoute | None, route: PublishedRoute) -> PublishedRoute:
    """Keep the known route if it is equal, since listings are remembered by their identity."""
    # Equal dicts may differ in their order, which is that of the route's tools.
    if known and known == route and list(known.selections) == list(route.selections):
        return known
    return route


def _within(selection: Selection, supply: _Supply) -> Selection:
    is_whole = supply.items >= selection.tool_names
    if is_whole and not supply.sources:
        return selection
    team_has = None if is_whole else frozenset(name for name in supply.items if name is not None)
    return replace(selection, team_has=team_has, sources=supply.sources, built={})


def _supplies_of(
    bundle_id: str, holders: list[PublishedRoute], teams: Mapping[int, Caller]
) -> dict[str, _Supply]:
    """By its key, what each route that holds the bundle gives of it."""
    wanted: dict[str, _Items] = {
        route.key: route.selections[bundle_id].tool_names | {None} for route in holders
    }
    owners = {route.key: route.team_id for route in holders}
    supplies = {}
    source_keys = {}
    for key, team_id in owners.items():
        team = teams.get(team_id or 0)
        scopes = team.scopes if team else ()
        has_bundle = team_id is None or f"bundle:{bundle_id}" in scopes
        supplies[key] = _Supply(wanted[key] if has_bundle else frozenset(), {})
        granted = (scope.removeprefix("route:") for scope in scopes if scope.startswith("route:"))
        # The granted routes that hold this bundle, and that are not the team's own.
        source_keys[key] = [each for each in granted if owners.get(each, team_id) != team_id]
    has_grown = True
    while has_grown:
        has_grown = False
        for key, keys in source_keys.items():
            if keys:
                grown = _grown(supplies[key], wanted[key], {each: supplies[each] for each in keys})
                has_grown |= grown != supplies[key]
                supplies[key] = grown
    return supplies


def _grown(supply: _Supply, wanted: _Items, granted: Mapping[str, _Supply]) -> _Supply:
    """Add to a route's supply what its team gets through the granted routes."""
    items = supply.items
    sources = dict(supply.sources)
    for key, source in granted.items():
        items |= source.items & wanted
        for origin, offered in [(key, source.items), *source.sources.items()]:
            if taken := offered & wanted:
                sources[origin] = sources.get(origin, frozenset()) | taken
    return _Supply(items, sources)
