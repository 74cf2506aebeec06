"""Publishing, holding and rejecting a bundle's snapshots. Agents see only the published one.

Whoever calls these functions holds the portal's lock. A Candidate is prepared before that.
"""

from functools import cached_property

from django.db.models import Q
from django.dispatch import Signal
from django.utils import timezone

from registry.changes import diff
from registry.changes.exposed_rows import RowUpdate
from registry.lib.jsontext import JsonObject
from registry.models import Bundle, DirectoryChange, Prompt, Snapshot, SyncJob, Tool
from registry.models.webhooks import announce
from registry.sources.base import Contents

# With more syncs than this queued, a burst is under way, as after a large import.
BURST_SYNCS = 20

# Sent with the snapshot, when it is held or should be tested again.
snapshot_held = Signal()

_IS_DECIDED = Q(state=Snapshot.State.PUBLISHED) | Q(stays_out=True)


class Candidate:
    """What a sync has found, compared with what the bundle has published.

    For a large bundle that takes seconds, so `prepare()` does it before the lock is taken.
    """

    def __init__(self, bundle: Bundle, contents: Contents) -> None:
        self.contents = contents
        self.snapshot = Snapshot(bundle=bundle)
        self.snapshot.contents = contents
        self.row_updates: list[RowUpdate] | None = None
        self._bundle = bundle

    def prepare(self) -> None:
        same = self._bundle.snapshots.filter(digest=self.snapshot.digest)
        if same.filter(_IS_DECIDED | Q(state=Snapshot.State.HELD)).exists():
            return
        if _may_publish(self._bundle, self.changes):
            self.row_updates = _row_updates(self._bundle, self.contents)

    def brought_up_to_date(self, bundle: Bundle) -> "Candidate":
        """Start over if the bundle has published anything since the comparison."""
        if bundle.published_at == self._bundle.published_at:
            return self
        return Candidate(bundle, self.contents)

    @cached_property
    def changes(self) -> list[JsonObject]:
        published = Snapshot.objects.filter(pk=self._bundle.published_id or 0).first()
        if published is None:
            return []
        return differences(published.contents, self.contents)


def differences(before: Contents, after: Contents) -> list[JsonObject]:
    return [change.as_json() for change in diff.compare(before, after)]


def publish_or_hold(
    bundle: Bundle, candidate: Candidate | None, *, tests_again: bool
) -> SyncJob.Status:
    """Publish or hold what a sync has found.

    `candidate` is None if the upstream's document has not changed since the last sync.
    """
    held = bundle.snapshots.filter(state=Snapshot.State.HELD).first()
    digest = candidate.snapshot.digest if candidate else None
    if candidate:
        # A version stays out only for as long as the server goes on serving it.
        bundle.snapshots.filter(stays_out=True).exclude(digest=digest).update(stays_out=False)
    if held and (candidate is None or held.digest == digest):
        return _publish_or_hold(bundle, held, tests_again=tests_again)
    if held:
        # The server no longer offers what was held.
        bundle.snapshots.filter(state=Snapshot.State.HELD).update(state=Snapshot.State.SUPERSEDED)
    if candidate is None or bundle.snapshots.filter(_IS_DECIDED, digest=digest).exists():
        _rename_if_prefix_changed(bundle)
        return SyncJob.Status.UNCHANGED
    candidate = candidate.brought_up_to_date(bundle)
    snapshot = candidate.snapshot
    snapshot.bundle = bundle
    snapshot.changes = candidate.changes
    return _publish_or_hold(bundle, snapshot, candidate.row_updates, tests_again=True)


def _may_publish(bundle: Bundle, changes: list[JsonObject]) -> bool:
    # With no change to show, only an order or a capability differs.
    return bundle.publish == Bundle.Publish.AUTO or not bundle.published_id or not changes


def _publish_or_hold(
    bundle: Bundle,
    snapshot: Snapshot,
    row_updates: list[RowUpdate] | None = None,
    *,
    tests_again: bool,
) -> SyncJob.Status:
    if _may_publish(bundle, snapshot.changes):
        note_synced_change(bundle)
        _publish(bundle, snapshot, row_updates)
        return SyncJob.Status.PUBLISHED
    _rename_if_prefix_changed(bundle)
    is_new = snapshot.pk is None
    if is_new:
        snapshot.state = Snapshot.State.HELD
        snapshot.save()
    if tests_again:
        snapshot_held.send(Snapshot, snapshot=snapshot, is_new=is_new)
    return SyncJob.Status.HELD


def note_synced_change(bundle: Bundle) -> None:
    """Make every process read the bundle again, after a sync has changed it.

    During a burst of syncs, this process too waits for its next poll. A reload for each sync
    would rebuild a route of 500 bundles 500 times.
    """
    if SyncJob.objects.queued().order_by()[BURST_SYNCS:].exists():
        DirectoryChange.objects.append(*bundle.change_subject)
    else:
        bundle.note_change()


def announce_held(snapshot: Snapshot) -> None:
    """Tell the webhooks that a change waits for review."""
    bundle_id = snapshot.bundle.bundle_id
    count = len(snapshot.changes)
    size = "1 difference" if count == 1 else f"{count:,} differences"
    change = "breaking change" if snapshot.is_breaking else "change"
    announce(
        "change.held",
        f"A {change} of the bundle '{bundle_id}' waits for review ({size}).",
        f"/review/{bundle_id}",
        bundleId=bundle_id,
        snapshotId=snapshot.pk,
        breaking=snapshot.is_breaking,
    )


def reject(snapshot: Snapshot) -> None:
    """Keep the snapshot's version out, until the server serves something else."""
    if snapshot.state != Snapshot.State.HELD:
        _read_all_at_next_sync(snapshot.bundle)
    snapshot.state = Snapshot.State.REJECTED
    snapshot.stays_out = True
    snapshot.save(update_fields=["state", "stays_out"])


def publish(bundle: Bundle, snapshot: Snapshot) -> None:
    """Make the snapshot the one that agents see. Another that is held stays held.

    Publishing one that is older than the published one is a rollback. That rejects the published
    one, so that the next sync does not undo it.
    """
    bundle.note_change()
    if snapshot.state != Snapshot.State.HELD:
        _read_all_at_next_sync(bundle)
    if snapshot.pk < (bundle.published_id or 0):
        left = bundle.snapshots.filter(pk=bundle.published_id or 0)
        left.update(state=Snapshot.State.REJECTED, stays_out=True)
    _publish(bundle, snapshot)
    if held := bundle.snapshots.filter(state=Snapshot.State.HELD).first():
        _compare_again(held, snapshot)


def _read_all_at_next_sync(bundle: Bundle) -> None:
    """Make the next sync read the whole document, even if the upstream has not changed it.

    After a decision on an old snapshot, that document may differ from what is published.
    """
    bundle.set_state(etag="")


def _compare_again(held: Snapshot, published: Snapshot) -> None:
    """Bring a held snapshot's differences up to date, since they decide who may publish it."""
    was_breaking = held.is_breaking
    held.changes = differences(published.contents, held.contents)
    if held.digest == published.digest:
        held.state = Snapshot.State.SUPERSEDED
    held.save(update_fields=["changes", "state"])
    if held.is_breaking and not was_breaking:
        announce_held(held)


def _publish(
    bundle: Bundle, snapshot: Snapshot, row_updates: list[RowUpdate] | None = None
) -> None:
    bundle.snapshots.filter(state=Snapshot.State.PUBLISHED).update(state=Snapshot.State.SUPERSEDED)
    snapshot.state = Snapshot.State.PUBLISHED
    snapshot.stays_out = False
    snapshot.published_at = snapshot.published_at or timezone.now()
    snapshot.save(update_fields=["state", "stays_out", "published_at"] if snapshot.pk else None)
    _expose(bundle, snapshot, row_updates)


def _rename_if_prefix_changed(bundle: Bundle) -> None:
    tables = (bundle.tools, bundle.prompts)
    is_stale = any(rows.exclude(prefix=bundle.tool_name_prefix).exists() for rows in tables)
    if is_stale and bundle.published:
        bundle.note_change()
        _expose(bundle, bundle.published)


def _row_updates(bundle: Bundle, contents: Contents) -> list[RowUpdate]:
    return [RowUpdate(Tool, bundle, contents.tools), RowUpdate(Prompt, bundle, contents.prompts)]


def _expose(bundle: Bundle, snapshot: Snapshot, row_updates: list[RowUpdate] | None = None) -> None:
    """Bring the bundle's rows of tools and prompts into line with the snapshot."""
    contents = snapshot.contents
    for update in row_updates or _row_updates(bundle, contents):
        update.write()
    bundle.set_state(
        published=snapshot, published_at=timezone.now(), tool_count=len(contents.tools)
    )
