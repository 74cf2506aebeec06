"""Making a snapshot the one that agents see. Callers hold the portal's lock."""

from django.dispatch import Signal
from django.utils import timezone

from registry.catalog import names
from registry.changes import diff
from registry.lib.jsontext import JsonObject, canonical
from registry.models import Bundle, PortalState, Prompt, Snapshot, SyncJob, Tool
from registry.models.snapshots import digest_of
from registry.models.webhooks import announce
from registry.sources.base import Contents

BATCH = 500


# Sent with the snapshot, when it is held or should be tested again.
snapshot_held = Signal()


def settle(bundle: Bundle, contents: Contents | None, *, tests_again: bool) -> SyncJob.Status:
    """Publishes or holds what a sync has found. None is whatever the last sync found."""
    held = bundle.snapshots.filter(state=Snapshot.State.HELD).first()
    digest = digest_of(contents) if contents else held.digest if held else None
    if held and held.digest == digest:
        return _publish_or_hold(bundle, held, is_new=False, tests_again=tests_again)
    # The server has moved on from it.
    bundle.snapshots.filter(state=Snapshot.State.HELD).update(state=Snapshot.State.SUPERSEDED)
    decided = (Snapshot.State.PUBLISHED, Snapshot.State.REJECTED)
    known = bundle.snapshots.filter(
        digest=digest, state__in=decided, pk__gte=bundle.published_id or 0
    )
    if contents is None or known.exists():
        rename_for_prefix(bundle)
        return SyncJob.Status.UNCHANGED
    snapshot = Snapshot(bundle=bundle)
    snapshot.contents = contents
    if bundle.published:
        changes = diff.compare(bundle.published.contents, contents)
        snapshot.changes = [change.as_json() for change in changes]
    return _publish_or_hold(bundle, snapshot, is_new=True, tests_again=True)


def _publish_or_hold(
    bundle: Bundle, snapshot: Snapshot, *, is_new: bool, tests_again: bool
) -> SyncJob.Status:
    # With no change to show, only an order or a capability differs.
    if bundle.publish == Bundle.Publish.AUTO or not bundle.published or not snapshot.changes:
        publish(bundle, snapshot)
        return SyncJob.Status.PUBLISHED
    rename_for_prefix(bundle)
    if is_new:
        snapshot.state = Snapshot.State.HELD
        snapshot.save()
    if tests_again:
        snapshot_held.send(Snapshot, snapshot=snapshot, is_new=is_new)
    return SyncJob.Status.HELD


def announce_held(snapshot: Snapshot) -> None:
    bundle_id, count = snapshot.bundle.bundle_id, len(snapshot.changes)
    kind = "breaking " * snapshot.is_breaking
    announce(
        "change.held",
        f"A {kind}change of the bundle '{bundle_id}' waits for review (differences: {count}).",
        f"/review/{bundle_id}",
        bundleId=bundle_id,
        snapshotId=snapshot.pk,
        breaking=snapshot.is_breaking,
    )


def reject(snapshot: Snapshot) -> None:
    snapshot.state = Snapshot.State.REJECTED
    snapshot.save(update_fields=["state"])


def publish(bundle: Bundle, snapshot: Snapshot) -> None:
    """Publishing an older snapshot is a rollback: the next sync does not undo it."""
    PortalState.note_change()
    if snapshot.pk:
        bundle.snapshots.filter(pk__gt=snapshot.pk).update(state=Snapshot.State.REJECTED)
    bundle.snapshots.filter(state=Snapshot.State.PUBLISHED).update(state=Snapshot.State.SUPERSEDED)
    snapshot.state = Snapshot.State.PUBLISHED
    snapshot.save(update_fields=["state"] if snapshot.pk else None)
    _expose(bundle, snapshot)


def rename_for_prefix(bundle: Bundle) -> None:
    tables = (bundle.tools, bundle.prompts)
    is_stale = any(rows.exclude(prefix=bundle.tool_name_prefix).exists() for rows in tables)
    if is_stale and bundle.published:
        PortalState.note_change()
        _expose(bundle, bundle.published)


def _expose(bundle: Bundle, snapshot: Snapshot) -> None:
    contents = snapshot.contents
    _update_rows(Tool, bundle, contents.tools)
    _update_rows(Prompt, bundle, contents.prompts)
    bundle.set_state(
        published=snapshot, published_at=timezone.now(), tool_count=len(contents.tools)
    )


def _update_rows(model: type[Tool | Prompt], bundle: Bundle, listed: list[JsonObject]) -> None:
    prefix = bundle.tool_name_prefix
    table = model.objects.all()
    stale = table.filter(bundle=bundle).exclude(prefix=prefix)
    stale.exclude(retired_at=None).delete()
    stale.update(exposed_name=None, prefix=prefix)

    definitions = {definition["name"]: definition for definition in listed}
    rows = {row.name: row for row in table.filter(bundle=bundle)}
    unnamed = [name for name in definitions if name not in rows or not rows[name].exposed_name]
    taken = set(filter(None, table.values_list("exposed_name", flat=True))) if unnamed else set()
    assigned = names.assign_names(bundle.bundle_id, prefix, unnamed, taken)

    changed = []
    for name, definition in definitions.items():
        old = rows.pop(name, None)
        is_same = old and not old.retired_at and canonical(old.definition) == canonical(definition)
        if name in assigned or not is_same:
            exposed_name = assigned.get(name) or (old and old.exposed_name) or None
            row = model(bundle=bundle, name=name, exposed_name=exposed_name, prefix=prefix)
            row.define(definition)
            changed.append(row)
    table.bulk_create(
        changed,  # type: ignore[arg-type]
        batch_size=BATCH,
        update_conflicts=True,
        unique_fields=["bundle", "name"],
        update_fields=model.defined_fields,
    )
    gone = [row.pk for row in rows.values() if not row.retired_at]
    for start in range(0, len(gone), BATCH):
        table.filter(pk__in=gone[start : start + BATCH]).update(retired_at=timezone.now())
