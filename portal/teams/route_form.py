"""The form in which maintainers build a route, by ticking tools from what their team has."""

import glob
from dataclasses import dataclass, replace
from typing import Any

from django.http import QueryDict

from registry.access.decisions import Access
from registry.directory.published import Directory, PublishedBundle, Selection
from registry.forms.fields import DescriptionField
from registry.forms.reply_settings import ReplySettingsForm
from registry.forms.stale import RefusesStale
from registry.models import Bundle, Route, RouteBundle
from registry.models.team_route_rules import maintainer_faults
from registry.policies.listing import after_policies
from registry.sources.base import Item

EXTENTS = {
    "ticked": "The tools that are ticked",
    "read-only": "Its read-only tools, new ones too",
    "all": "All of its tools, new ones too",
}
_SECTIONS = {
    "": ["route_key", "description", "discoverable"],
    "The agent's context": ["mode", "search_detail", "max_result_characters"],
}


@dataclass
class BundleChoice:
    """What the team has of one bundle, and what of that is chosen."""

    bundle: PublishedBundle
    offered: frozenset[str]
    stored: RouteBundle | None
    extent: str = "ticked"
    ticked: frozenset[str] = frozenset()

    @property
    def tools(self) -> list[Item]:
        return [tool for tool in self.bundle.tools if tool.name in self.offered]

    @property
    def is_chosen(self) -> bool:
        return self.extent != "ticked" or bool(self.ticked)

    @property
    def has_patterns(self) -> bool:
        """Whether the stored selection says more than ticks can: a deny list, or real globs."""
        stored = self.stored
        names = {glob.escape(tool.name) for tool in self.bundle.tools}
        return stored is not None and bool(stored.deny or not names.issuperset(stored.allow or ()))

    def as_stored(self) -> "BundleChoice":
        stored = self.stored
        if stored is None:
            return replace(self, extent="ticked", ticked=frozenset())
        ticked = _published(self.bundle, stored).tool_names & self.offered
        if stored.allow is None and not stored.deny:
            return replace(self, extent="read-only" if stored.read_only else "all", ticked=ticked)
        return replace(self, extent="ticked", ticked=ticked)

    def as_typed(self, typed: QueryDict) -> "BundleChoice":
        extent = typed.get(f"extent-{self.bundle.id}")
        if extent not in EXTENTS:
            # The team did not have the bundle when the page was made.
            return self.as_stored()
        ticked = self.offered.intersection(typed.getlist(f"tools-{self.bundle.id}"))
        return replace(self, extent=extent, ticked=ticked)

    def selection(self) -> RouteBundle | None:
        """Make the row to store. An unchanged choice keeps its stored row, and so its globs."""
        before = self.as_stored()
        if self.extent == before.extent and (
            self.extent != "ticked" or self.ticked == before.ticked
        ):
            return self.stored
        if not self.is_chosen:
            return None
        stored = self.stored or RouteBundle()
        row = RouteBundle(overrides=stored.overrides, read_only=self.extent == "read-only")
        if self.extent == "ticked":
            row.allow = sorted(map(glob.escape, self.ticked))
            row.read_only = stored.read_only and self.ticked <= before.ticked
        return row

    def published(self) -> Selection | None:
        row = self.selection()
        return replace(_published(self.bundle, row), team_has=self.offered) if row else None


def _published(bundle: PublishedBundle, row: RouteBundle) -> Selection:
    allow = None if row.allow is None else tuple(row.allow)
    return Selection(bundle, allow, tuple(row.deny), row.overrides, row.read_only)


def choices_for(route: Route, directory: Directory, typed: QueryDict | None) -> list[BundleChoice]:
    """Make a choice for each bundle of which the route's team has anything."""
    of_team = Access(directory.teams[route.team_id or 0], directory)
    stored = {each.bundle.bundle_id: each for each in _stored_selections(route)}
    choices = []
    for bundle_id, bundle in sorted(directory.bundles.items()):
        if of_team.may_see_bundle(bundle_id):
            offered, _ = after_policies(of_team, bundle, of_team.visible_tools(bundle))
            choice = BundleChoice(bundle, offered, stored.get(bundle_id))
            choices.append(choice.as_typed(typed) if typed else choice.as_stored())
    return choices


def _stored_selections(route: Route) -> list[RouteBundle]:
    return list(route.selections.select_related("bundle")) if route.pk else []


class TeamRouteForm(RefusesStale, ReplySettingsForm):
    description = DescriptionField()

    class Meta:
        model = Route
        fields = [name for names in _SECTIONS.values() for name in names]

    def __init__(self, access: Access, data: Any, instance: Route) -> None:
        super().__init__(data, instance=instance, label_suffix="")
        self._access = access
        self.fields["route_key"].disabled = instance.pk is not None
        self.choices = choices_for(instance, access.directory, data)
        offered = {choice.bundle.id for choice in self.choices}
        # The selections from bundles that the team has lost, or that are disabled.
        self.idle = [
            each for each in _stored_selections(instance) if each.bundle.bundle_id not in offered
        ]
        self.selections: list[RouteBundle] = []

    @property
    def sections(self) -> list[tuple[str, list[Any]]]:
        return [(title, [self[name] for name in names]) for title, names in _SECTIONS.items()]

    def full_clean(self) -> None:
        super().full_clean()
        if not self.is_bound or self.errors:
            return
        self.selections = self._chosen_selections()
        if not self.selections:
            self.add_error(None, "Choose at least one tool.")
        if not self._access.caller.is_admin:
            for name, fault in maintainer_faults(
                self.instance, self.selections, self._access.directory
            ):
                self.add_error(name if name in self.fields else None, fault)

    def _chosen_selections(self) -> list[RouteBundle]:
        """List the selections. Stored ones keep their order, which is that of the route's tools."""
        dropped = self.data.getlist("drop")  # type: ignore[attr-defined]
        chosen = {each.bundle.bundle_id: each for each in self.idle}
        chosen = {name: each for name, each in chosen.items() if name not in dropped}
        chosen |= {choice.bundle.id: row for choice in self.choices if (row := choice.selection())}
        bundles = Bundle.objects.only("bundle_id", "team").in_bulk(chosen, field_name="bundle_id")
        stored_order = [each.bundle.bundle_id for each in _stored_selections(self.instance)]
        names = [name for name in dict.fromkeys([*stored_order, *chosen]) if name in bundles]
        for name in names:
            chosen[name].bundle = bundles[name]
        return [chosen[name] for name in names]
