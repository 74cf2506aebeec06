"""Suites. Their names need not be unique, so those with one team and name are numbered."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from django.db.models import QuerySet
from rest_framework.exceptions import ValidationError

from portal.apply.kinds.base import FileContext, Kind, Written
from registry.events.audit_trail import Author
from registry.lib.jsontext import JsonObject, to_indented_text
from registry.models import Bundle, Route
from registry.transfer import differences
from registry.transfer.exporting import ListWriter
from testbench.api.suites import SuiteSerializer
from testbench.models import Suite
from testbench.models.suites import APPLIED_FILE


class SuiteKind(Kind):
    name = "suite"
    list_name = "suites"
    model = Suite

    def rows(self) -> QuerySet[Any]:
        return Suite.objects.select_related("team", "bundle", "route").order_by("pk")

    def stored(self) -> dict[Hashable, Any]:
        rows = list(self.rows())
        return dict(zip(_numbered_keys((row.team, row.name) for row in rows), rows, strict=True))

    def keys_of(self, entries: Sequence[JsonObject]) -> list[Hashable]:
        return _numbered_keys((members.get("team"), members["name"]) for members in entries)

    def write(self, stored: Suite | None, members: JsonObject, context: FileContext) -> Written:
        fields = SuiteSerializer().run_validation(members)
        row = stored or Suite()
        before = _members_of(row)
        row.name = fields["name"]
        row.team = fields.get("team")
        row.bundle = _find(Bundle, "bundleId", bundle_id=fields.get("bundle"))
        row.route = _find(Route, "routeKey", route_key=fields.get("route"))
        row.source = (
            to_indented_text(fields["cases"]) if "cases" in fields else fields.get("source", "")
        )
        row.allows_destructive = fields.get("allows_destructive", False)
        row.interval_minutes = fields.get("interval_minutes")
        found = list(differences.of_members(before, _members_of(row)))
        if found:
            row.save_by(replace(APPLIED_FILE, name=f"a file from {context.author.name}"[:200]))
        return Written(row, found or None)

    def audit(self, written: Written, author: Author, *, is_new: bool) -> None:
        """Do nothing, since saving a suite writes its own audit entry."""

    def read_for_export(self) -> ListWriter:
        rows = sorted(self.rows(), key=lambda row: (str(row.team or ""), row.name))
        entries = [
            {name: value for name, value in _members_of(row).items() if value} for row in rows
        ]
        return lambda placeholder: entries


def _numbered_keys(teams_and_names: Iterable[tuple[object, str]]) -> list[Hashable]:
    seen = Counter[tuple[str, str]]()
    keys: list[Hashable] = []
    for team, name in teams_and_names:
        key = str(team or ""), name
        seen[key] += 1
        keys.append((*key, seen[key]))
    return keys


def _members_of(row: Suite) -> JsonObject:
    return {
        "name": row.name,
        "team": row.team and row.team.name,
        "bundleId": row.bundle and row.bundle.bundle_id,
        "routeKey": row.route and row.route.route_key,
        "allowDestructive": row.allows_destructive,
        "intervalMinutes": row.interval_minutes,
        "source": row.source,
    }


def _find(model: Any, member: str, **lookup: str | None) -> Any:
    (name,) = lookup.values()
    row = model.objects.filter(**lookup).first() if name else None
    if name and row is None:
        raise ValidationError({member: f"There is no {model._meta.verbose_name} {name!r}."})
    return row
