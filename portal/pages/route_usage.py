"""A route's used and unused tools, and narrowing it to the used ones."""

import glob
import hashlib
from datetime import timedelta

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.utils import timezone

from gateway.records.route_usage import Usage, usage_of
from portal.pages.base import author, for_admins, page
from registry.directory.live import live
from registry.directory.published import PublishedRoute
from registry.forms.stale import stamp_of
from registry.lib.jsontext import canonical
from registry.models import PortalSettings, PortalState, Route

PERIODS = {"1": "The last day", "7": "The last 7 days", "30": "The last 30 days"}
MAX_TOOLS_SHOWN = 1000

_CHANGED = "Nothing was saved, since the route or its use has changed. This is the new preview."


@for_admins
def route_usage(request: HttpRequest, route_key: str) -> HttpResponse:
    row = get_object_or_404(Route, route_key=route_key)
    stamp = stamp_of(row)
    directory = live.refresh()
    route = directory.routes.get(route_key)
    if route is None:
        raise Http404
    days = request.GET.get("days", "")
    since = timezone.now() - timedelta(days=int(days)) if days in PERIODS else None
    usage = usage_of(route, directory, since)
    allow_lists = _allow_lists(route, usage)
    preview = hashlib.sha256(canonical([stamp, allow_lists]).encode()).hexdigest()
    if request.method == "POST":
        if request.POST.get("preview") == preview and _narrow(request, row, stamp, allow_lists):
            messages.success(request, f"The route {route_key} now has only its used tools.")
            return redirect("route-usage", route_key)
        messages.warning(request, _CHANGED)
    context = {
        "route": row,
        "periods": PERIODS,
        "days": days,
        "retention_days": PortalSettings.current().call_retention_days,
        "usage": usage,
        "used": usage.used[:MAX_TOOLS_SHOWN],
        "unused": usage.unused[:MAX_TOOLS_SHOWN],
        "preview": preview if "narrow" in request.GET else "",
        "allow_lists": allow_lists,
    }
    return page(request, "route_usage", context)


def _allow_lists(route: PublishedRoute, usage: Usage) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {bundle_id: [] for bundle_id in route.selections}
    for use in sorted(usage.used, key=lambda use: use.name):
        lists[use.bundle_id].append(glob.escape(use.name))
    return lists


@transaction.atomic
def _narrow(
    request: HttpRequest, row: Route, stamp: str, allow_lists: dict[str, list[str]]
) -> bool:
    """Returns False if the route was edited while its use was read."""
    PortalState.lock()
    stored = row.stored()
    if stored is None or stamp_of(stored) != stamp:
        return False
    for selection in stored.selections.select_related("bundle"):
        # A disabled bundle has had no chance to be used.
        if selection.bundle.bundle_id in allow_lists:
            selection.allow = allow_lists[selection.bundle.bundle_id]
            selection.save()
    count = sum(map(len, allow_lists.values()))
    author(request, "on its usage page").changed(
        stored, f"Narrowed to the tools that are in use ({count})"
    )
    return True
