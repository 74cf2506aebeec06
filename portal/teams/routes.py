"""The pages on which maintainers edit their team's routes, and see what a listing costs."""

from dataclasses import replace

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from gateway.endpoint.tool_lists import tools_for
from portal.pages.base import author, for_users, page
from portal.teams.base import ON_TEAM_PAGE, find_team
from portal.teams.route_form import EXTENTS, TeamRouteForm, choices_for
from registry.access.decisions import Access
from registry.catalog.catalogs import Target, build_catalog
from registry.catalog.targets import MODES
from registry.directory.published import PublishedRoute
from registry.lib.jsontext import to_text
from registry.models import PortalState, Route, Team
from registry.models.team_route_rules import is_shared_or_open
from registry.sources.base import Peer
from testbench.runtime.service import bench_of

# A rule of thumb for JSON in English. Each model counts a little differently.
CHARACTERS_PER_TOKEN = 4


def _route_of(team: Team, route_key: str) -> Route:
    """Find the team's route, or make an unsaved one if there is no key."""
    return (
        get_object_or_404(team.own_routes, route_key=route_key) if route_key else Route(team=team)
    )


@for_users
def edit(request: HttpRequest, access: Access, name: str, route_key: str = "") -> HttpResponse:
    team = find_team(access, name, "maintainer")
    with transaction.atomic():
        if request.method == "POST":
            PortalState.lock()
        route = _route_of(team, route_key)
        form = TeamRouteForm(access, request.POST or None, route)
        if form.is_valid():
            form.save()
            route.replace_selections(form.selections)
            if route_key:
                changed = ", ".join([*form.changed_data, "its tools"])
                author(request, ON_TEAM_PAGE).changed(route, f"Set {changed}")
            else:
                author(request, ON_TEAM_PAGE).added(route)
            messages.success(request, f"The route {route} is saved.")
            return redirect("catalog-route", route.route_key)
    context = {
        "team": team,
        "form": form,
        "route_key": route_key,
        "extents": EXTENTS,
        "is_passed_on": route_key and is_shared_or_open(route),
    }
    return page(request, "teams/route", context)


@require_POST
@for_users
def cost(request: HttpRequest, access: Access, name: str, route_key: str = "") -> HttpResponse:
    """Say how long tools/list would be for the team, with the tools that are ticked now."""
    team = find_team(access, name, "maintainer")
    row = _route_of(team, route_key)
    directory = access.directory
    published = (choice.published() for choice in choices_for(row, directory, request.POST))
    selections = {each.bundle.id: each for each in published if each}
    # No stored route can have this key.
    route = PublishedRoute(route_key or "-", selections, names=row.names, team_id=team.pk)
    with_route = replace(directory, routes={**directory.routes, route.key: route})
    of_team = directory.teams[team.pk]
    caller = replace(of_team, scopes=(*of_team.scopes, f"route:{route.key}"))
    catalog = build_catalog(with_route, caller, Target("route", route.key))
    assert catalog is not None
    path = bench_of(request).gateway.path
    characters = {
        mode: len(to_text(tools_for(path, catalog.at(catalog.target._replace(mode=mode)), Peer())))
        for mode in MODES
    }
    mode = request.POST.get("mode", "")
    mode = mode if mode in MODES else "full"
    tokens = {each: size // CHARACTERS_PER_TOKEN for each, size in characters.items()}
    context = {
        "count": catalog.tool_counts.total(),
        "characters": characters[mode],
        "tokens": tokens.pop(mode),
        "in_other_modes": tokens,
    }
    return page(request, "teams/route_cost", context)


@require_POST
@for_users
def delete(request: HttpRequest, access: Access, name: str, route_key: str) -> HttpResponse:
    with transaction.atomic():
        PortalState.lock()
        route = _route_of(find_team(access, name, "maintainer"), route_key)
        author(request, ON_TEAM_PAGE).deleted(route)
        route.delete()
    messages.success(request, f"The route {route_key} is deleted.")
    return redirect("team", name)
