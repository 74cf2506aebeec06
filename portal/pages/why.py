"""Why a caller can or cannot see a tool, in the access decision's own words."""

import re
from dataclasses import replace

from django.contrib.auth.models import User
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from portal.pages.base import for_admins, page
from registry.access.authentication import caller_by_id
from registry.access.callers import ANONYMOUS, Caller
from registry.access.decisions import Access, Decision
from registry.directory.live import live
from registry.directory.published import PublishedRoute
from registry.events.audit_trail import SYSTEM_USERNAME
from registry.lib.jsontext import storable
from registry.models import AppKey, Snapshot, Tool
from registry.models.word_search import matching

MAX_SUGGESTED = 2000
# Of keys, and of users. A search finds the others.
MAX_CALLERS_LISTED = 100
MAX_TOOLS_EXPLAINED = 20

# A place at which a tool could be seen, and whether the caller sees it there.
Finding = tuple[str, Decision]


@for_admins
def why(request: HttpRequest) -> HttpResponse:
    caller_id = request.GET.get("caller", "")
    search = request.GET.get("who", "")
    keys = AppKey.objects.filter(matching(search, "name", "hint"))
    users = User.objects.filter(matching(search, "username")).order_by("username")
    listed = _labels(keys, users, MAX_CALLERS_LISTED)
    callers = _chosen_caller(caller_id) | listed | {ANONYMOUS.id: "Anyone, with no key"}
    name = storable(request.GET.get("tool", "").strip())
    suggested = Tool.objects.published().values_list("exposed_name", flat=True)[:MAX_SUGGESTED]
    context: dict[str, object] = {
        "callers": callers,
        "caller_id": caller_id,
        "search": search,
        "offers_search": search or len(listed) >= MAX_CALLERS_LISTED,
        "name": name,
        "suggested": suggested,
    }
    if caller_id in callers and name:
        caller = ANONYMOUS if caller_id == ANONYMOUS.id else caller_by_id(caller_id)
        context["findings"] = _findings(caller, name)
    return page(request, "why", context)


def _labels(keys: QuerySet[AppKey], users: QuerySet[User], limit: int) -> dict[str, str]:
    """Name keys and users, by their IDs as callers."""
    people = users.exclude(username=SYSTEM_USERNAME)
    labels = {f"key:{key.pk}": f"Key {key.name} ({key.hint}…)" for key in keys[:limit]}
    return labels | {f"user:{user.pk}": f"User {user.username}" for user in people[:limit]}


def _chosen_caller(caller_id: str) -> dict[str, str]:
    """Name the caller that is asked about, which need not be among those listed."""
    match = re.fullmatch(r"(?:key|user):([0-9]{1,18})", caller_id)
    if match is None:
        return {}
    labels = _labels(AppKey.objects.filter(pk=match[1]), User.objects.filter(pk=match[1]), 1)
    return {caller_id: labels[caller_id]} if caller_id in labels else {}


def _findings(caller: Caller | None, name: str) -> list[Finding]:
    if caller is None:
        return [("Anywhere", Decision(False, "The key has expired, or the user is not active."))]
    has_name = Q(exposed_name=name) | Q(name=name)
    tools = Tool.objects.published().filter(has_name).select_related("bundle")
    findings = []
    for tool in tools[:MAX_TOOLS_EXPLAINED]:
        findings += _findings_for_tool(caller, tool.bundle.bundle_id, tool.name)
    return findings or [("Anywhere", Decision(False, _why_missing(name)))]


def _findings_for_tool(caller: Caller, bundle_id: str, name: str) -> list[Finding]:
    """Decide at /mcp, and on each route that has the tool's bundle."""
    directory = live.refresh()
    label = f"{bundle_id}/{name}"
    findings = [(f"{label} at /mcp", Access(caller, directory).may_see_tool(bundle_id, name))]
    for route in directory.routes.values():
        if bundle_id in route.selections:
            access = Access(caller, directory, via=route)
            decision = _decide_on_route(access, route, bundle_id, name)
            findings.append((f"{label} at /mcp/{route.key}", decision))
    return findings


def _decide_on_route(access: Access, route: PublishedRoute, bundle_id: str, name: str) -> Decision:
    decision = access.may_see_tool(bundle_id, name)
    if exclusion := route.selections[bundle_id].exclusion(name):
        return replace(decision, allowed=False, reason=f"This route leaves it out: {exclusion}.")
    if not decision:
        return decision
    may_use = access.may_use(bundle_id, name)
    if not may_use:
        return replace(decision, reason=f"{decision.reason} {may_use.reason}")
    if route.mode == "meta":
        return replace(decision, reason=f"{decision.reason} It is found by search_tools.")
    return decision


def _why_missing(name: str) -> str:
    for snapshot in Snapshot.objects.filter(state=Snapshot.State.HELD).select_related("bundle"):
        if any(name.endswith(tool["name"]) for tool in snapshot.definitions["tools"]):
            return f"It is only in a change of the bundle {snapshot.bundle} that waits for review."
    if retired := Tool.objects.filter(Q(exposed_name=name) | Q(name=name)).first():
        return f"The published snapshot of the bundle {retired.bundle} does not have it."
    return "No bundle has a tool of that name."
