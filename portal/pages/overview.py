"""The overview, an admin's first page. It loads only the routes and bundles of one page."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from portal.pages.charts import charts_for
from portal.pages.connect import PERSONAL_AUTHS
from portal.pages.paging import Page, page_of
from registry.access.authentication import caller_of
from registry.access.decisions import Access
from registry.catalog.catalogs import Target, build_catalog
from registry.catalog.exposure import clashes_in
from registry.directory.live import live
from registry.directory.published import PublishedRoute, Selection
from registry.lib.jsontext import storable
from registry.models import Bundle, Route, RouteBundle, Snapshot, Team
from registry.models.word_search import matching

ROUTES_PER_PAGE = 10
BUNDLES_PER_PAGE = 20
HELD_PER_PAGE = 10
# A card among others shows the first of its bundles, and links to a page of its own.
BUNDLES_PER_CARD = 10
BUNDLES_PER_LONE_CARD = 100
# An admin finds the other teams by a search, or in the admin.
MAX_TEAMS_OF_ADMIN = 20


@dataclass(frozen=True)
class BundleLine:
    bundle: Bundle
    # The tools that the caller finds, and how many of them it may only view.
    count: int
    view_only: int
    offers_connect: bool


@dataclass(frozen=True)
class RouteCard:
    row: Route
    route: PublishedRoute
    # Of BundleLines.
    bundles: Page
    bundle_count: int
    document_url: str
    clashes: list[str]
    is_view_only: bool


@never_cache
@require_safe
def home(request: HttpRequest) -> HttpResponse:
    """Anyone but an admin starts in the catalog. A URL with a query always shows the overview."""
    caller = caller_of(request)
    if caller and caller.is_user and not caller.is_admin and not request.GET:
        return redirect("catalog")
    return overview(request)


@never_cache
@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    caller = caller_of(request)
    if caller is None:
        return redirect_to_login(request.get_full_path())
    access = Access(caller, live.refresh())
    if caller.is_user and not access.has_role_in_any_team():
        return redirect("catalog")
    search = storable(request.GET.get("q", "").strip())
    lone_route = request.GET.get("route", "")
    open_routes = _open_routes(access)
    if lone_route:
        route_keys = [lone_route] if lone_route in open_routes else []
    else:
        route_keys = _found_routes(access, open_routes, search)
    routes = page_of(request, route_keys, ROUTES_PER_PAGE)
    context = {
        "caller": caller,
        "public_url": settings.PUBLIC_URL,
        "search": search,
        "lone_route": lone_route,
        "routes": routes,
        "cards": _cards(request, access, routes.rows, search, is_lone=bool(lone_route)),
    }
    if not lone_route:
        context |= {
            "unrouted": _unrouted_bundles(request, access, open_routes, search),
            "held": held_changes(request, access),
            "teams": _teams(access, search),
            "charts": None if search else charts_for(access, request.GET.get("period", "")),
        }
    return render(request, "portal/overview/overview.html", context)


def _open_routes(access: Access) -> dict[str, PublishedRoute]:
    """Find the routes that get a card. A key also gets those of which it may use a part."""
    is_open = access.is_granted if access.caller.is_user else access.may_see_route
    routes = access.directory.routes
    return {key: route for key, route in routes.items() if route.is_anonymous or is_open(route)}


def _found_routes(access: Access, open_routes: dict[str, PublishedRoute], search: str) -> list[str]:
    """List the keys of the routes that match the search, or have a bundle that does."""
    keys = Route.objects.values_list("route_key", flat=True)
    if not search:
        return [key for key in keys if key in open_routes]
    found = set(keys.filter(matching(search, "route_key")))
    selections = RouteBundle.objects.filter(bundle__in=_found_bundles(search))
    for key, bundle_id in selections.values_list("route__route_key", "bundle__bundle_id"):
        if key in open_routes and _is_shown(access, key, bundle_id):
            found.add(key)
    return [key for key in keys if key in found and key in open_routes]


def _found_bundles(search: str) -> QuerySet[Bundle]:
    return Bundle.objects.filter(matching(search, "bundle_id", "display_name"))


def _is_shown(access: Access, route_key: str, bundle_id: str) -> bool:
    if access.caller.is_admin:
        return True
    on_route = Access(access.caller, access.directory, via=access.directory.routes[route_key])
    return bool(on_route.may_see_bundle(bundle_id))


def _load_bundles(bundle_ids: list[str]) -> dict[str, Bundle]:
    """Load what a bundle's line shows."""
    shown = ("display_name", "kind", "auth", "enabled", "health", "health_detail", "tool_count")
    rows = Bundle.objects.filter(bundle_id__in=bundle_ids).only("bundle_id", *shown)
    return {row.bundle_id: row for row in rows}


def _cards(
    request: HttpRequest, access: Access, route_keys: list[str], search: str, *, is_lone: bool
) -> list[RouteCard]:
    bundle_ids = _bundles_by_route(access, route_keys, search)
    pages = {}
    for key, names in bundle_ids.items():
        if is_lone:
            pages[key] = page_of(request, names, BUNDLES_PER_LONE_CARD, "bundle_page")
        else:
            pages[key] = Page(names[:BUNDLES_PER_CARD])
    bundles = _load_bundles([name for page in pages.values() for name in page.rows])
    return [
        _card_of(access, row, pages[row.route_key], len(bundle_ids[row.route_key]), bundles)
        for row in Route.objects.filter(route_key__in=route_keys)
    ]


def _bundles_by_route(access: Access, route_keys: list[str], search: str) -> dict[str, list[str]]:
    """List the IDs of the bundles that each card may show. Those searched for come first."""
    selections = RouteBundle.objects.filter(route__route_key__in=route_keys)
    pairs = list(selections.values_list("route__route_key", "bundle__bundle_id"))
    if search:
        found = set(_found_bundles(search).values_list("bundle_id", flat=True))
        pairs.sort(key=lambda pair: pair[1] not in found)
    by_route: dict[str, list[str]] = {key: [] for key in route_keys}
    for key, bundle_id in pairs:
        if _is_shown(access, key, bundle_id):
            by_route[key].append(bundle_id)
    return by_route


def _card_of(
    access: Access, row: Route, page: Page, bundle_count: int, bundles: Mapping[str, Bundle]
) -> RouteCard:
    directory = access.directory
    route = directory.routes[row.route_key]
    target = Target("route", route.key)
    catalog = build_catalog(directory, access.caller, target)
    tool_counts = catalog.tool_counts if catalog else Counter()
    on_route = Access(access.caller, directory, via=route, to_use=True)
    lines = [
        _line_of(on_route, bundles[name], tool_counts[name], route.selections.get(name))
        for name in page.rows
        if name in bundles
    ]
    return RouteCard(
        row=row,
        route=route,
        bundles=replace(page, rows=lines),
        bundle_count=bundle_count,
        document_url=f"{settings.PUBLIC_URL}/api/portal/registry/{route.key}",
        clashes=clashes_in(directory, route.key) if access.caller.is_admin else [],
        is_view_only=not on_route.may_see_route(route),
    )


def _line_of(to_use: Access, bundle: Bundle, count: int, selection: Selection | None) -> BundleLine:
    """`selection` is None for a bundle that is disabled."""
    usable = count
    if selection and to_use.caller.has_view_only_scopes:
        usable = len(selection.tool_names & to_use.visible_tools(selection.bundle))
    is_personal = bundle.auth in PERSONAL_AUTHS
    offers_connect = is_personal and to_use.caller.is_user and to_use.may_use(bundle.bundle_id)
    return BundleLine(bundle, count, count - usable, bool(offers_connect))


def _unrouted_bundles(
    request: HttpRequest, access: Access, open_routes: dict[str, PublishedRoute], search: str
) -> Page:
    """Take a page of the bundles that the caller may see, and that are on none of its cards."""
    found = _found_bundles(search).values_list("bundle_id", flat=True)
    if access.caller.is_admin:
        page = page_of(request, found.filter(selections=None), BUNDLES_PER_PAGE, "bundle_page")
    else:
        routed = {bundle_id for route in open_routes.values() for bundle_id in route.selections}
        shown = [name for name in found if name not in routed and access.may_see_bundle(name)]
        page = page_of(request, shown, BUNDLES_PER_PAGE, "bundle_page")
    to_use = Access(access.caller, access.directory, to_use=True)
    lines = []
    for name, row in _load_bundles(page.rows).items():
        bundle = access.directory.bundles.get(name)
        count = len(access.visible_tools(bundle)) if bundle else row.tool_count
        lines.append(_line_of(to_use, row, count, bundle.whole if bundle else None))
    return replace(page, rows=lines)


def held_changes(request: HttpRequest, access: Access) -> Page:
    """Take a page of the changes that wait for this user's review."""
    reviewed = Bundle.objects.open_to(access, "maintainer")
    held = Snapshot.objects.filter(state=Snapshot.State.HELD, bundle__in=reviewed)
    shown = held.select_related("bundle").only("changes", "bundle__bundle_id")
    return page_of(request, shown, HELD_PER_PAGE, "held_page")


def _teams(access: Access, search: str) -> QuerySet[Team]:
    teams = Team.objects.filter(matching(search, "name"))
    if access.caller.is_admin:
        return teams[:MAX_TEAMS_OF_ADMIN]
    return teams.filter(pk__in=access.team_ids())
