"""Standing in for the lists that a sync could not read, so that their failure changes nothing."""

from collections.abc import Collection
from dataclasses import replace

from django.db.models import Q

from registry.models import Bundle, Snapshot
from registry.models.snapshots import digest_of
from registry.sources.base import Contents


def with_unread_lists(bundle: Bundle, found: Contents, unread: Collection[str]) -> Contents:
    """Fill the members and bodies that `unread` names with what the bundle has published.

    If all that was read equals a held or rejected snapshot, the server is taken to serve that one
    still. Otherwise a failed list would drop a review, or undo a rollback.
    """
    if not unread:
        return found
    for snapshot in bundle.snapshots.filter(Q(state=Snapshot.State.HELD) | Q(stays_out=True)):
        filled = _filled_from(snapshot, found, unread)
        if digest_of(filled) == snapshot.digest:
            return filled
    published = bundle.snapshots.filter(state=Snapshot.State.PUBLISHED).first()
    return _filled_from(published, found, unread) if published else found


def _filled_from(snapshot: Snapshot, found: Contents, unread: Collection[str]) -> Contents:
    known = snapshot.contents
    lists = {member: getattr(known, member) for member in unread if member in vars(known)}
    bodies = {key: known.bodies[key] for key in unread if key in known.bodies}
    return replace(found, **lists, bodies=found.bodies | bodies)
