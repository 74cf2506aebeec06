"""Reviewing a bundle's change, and going back to an earlier snapshot."""

import re
from typing import Any

from django.contrib import messages
from django.db import transaction
from django.db.models import Max, Q, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect

from gateway.records.rollups import DAY, NAME_CHARACTERS
from gateway.records.totals import Level, rollups_open_to
from portal.pages.base import author, for_users, known_bundle, page, require_allowed
from registry.access.decisions import Access
from registry.changes.publishing import differences, publish, reject
from registry.directory.published import PublishedBundle, Selection
from registry.forms.stale import STAMP
from registry.lib.invisible import escape_invisible
from registry.lib.jsontext import JsonObject, storable, to_indented_text
from registry.models import Bundle, PortalState, Snapshot
from testbench.suites.jobs import change_control

MAX_CHANGES = 500
MAX_VALUE_LENGTH = 20_000
MAX_CALLERS_SHOWN = 50
# A query can have only so many parameters.
MAX_NAMES_IN_QUERY = 5000
# The search for recent callers widens step by step, since one day has enough for a busy bundle.
DAYS_LOOKED_AT = (1, 4, DAY.kept)


def _find_snapshot(bundle: Bundle, snapshot_id: int | None) -> Snapshot | None:
    """Find a bundle's snapshot. Without an ID, that is the held one, or else the published one."""
    if snapshot_id is not None:
        return get_object_or_404(bundle.snapshots, pk=snapshot_id)
    in_use = (Snapshot.State.HELD, Snapshot.State.PUBLISHED)
    return bundle.snapshots.filter(state__in=in_use).first()


def _held_id(bundle: Bundle) -> int | None:
    return bundle.snapshots.filter(state=Snapshot.State.HELD).values_list("pk", flat=True).first()


def _stamp(snapshot: Snapshot, held_id: int | None) -> str:
    """Sum up what a decision on the snapshot rests on."""
    return f"{snapshot.state} {snapshot.bundle.published_id} {held_id}"


@for_users
def review(
    request: HttpRequest, access: Access, bundle_id: str, snapshot_id: int | None = None
) -> HttpResponse:
    bundle = known_bundle(access, bundle_id)
    require_allowed(access.has_role(bundle.team_id, "maintainer"))
    # A decision names its snapshot, so that it cannot fall on a newer one that nobody has seen.
    if request.method == "POST" and snapshot_id:
        return _apply_action(request, bundle.pk, snapshot_id)
    snapshot = _find_snapshot(bundle, snapshot_id)
    if snapshot is None:
        return page(request, "no_snapshots", {"bundle": bundle})
    changes = _changes_of(snapshot)
    changed = {change["name"] for change in changes}
    routes = _affected_routes(bundle, snapshot, changed)
    runs = change_control.latest_runs(snapshot)
    held_id = _held_id(bundle)
    context = {
        "bundle": bundle,
        "snapshot": snapshot,
        "held_id": held_id,
        "stamp": _stamp(snapshot, held_id),
        "is_older": snapshot.pk < (bundle.published_id or 0),
        "snapshots": bundle.snapshots.defer("definitions", "endpoints"),
        "changes": [_for_display(change) for change in changes[:MAX_CHANGES]],
        "left_out": max(0, len(changes) - MAX_CHANGES),
        "routes": [key for key in routes if _may_see_route(access, key)],
        "callers": _recent_callers(access, bundle, changed),
        "runs": [(suite, run) for suite, run in runs if access.has_role(suite.team_id)],
        "admins_runs": [run for suite, run in runs if not access.has_role(suite.team_id)],
        "other_suites": [
            suite for suite in change_control.other_suites(bundle) if access.has_role(suite.team_id)
        ],
        "is_testing": any(run and not run.finished_at for _, run in runs),
    }
    return page(request, "review", context)


@transaction.atomic
def _apply_action(request: HttpRequest, bundle_pk: int, snapshot_id: int) -> HttpResponse:
    PortalState.lock()
    bundle = get_object_or_404(Bundle, pk=bundle_pk)
    snapshot = get_object_or_404(bundle.snapshots, pk=snapshot_id)
    held_id = _held_id(bundle)
    stamp = _stamp(snapshot, held_id)
    if request.POST.get(STAMP, stamp) != stamp:
        waiting = f"snapshot {held_id} waits" if held_id else "nothing waits"
        messages.error(
            request,
            "Nothing was done, since this has changed after you opened it. "
            f"Now snapshot {bundle.published_id} is published, and {waiting} for review.",
        )
        return redirect("snapshot", bundle.bundle_id, held_id or snapshot_id)
    action = request.POST.get("action")
    reviewer = author(request, "on the review page")
    if action == "publish" and snapshot.state != Snapshot.State.PUBLISHED:
        publish(bundle, snapshot)
        reviewer.reviewed(bundle, f"Published snapshot {snapshot_id}")
        messages.success(request, f"Agents now see snapshot {snapshot_id}.")
    elif action == "reject" and snapshot.state == Snapshot.State.HELD:
        reject(snapshot)
        reviewer.reviewed(bundle, f"Rejected snapshot {snapshot_id}")
    elif action == "test" and snapshot.state == Snapshot.State.HELD:
        change_control.test_held_snapshot(snapshot, is_new=False)
    else:
        messages.error(request, f"Nothing was done. Snapshot {snapshot_id} is {snapshot.state}.")
    return redirect("snapshot", bundle.bundle_id, snapshot_id)


def _changes_of(snapshot: Snapshot) -> list[JsonObject]:
    """List what publishing the snapshot would change, or has changed.

    Breaking changes come first, and then flagged ones.
    """
    published = snapshot.bundle.published
    changes = snapshot.changes
    if published and snapshot.state != Snapshot.State.PUBLISHED:
        changes = differences(published.contents, snapshot.contents)
    return sorted(changes, key=lambda change: (not change["breaking"], not change.get("flags")))


def _display_text(value: Any) -> str:
    text = escape_invisible(value if isinstance(value, str) else to_indented_text(value))
    if len(text) <= MAX_VALUE_LENGTH:
        return text
    return f"{text[:MAX_VALUE_LENGTH]}… and {len(text) - MAX_VALUE_LENGTH:,} more characters"


def _for_display(change: JsonObject) -> JsonObject:
    texts = {name: _display_text(change[name]) for name in ("name", "path", "before", "after")}
    if change["kind"] != "changed":
        return change | texts | {side: ("", texts[side], "") for side in ("before", "after")}
    # Split into words and the characters between them, so that whole words are marked.
    before, after = (re.split(r"(\W)", texts[side]) for side in ("before", "after"))
    start = _common_length(before, after)
    end = _common_length(before[start:][::-1], after[start:][::-1])

    def in_parts(words: list[str]) -> list[str]:
        """The start that both sides have, the part that differs, and the end that both have."""
        stop = len(words) - end
        return ["".join(part) for part in (words[:start], words[start:stop], words[stop:])]

    return change | texts | {"before": in_parts(before), "after": in_parts(after)}


def _common_length(one: list[str], other: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _affected_routes(bundle: Bundle, snapshot: Snapshot, changed: set[str]) -> list[str]:
    """List the keys of the routes that expose something that has changed."""
    tools = {tool["name"] for tool in snapshot.contents.tools}
    if bundle.published:
        tools |= {tool["name"] for tool in bundle.published.contents.tools}
    # A route selects only among tools, so any other change reaches every route of the bundle.
    affects_all = bool(changed - tools)
    affected = []
    published = PublishedBundle(bundle.spec())
    for row in bundle.selections.select_related("route"):
        allow = None if row.allow is None else tuple(row.allow)
        selection = Selection(published, allow, tuple(row.deny))
        if affects_all or any(selection.exclusion(name) is None for name in changed):
            affected.append(row.route.route_key)
    return sorted(affected)


def _may_see_route(access: Access, route_key: str) -> bool:
    route = access.directory.routes.get(route_key)
    return bool(route and access.is_granted(route))


def _recent_callers(access: Access, bundle: Bundle, changed: set[str]) -> list[Any]:
    """Count the recent calls of what has changed, by caller and name, the latest first."""
    names = {storable(name)[:NAME_CHARACTERS] for name in changed}
    among = Q(bundle_id=bundle.bundle_id)
    for days in DAYS_LOOKED_AT:
        latest = _latest_uses(access, among, names, days)
        if len(latest) == MAX_CALLERS_SHOWN and days < DAY.kept:
            # These are the callers to show, but they may have called on the other days too.
            among &= Q(caller_id__in={use["caller_id"] for use in latest})
            return _latest_uses(access, among, names, DAY.kept)
    return latest


def _latest_uses(access: Access, among: Q, names: set[str], days: int) -> list[Any]:
    rollups = rollups_open_to(access, Level.CALLER, DAY, DAY.starts()[-days:], among)
    uses = rollups.values("caller_id", "caller_name", "name").annotate(
        count=Sum("calls"), last=Max("last_call_at")
    )
    latest_first = uses.filter(count__gt=0).order_by("-last")
    if len(names) <= MAX_NAMES_IN_QUERY:
        return list(latest_first.filter(name__in=names)[:MAX_CALLERS_SHOWN])
    return [use for use in latest_first if use["name"] in names][:MAX_CALLERS_SHOWN]
