"""Why a caller can or cannot see a tool, in the access decision's own words."""

from dataclasses import replace

from django.contrib.auth.models import User
from django.db.models import Q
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

MAX_SUGGESTED = 2000
MAX_TOOLS_EXPLAINED = 20

# A place at which a tool could be seen, and whether the caller sees it there.
Finding = tuple[str, Decision]


@for_admins
def why(request: HttpRequest) -> HttpResponse:
    users = User.objects.exclude(username=SYSTEM_USERNAME)
    callers = {f"key:{key.pk}": f"Key {key.name} ({key.hint}…)" for key in AppKey.objects.all()}
    callers |= {f"user:{user.pk}": f"User {user.username}" for user in users}
    callers[ANONYMOUS.id] = "Anyone, with no key"
    caller_id = request.GET.get("caller", "")
    name = storable(request.GET.get("tool", "").strip())
    suggested = Tool.objects.published().values_list("exposed_name", flat=True)[:MAX_SUGGESTED]
    context: dict[str, object] = {
        "callers": callers,
        "caller_id": caller_id,
        "name": name,
        "suggested": suggested,
    }
    if caller_id in callers and name:
        caller = ANONYMOUS if caller_id == ANONYMOUS.id else caller_by_id(caller_id)
        context["findings"] = _findings(caller, name)
    return page(request, "why", context)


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
