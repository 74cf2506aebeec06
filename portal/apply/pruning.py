"""Finding what --prune deletes, and refusing to delete what the portal would still need."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from django.db.models import Q

from portal.apply.files import Entry, File, Problem
from portal.apply.kinds import KINDS, Kind
from registry.models.policy_rules import TEAM_APPROVERS


class _Use(NamedTuple):
    """How rows of one kind refer to a row of another."""

    kind_name: str
    member: str
    condition: Callable[[Any], Q]
    # Otherwise they only lose the reference.
    are_deleted_with_it: bool = False


_USES = {
    "bundle": [
        _Use("route", "bundles", lambda row: Q(selections__bundle=row)),
        _Use("team", "bundles", lambda row: Q(bundles=row)),
        _Use("suite", "bundleId", lambda row: Q(bundle=row), are_deleted_with_it=True),
    ],
    "route": [
        _Use("team", "routes", lambda row: Q(routes=row)),
        _Use("suite", "routeKey", lambda row: Q(route=row), are_deleted_with_it=True),
    ],
    "team": [
        _Use("bundle", "team", lambda row: Q(team=row)),
        _Use("policy", "approvers", lambda row: Q(approvers=TEAM_APPROVERS + row.name)),
        *(
            _Use(name, "team", lambda row: Q(team=row), are_deleted_with_it=True)
            for name in ("route", "policy", "suite")
        ),
    ],
}


def unlisted_rows(
    file: File, stored: Mapping[Kind, Mapping[Hashable, Any]]
) -> list[tuple[Kind, Any]]:
    """The rows that the file's lists lack. Those that may refer to others come first."""
    found = []
    last_written_first = list(stored)[::-1]
    for kind in sorted(last_written_first, key=lambda kind: kind.name == "team"):
        listed = {entry.key for entry in file.entries[kind]}
        found += [(kind, row) for key, row in stored[kind].items() if key not in listed]
    return found


def note_remaining_uses(
    file: File, to_delete: list[tuple[Kind, Any]], written: Mapping[tuple[Kind, int], Entry]
) -> None:
    """Note an error for each row to delete that another row still needs.

    Call it once the file's entries are written. `written` has them by their rows' IDs.
    """
    kinds = {kind.name: kind for kind in KINDS}
    for kind, row in to_delete:
        pruned = f"the {kind.name} {row}, which is not in the file and would be pruned"
        for use in _USES.get(kind.name, ()):
            other_kind = kinds[use.kind_name]
            for other in other_kind.model.objects.filter(use.condition(row)):
                if entry := written.get((other_kind, other.pk)):
                    file.note(entry, (use.member,), f"It names {pruned}.")
                elif use.are_deleted_with_it and other_kind not in file.entries:
                    message = (
                        f"The {other_kind.name} {other} would be deleted with {pruned}. "
                        f"Delete it first, or give the file a list of {other_kind.list_name}."
                    )
                    file.problems.append(Problem(message, (kind.list_name,)))
