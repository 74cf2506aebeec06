"""Explaining what a caller finds under a tool's name, at each MCP URL that could have it."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from django.db.models import Q

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.exposure import exposure_of
from registry.catalog.names import assign_names
from registry.directory.live import live
from registry.directory.published import Directory
from registry.lib.read_transactions import read_transaction
from registry.models import Snapshot, Tool

MAX_TOOLS_EXPLAINED = 20


class Finding(NamedTuple):
    place: str
    verdict: Literal[
        "can use it",
        "cannot call it",
        "has another name",
        "cannot see it",
        "is refused",
        "needs approval",
    ]
    reason: str


# Says what the policies make of a call that the caller's rights allow.
PolicyJudge = Callable[[Access, Tool, Finding], Finding]


def explain(caller: Caller | None, name: str, judge: PolicyJudge) -> list[Finding]:
    """Say what the caller finds under a name, at each URL.

    `name` is a tool's original name, its portal-wide one, or one that a route gives it.
    """
    if caller is None:
        reason = "The key has expired, or the user is not active."
        return [Finding("Anywhere", "cannot see it", reason)]
    directory = live.refresh()
    renamed = set(_renamed_to(directory, name))
    has_name = Q(exposed_name=name) | Q(name=name)
    for bundle_id, original in sorted(renamed)[:MAX_TOOLS_EXPLAINED]:
        has_name |= Q(bundle__bundle_id=bundle_id, name=original)
    tools = Tool.objects.filter(has_name).select_related("bundle")
    findings = []
    for tool in tools.published()[:MAX_TOOLS_EXPLAINED]:
        routes = directory.routes_by_bundle.get(tool.bundle.bundle_id, [])
        for route in (None, *routes):
            access = Access(caller, directory, via=route)
            finding = _finding(access, tool, name)
            is_seen = finding.verdict != "cannot see it"
            findings.append(judge(access, tool, finding) if is_seen else finding)
    if not findings:
        return [Finding("Anywhere", "cannot see it", _why_missing(name, renamed, tools.first()))]
    return findings


def _renamed_to(directory: Directory, name: str) -> Iterator[tuple[str, str]]:
    """Yield the bundle's ID and the original name of each tool that a route gives this name."""
    for route in directory.routes.values():
        for bundle_id, selection in route.selections.items():
            for original, override in selection.overrides.items():
                if override.get("name") == name:
                    yield bundle_id, original


def _finding(access: Access, tool: Tool, asked_name: str) -> Finding:
    """Decide at the route that the access is via, or else at /mcp."""
    route = access.via
    bundle_id = tool.bundle.bundle_id
    place = f"{bundle_id}/{tool.name} at /mcp" + (f"/{route.key}" if route else "")
    if route and (exclusion := route.selections[bundle_id].exclusion(tool.name)):
        return Finding(place, "cannot see it", f"This route leaves it out: {exclusion}.")
    decision = access.may_see_tool(bundle_id, tool.name)
    if not decision:
        return Finding(place, "cannot see it", decision.reason)
    reason = decision.reason
    name_here = tool.exposed_name
    if route and (entry := exposure_of(route).tools[bundle_id].by_original_name.get(tool.name)):
        name_here = entry.name
    if name_here != asked_name:
        reason += f" Here it is named {name_here!r}."
    if not (may_use := access.may_use(bundle_id, tool.name)):
        return Finding(place, "cannot call it", f"{reason} {may_use.reason}")
    if asked_name not in (name_here, tool.name):
        return Finding(place, "has another name", reason)
    if route and route.mode != "full":
        reason += " This route does not list it, but search_tools finds it."
    return Finding(place, "can use it", reason)


def _why_missing(name: str, renamed: set[tuple[str, str]], retired: Tool | None) -> str:
    unpublished = Snapshot.objects.filter(Q(state=Snapshot.State.HELD) | Q(stays_out=True))
    # Outside a transaction, the cursor would not outlast a pooler's change of session.
    with read_transaction():
        for snapshot in unpublished.select_related("bundle").iterator(chunk_size=1):
            if _would_have(snapshot, name, renamed):
                fate = "was rejected" if snapshot.stays_out else "waits for review"
                return f"It is only in a change of the bundle {snapshot.bundle} that {fate}."
    if retired:
        return f"The published snapshot of the bundle {retired.bundle} does not have it."
    if renamed:
        bundle_id, original = min(renamed)
        return (
            f"A route gives that name to {original!r}, but the bundle {bundle_id} has no such tool."
        )
    return "No bundle has a tool of that name."


def _would_have(snapshot: Snapshot, name: str, renamed: set[tuple[str, str]]) -> bool:
    """Whether publishing the snapshot would bring a tool of this name."""
    bundle = snapshot.bundle
    originals = [tool["name"] for tool in snapshot.definitions["tools"]]
    exposed = assign_names(bundle.bundle_id, bundle.tool_name_prefix, originals, set())
    return any(
        name in (original, exposed_name) or (bundle.bundle_id, original) in renamed
        for original, exposed_name in exposed.items()
    )
