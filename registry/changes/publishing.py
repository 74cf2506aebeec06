"""Publishing, holding and rejecting a bundle's snapshots. Agents see only the published one.

Whoever calls these functions holds the portal's lock.
"""

from django.dispatch import Signal
from django.utils import timezone

from registry.catalog import names
from registry.changes import diff
from registry.lib.jsontext import JsonObject, canonical
from registry.models import Bundle, Prompt, Snapshot, SyncJob, Tool
from registry.models.snapshots import digest_of
from registry.models.webhooks import announce
from registry.sources.base import Contents

BATCH_SIZE = 500

# Sent with the snapshot, when it is held or should be tested again.
snapshot_held = Signal()


def publish_or_hold(
    bundle: Bundle, contents: Contents | None, *, tests_again: bool
) -> SyncJob.Status:
    """Publish or hold what a sync has found.

    `contents` is None if the server says that nothing has changed since the last sync.
    """
    held = bundle.snapshots.filter(state=Snapshot.State.HELD).first()
    digest = digest_of(contents) if contents else None
    if held and (contents is None or held.digest == digest):
        return _publish_or_hold(bundle, held, is_new=False, tests_again=tests_again)
    # The server no longer offers what was held.
    bundle.snapshots.filter(state=Snapshot.State.HELD).update(state=Snapshot.State.SUPERSEDED)
    decided = (Snapshot.State.PUBLISHED, Snapshot.State.REJECTED)
    already_decided = bundle.snapshots.filter(
        digest=digest, state__in=decided, pk__gte=bundle.published_id or 0
    )
    if contents is None or already_decided.exists():
        _rename_if_prefix_changed(bundle)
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
    _rename_if_prefix_changed(bundle)
    if is_new:
        snapshot.state = Snapshot.State.HELD
        snapshot.save()
    if tests_again:
        snapshot_held.send(Snapshot, snapshot=snapshot, is_new=is_new)
    return SyncJob.Status.HELD


def announce_held(snapshot: Snapshot) -> None:
    """Tell the webhooks that a change waits for review."""
    bundle_id = snapshot.bundle.bundle_id
    count = len(snapshot.changes)
    change = "breaking change" if snapshot.is_breaking else "change"
    announce(
        "change.held",
        f"A {change} of the bundle '{bundle_id}' waits for review (differences: {count}).",
        f"/review/{bundle_id}",
        bundleId=bundle_id,
        snapshotId=snapshot.pk,
        breaking=snapshot.is_breaking,
    )


def reject(snapshot: Snapshot) -> None:
    snapshot.state = Snapshot.State.REJECTED
    snapshot.save(update_fields=["state"])


def publish(bundle: Bundle, snapshot: Snapshot) -> None:
    """Make the snapshot the one that agents see.

    Publishing an older one is a rollback. The later ones are rejected, so that the next sync
    does not undo it.
    """
    bundle.note_change()
    if snapshot.pk:
        bundle.snapshots.filter(pk__gt=snapshot.pk).update(state=Snapshot.State.REJECTED)
    bundle.snapshots.filter(state=Snapshot.State.PUBLISHED).update(state=Snapshot.State.SUPERSEDED)
    snapshot.state = Snapshot.State.PUBLISHED
    snapshot.save(update_fields=["state"] if snapshot.pk else None)
    _expose(bundle, snapshot)


def _rename_if_prefix_changed(bundle: Bundle) -> None:
    tables = (bundle.tools, bundle.prompts)
    is_stale = any(rows.exclude(prefix=bundle.tool_name_prefix).exists() for rows in tables)
    if is_stale and bundle.published:
        bundle.note_change()
        _expose(bundle, bundle.published)


def _expose(bundle: Bundle, snapshot: Snapshot) -> None:
    """Bring the bundle's rows of tools and prompts into line with the snapshot."""
    contents = snapshot.contents
    _update_rows(Tool, bundle, contents.tools)
    _update_rows(Prompt, bundle, contents.prompts)
    bundle.set_state(
        published=snapshot, published_at=timezone.now(), tool_count=len(contents.tools)
    )


def _update_rows(model: type[Tool | Prompt], bundle: Bundle, listed: list[JsonObject]) -> None:
    """Create, update and retire rows. A retired row keeps its exposed name for its return."""
    prefix = bundle.tool_name_prefix
    table = model.objects.all()
    # Names that were made with another prefix are given up, and assigned anew below.
    stale = table.filter(bundle=bundle).exclude(prefix=prefix)
    stale.exclude(retired_at=None).delete()
    stale.update(exposed_name=None, prefix=prefix)

    definitions = {definition["name"]: definition for definition in listed}
    rows = {row.name: row for row in table.filter(bundle=bundle)}
    unnamed = [name for name in definitions if name not in rows or not rows[name].exposed_name]
    taken: set[str] = set()
    if unnamed:
        taken = {name for name in table.values_list("exposed_name", flat=True) if name}
    assigned = names.assign_names(bundle.bundle_id, prefix, unnamed, taken)

    changed = []
    for name, definition in definitions.items():
        old = rows.pop(name, None)
        is_same = old and not old.retired_at and canonical(old.definition) == canonical(definition)
        if name in assigned or not is_same:
            old_exposed_name = old.exposed_name if old else None
            exposed_name = assigned.get(name) or old_exposed_name
            row = model(bundle=bundle, name=name, exposed_name=exposed_name, prefix=prefix)
            row.define(definition)
            changed.append(row)
    table.bulk_create(
        changed,  # type: ignore[arg-type]
        batch_size=BATCH_SIZE,
        update_conflicts=True,
        unique_fields=["bundle", "name"],
        update_fields=model.defined_fields,
    )
    unlisted_ids = [row.pk for row in rows.values() if not row.retired_at]
    for start in range(0, len(unlisted_ids), BATCH_SIZE):
        table.filter(pk__in=unlisted_ids[start : start + BATCH_SIZE]).update(
            retired_at=timezone.now()
        )
