"""Reviewing a bundle's change, and going back to an earlier snapshot."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count, Max
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from gateway.models import Call
from portal.pages.base import author, for_users, known_bundle, page, require_allowed
from registry.access.decisions import Access
from registry.changes import diff
from registry.changes.publishing import publish, reject
from registry.directory.published import PublishedBundle, Selection
from registry.lib.jsontext import JsonObject, storable, to_indented_text
from registry.models import Bundle, PortalState, Snapshot
from testbench.suites.jobs import gating

LATELY = timedelta(days=30)
MAX_CHANGES = 500
MAX_VALUE_LENGTH = 20_000


def _snapshot(bundle_id: str, snapshot_id: int | None) -> Snapshot:
    """Without an ID, the held one, or else the published one."""
    snapshots = Snapshot.objects.filter(bundle__bundle_id=bundle_id)
    current = snapshots.filter(state__in=(Snapshot.State.HELD, Snapshot.State.PUBLISHED))
    if snapshot := (snapshots.filter(pk=snapshot_id) if snapshot_id else current).first():
        return snapshot
    raise Http404


@for_users
def review(
    request: HttpRequest, access: Access, bundle_id: str, snapshot_id: int | None = None
) -> HttpResponse:
    require_allowed(access.has_role(known_bundle(access, bundle_id).team_id, "maintainer"))
    # A decision names its snapshot, so that it cannot fall on a newer one that nobody has seen.
    if request.method == "POST" and snapshot_id:
        _act(request, bundle_id, snapshot_id)
        return redirect("snapshot", bundle_id, snapshot_id)
    snapshot = _snapshot(bundle_id, snapshot_id)
    bundle, changes = snapshot.bundle, snapshot.changes
    is_older = snapshot.pk < (bundle.published_id or 0)
    if bundle.published and snapshot.state != Snapshot.State.PUBLISHED:
        found = diff.compare(bundle.published.contents, snapshot.contents)
        changes = [change.as_json() for change in found]
    changes.sort(key=lambda change: (not change["breaking"], not change.get("flags")))
    changed = {change["name"] for change in changes}
    runs = gating.latest_runs(snapshot)
    context = {
        "bundle": bundle,
        "snapshot": snapshot,
        "is_older": is_older,
        "snapshots": bundle.snapshots.defer("definitions", "endpoints"),
        "changes": list(map(_shown, changes[:MAX_CHANGES])),
        "left_out": max(0, len(changes) - MAX_CHANGES),
        "routes": [key for key in _routes(bundle, snapshot, changed) if _is_known(access, key)],
        "callers": _callers(access, bundle, changed),
        "runs": [(suite, run) for suite, run in runs if access.has_role(suite.team_id)],
        "is_testing": any(run and not run.finished_at for _, run in runs),
    }
    return page(request, "review", context)


@transaction.atomic
def _act(request: HttpRequest, bundle_id: str, snapshot_id: int) -> None:
    PortalState.lock()
    snapshot, action = _snapshot(bundle_id, snapshot_id), request.POST.get("action")
    reviewer = author(request, "on the review page")
    if action == "publish" and snapshot.state != Snapshot.State.PUBLISHED:
        publish(snapshot.bundle, snapshot)
        reviewer.reviewed(snapshot.bundle, f"Published snapshot {snapshot_id}")
    elif action == "reject" and snapshot.state == Snapshot.State.HELD:
        reject(snapshot)
        reviewer.reviewed(snapshot.bundle, f"Rejected snapshot {snapshot_id}")
    elif action == "test" and snapshot.state == Snapshot.State.HELD:
        gating.test_candidate(snapshot, is_new=False)


def _visible(text: str) -> str:
    return diff.INVISIBLE.sub(lambda found: f"⟦U+{ord(found[0]):04X}⟧", text)


def _shown(change: JsonObject) -> JsonObject:
    def side(value: Any) -> str:
        text = _visible(value if isinstance(value, str) else to_indented_text(value))
        more = f"… and {len(text) - MAX_VALUE_LENGTH:,} more characters"
        return text if len(text) <= MAX_VALUE_LENGTH else text[:MAX_VALUE_LENGTH] + more

    texts = {name: side(change[name]) for name in ("name", "path", "before", "after")}
    return change | texts


def _routes(bundle: Bundle, snapshot: Snapshot, changed: set[str]) -> list[str]:
    """Those that expose something that has changed."""
    versions = filter(None, (snapshot, bundle.published))
    tools = {tool["name"] for each in versions for tool in each.contents.tools}
    affected = []
    for row in bundle.selections.select_related("route"):
        allow = None if row.allow is None else tuple(row.allow)
        selection = Selection(PublishedBundle(bundle.spec()), allow, tuple(row.deny))
        if changed - tools or any(selection.exclusion(name) is None for name in changed):
            affected.append(row.route.route_key)
    return sorted(affected)


def _is_known(access: Access, route_key: str) -> bool:
    route = access.directory.routes.get(route_key)
    return bool(route and access.is_granted(route))


def _callers(access: Access, bundle: Bundle, changed: set[str]) -> list[Any]:
    calls = Call.objects.open_to(access).filter(
        bundle_id=bundle.bundle_id, started_at__gte=timezone.now() - LATELY
    )
    uses = calls.values("caller_id", "caller_name", "name").annotate(
        count=Count("pk"), last=Max("started_at")
    )
    wanted = set(map(storable, changed))
    return [use for use in uses.order_by("-last")[:10_000] if use["name"] in wanted][:50]
