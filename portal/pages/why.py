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
from registry.events.audit_trail import SYSTEM_USERNAME
from registry.lib.jsontext import storable
from registry.models import AppKey, Snapshot, Tool

MAX_SUGGESTED = 2000


@for_admins
def why(request: HttpRequest) -> HttpResponse:
    users = User.objects.exclude(username=SYSTEM_USERNAME)
    callers = {f"key:{key.pk}": f"Key {key.name} ({key.hint}…)" for key in AppKey.objects.all()}
    callers |= {f"user:{user.pk}": f"User {user.username}" for user in users}
    callers[ANONYMOUS.id] = "Anyone, with no key"
    caller_id, name = request.GET.get("caller", ""), storable(request.GET.get("tool", "").strip())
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


def _findings(caller: Caller | None, name: str) -> list[tuple[str, Decision]]:
    if caller is None:
        return [("Anywhere", Decision(False, "The key has expired, or the user is not active."))]
    named = Q(exposed_name=name) | Q(name=name)
    tools = Tool.objects.published().filter(named).select_related("bundle")[:20]
    found = [each for tool in tools for each in _places(caller, tool.bundle.bundle_id, tool.name)]
    return found or [("Anywhere", Decision(False, _why_missing(name)))]


def _places(caller: Caller, bundle_id: str, name: str) -> list[tuple[str, Decision]]:
    directory, tool = live.refresh(), f"{bundle_id}/{name}"
    places = [(f"{tool} at /mcp", Access(caller, directory).may_see_tool(bundle_id, name))]
    for route in directory.routes.values():
        if selection := route.selections.get(bundle_id):
            decision = (access := Access(caller, directory, via=route)).may_see_tool(
                bundle_id, name
            )
            if exclusion := selection.exclusion(name):
                decision = replace(
                    decision, allowed=False, reason=f"This route leaves it out: {exclusion}."
                )
            elif decision and not (use := access.may_use(bundle_id, name)):
                decision = replace(decision, reason=f"{decision.reason} {use.reason}")
            elif decision and route.mode == "meta":
                decision = replace(
                    decision, reason=f"{decision.reason} It is found by search_tools."
                )
            places.append((f"{tool} at /mcp/{route.key}", decision))
    return places


def _why_missing(name: str) -> str:
    for snapshot in Snapshot.objects.filter(state=Snapshot.State.HELD).select_related("bundle"):
        if any(name.endswith(tool["name"]) for tool in snapshot.definitions["tools"]):
            return f"It is only in a change of the bundle {snapshot.bundle} that waits for review."
    if gone := Tool.objects.filter(Q(exposed_name=name) | Q(name=name)).first():
        return f"The published snapshot of the bundle {gone.bundle} does not have it."
    return "No bundle has a tool of that name."
