"""The catalog's first page: searching, the lists of routes and bundles, and connecting a client."""

from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from portal.pages.account import upstream_accounts
from portal.pages.base import author, for_users, page, require_allowed, whom_to_ask
from portal.pages.key_forms import DEFAULT_DAYS, EVERY_TOOL
from portal.pages.overview import held_changes
from portal.pages.paging import page_of
from registry.access.decisions import Access
from registry.catalog.showcase import Showcase
from registry.directory.published import PublishedBundle, PublishedRoute
from registry.forms.new_secrets import forget_secret, redirect_with_secret, secret_for
from registry.models import AccessRequest, AppKey
from registry.search.showcase_search import search

ENTRIES_PER_PAGE = 20
REQUESTS_SHOWN = 5


class Line(NamedTuple):
    """A bundle or a route in a list."""

    title: str
    url: str
    entry: PublishedBundle | PublishedRoute
    owner: str
    is_granted: bool


def line_of(showcase: Showcase, entry: PublishedBundle | PublishedRoute) -> Line:
    if isinstance(entry, PublishedRoute):
        title, url = entry.key, reverse("catalog-route", args=[entry.key])
    else:
        title, url = entry.title or entry.id, reverse("catalog-bundle", args=[entry.id])
    return Line(title, url, entry, showcase.owner_of(entry), showcase.has(entry))


@require_safe
@for_users
def catalog(request: HttpRequest, access: Access) -> HttpResponse:
    showcase = Showcase(access)
    query = request.GET.get("q", "").strip()
    context: dict[str, Any] = {"query": query}
    if query:
        found = context["found"] = search(showcase, query)
        routes, bundles = found.routes, found.bundles
    else:
        route_page = page_of(request, list(showcase.routes.values()), ENTRIES_PER_PAGE)
        bundle_page = page_of(
            request, list(showcase.bundles.values()), ENTRIES_PER_PAGE, "bundle_page"
        )
        routes, bundles = route_page.rows, bundle_page.rows
        context |= {"route_page": route_page, "bundle_page": bundle_page}
        context |= _for_getting_started(request, access)
    context["routes"] = [line_of(showcase, route) for route in routes]
    context["bundles"] = [line_of(showcase, bundle) for bundle in bundles]
    return forget_secret(request, page(request, "catalog/front_page", context))


def _for_getting_started(request: HttpRequest, access: Access) -> dict[str, Any]:
    caller = access.caller
    if not access.has_role_in_any_team("member"):
        return {"has_no_team": True, **whom_to_ask()}
    own_requests = AccessRequest.objects.open_to(access).filter(asked_by_id=caller.id)
    return {
        "teams": caller.team_names,
        "may_call": access.may_call_any_tools(),
        "to_connect": [bundle for bundle, state in upstream_accounts(access) if not state],
        "secret": secret_for(request),
        "key_days": DEFAULT_DAYS,
        "held": held_changes(request, access),
        "requests": own_requests[:REQUESTS_SHOWN],
    }


@require_POST
@for_users
def create_key(request: HttpRequest, access: Access) -> HttpResponse:
    """Make a personal key for all of the user's tools, which the page then shows in its place."""
    require_allowed(access.has_role_in_any_team("member"))
    name = f"{access.caller.name}'s key of {timezone.now():%Y-%m-%d}"
    key = AppKey(name=name, scopes=EVERY_TOOL.split(), owner_id=access.caller.user_id)
    key.expire_in(DEFAULT_DAYS)
    secret = key.issue_by(author(request, "in the catalog"))
    return redirect_with_secret(request, reverse("catalog"), secret)
