"""The home page: the Portal Registry."""

from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from portal.pages.base import whom_to_ask
from portal.pages.charts import charts_for
from portal.pages.client_configs import ClientConfig, client_configs
from registry.access.authentication import caller_of
from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import Target, build_catalog
from registry.catalog.exposure import clashes_in
from registry.directory.live import live
from registry.directory.published import Directory, PublishedRoute
from registry.models import Bundle, Route, Snapshot, Team


@dataclass(frozen=True)
class RouteCard:
    row: Route
    route: PublishedRoute
    # Each bundle, with the number of its tools that the caller finds on this route.
    bundles: list[tuple[Bundle, int]]
    mcp_url: str
    registry_url: str
    configs: list[ClientConfig]
    clashes: list[str]


@never_cache
@require_safe
def home(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    if caller is None:
        return redirect_to_login(request.get_full_path())
    directory = live.refresh()
    access = Access(caller, directory)
    if caller.is_user and not access.has_role_in_any_team():
        return render(request, "portal/no_team.html", whom_to_ask())
    cards = []
    for row in Route.objects.prefetch_related("selections__bundle"):
        if card := _card_of(row, directory, caller):
            cards.append(card)
    routed_ids = {bundle.pk for card in cards for bundle, _ in card.bundles}
    unrouted = Bundle.objects.exclude(pk__in=routed_ids)
    held = Snapshot.objects.filter(
        state=Snapshot.State.HELD, bundle__in=Bundle.objects.open_to(access, "maintainer")
    )
    context = {
        "caller": caller,
        "cards": cards,
        "unrouted": [bundle for bundle in unrouted if _is_shown(bundle, access)],
        "public_url": settings.PUBLIC_URL,
        "held": held.select_related("bundle").defer("definitions"),
        "teams": Team.objects.filter(pk__in=access.team_ids()),
        "charts": charts_for(access, request.GET.get("period", "")),
    }
    return render(request, "portal/home.html", context)


def _is_shown(bundle: Bundle, access: Access) -> bool:
    return access.caller.is_admin or bool(access.may_see_bundle(bundle.bundle_id))


def _card_of(row: Route, directory: Directory, caller: Caller) -> RouteCard | None:
    """Build a route's card. Returns None if the route is not open to the caller."""
    target = Target("route", row.route_key)
    catalog = build_catalog(directory, caller, target)
    if catalog is None or catalog.route is None:
        return None
    if caller.is_user and not (row.anonymous or catalog.access.is_granted(catalog.route)):
        return None
    bundles = [selection.bundle for selection in row.selected]
    mcp_url = settings.PUBLIC_URL + target.path
    return RouteCard(
        row=row,
        route=catalog.route,
        bundles=[
            (bundle, catalog.tool_counts[bundle.bundle_id])
            for bundle in bundles
            if _is_shown(bundle, catalog.access)
        ],
        mcp_url=mcp_url,
        registry_url=f"{settings.PUBLIC_URL}/api/portal/registry/{row.route_key}",
        configs=client_configs(row.route_key, mcp_url, needs_key=not row.anonymous),
        clashes=clashes_in(directory, row.route_key) if caller.is_admin else [],
    )
