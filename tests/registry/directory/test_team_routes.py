"""Whatever is granted, edited or taken away, a team's route gives no tool that the team lacks."""

import random

import pytest

from registry.access.callers import ANONYMOUS, Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalogs, Target
from registry.directory.loading import Loader
from registry.models import Route, RouteBundle, Team
from registry.policies.checks import PolicyCheck
from tests.registry.directory.test_loading import new_bundle, no_jobs, publish  # noqa: F401

NAMES = ["a", "b", "c"]


def selects(selection, name):
    return (selection.allow is None or name in selection.allow) and name not in selection.deny


def paths_to(route, bundle, name, visited=()):
    """Each chain of routes by which the route comes by a tool, worked out from the rows alone."""
    selection = route.selections.filter(bundle=bundle).first()
    if route in visited or not (selection and selects(selection, name)):
        return []
    team = route.team
    paths = [[route]] if team is None or bundle.team == team or bundle in team.bundles.all() else []
    for granted in team.routes.exclude(team=team) if team else ():
        paths += [[route, *path] for path in paths_to(granted, bundle, name, (*visited, route))]
    return paths


def change_something(rng, teams, bundles, routes):
    team, bundle, route = rng.choice(teams), rng.choice(bundles), rng.choice(routes)
    match rng.randrange(7):
        case 0:
            team.bundles.set(rng.sample(bundles, rng.choice([0, 0, 1])))
        case 1 | 2:
            team.routes.set(rng.sample(routes, rng.randrange(4)))
        case 3:
            bundle.team = rng.choice([None, None, team])
            bundle.save()
        case 4:
            route.team = rng.choice([None, team, team])
            route.save()
        case 5:
            publish(bundle, *rng.sample(NAMES, rng.randint(1, 3)))
        case 6:
            allow = rng.choice([None, rng.sample(NAMES, 2)])
            narrowing = {"allow": allow, "deny": rng.sample(NAMES, rng.randrange(2))}
            RouteBundle.objects.update_or_create(route=route, bundle=bundle, defaults=narrowing)


@pytest.mark.parametrize("seed", range(3))
def test_a_team_route_gives_exactly_what_its_team_has(seed):
    rng = random.Random(seed)
    teams = [Team.objects.create(name=f"t{n}") for n in range(3)]
    bundles = [new_bundle(f"b{n}") for n in range(2)]
    routes = [
        Route.objects.create(route_key=f"r{n}", team=team, anonymous=True)
        for n, team in enumerate([None, *teams])
    ]
    for route in routes:
        route.replace_selections([RouteBundle(bundle=bundle) for bundle in bundles])
    loader = Loader()
    catalogs = Catalogs(lambda: loader.directory)
    given = withheld = inherited = 0
    for _ in range(25):
        change_something(rng, teams, bundles, routes)
        directory = loader.load()
        for route in routes:
            published = directory.routes[route.route_key]
            paths = {
                (bundle.bundle_id, item.name): paths_to(route, bundle, item.name)
                for bundle in bundles
                for item in directory.bundles[bundle.bundle_id].tools
            }
            expected = {tool for tool, found in paths.items() if found}
            holder = Caller("key:1", "holder", (f"route:{route.route_key}",))
            at_route = Target("route", route.route_key)
            for caller, target in [(holder, Target()), (holder, at_route), (ANONYMOUS, at_route)]:
                entries = catalogs.get(caller, target).tools.exposed.values()
                assert {(each.bundle.id, each.item.name) for each in entries} == expected
            for (bundle_id, name), found in paths.items():
                assert bool(Access(holder, directory).may_use(bundle_id, name)) == bool(found)
                bundle = directory.bundles[bundle_id]
                check = PolicyCheck(
                    ANONYMOUS, directory, published, bundle, bundle.tools_by_name[name]
                )
                on_the_way = {each.route_key for path in found for each in path}
                assert on_the_way <= set(check.route_keys)
                inherited += len(on_the_way) > 1
            given += len(expected)
            withheld += len(paths) - len(expected)
    assert min(given, withheld, inherited) > 10


def test_a_circle_of_grants_keeps_no_tool_alive():
    bundle = new_bundle("shop")
    blue, red = (Team.objects.create(name=name) for name in ("blue", "red"))
    for team, other in ((blue, red), (red, blue)):
        route = Route.objects.create(route_key=team.name, team=team)
        route.replace_selections([RouteBundle(bundle=bundle)])
        other.routes.add(route)
    blue.bundles.add(bundle)
    loader = Loader()
    assert loader.load().routes["red"].selections["shop"].tool_names == {"a", "b"}
    blue.bundles.clear()
    assert [route.selections for route in loader.load().routes.values()] == [{}, {}]
