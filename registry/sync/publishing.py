"""Making a snapshot the one that agents see. Callers hold the portal's lock."""

from django.utils import timezone

from registry import diff, names
from registry.jsontext import JsonObject, canonical
from registry.models import Bundle, PortalState, Prompt, Snapshot, Tool
from registry.models.snapshots import digest_of
from registry.sources.base import Contents

BATCH = 500


def publish_if_changed(bundle: Bundle, contents: Contents) -> bool:
    """Whether a new snapshot was published."""
    digest = digest_of(contents)
    known = bundle.snapshots.values_list("digest", "state")
    newest = known.first()
    is_published = known.filter(state=Snapshot.State.PUBLISHED, digest=digest).exists()
    if is_published or newest == (digest, Snapshot.State.REJECTED):
        rename_for_prefix(bundle)
        return False
    snapshot = Snapshot(bundle=bundle)
    snapshot.contents = contents
    if bundle.published:
        changes = diff.compare(bundle.published.contents, contents)
        snapshot.changes = [change.as_json() for change in changes]
    publish(bundle, snapshot)
    return True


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
