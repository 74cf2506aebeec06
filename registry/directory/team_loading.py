"""Reading what each team may do, as a caller with the team's scopes."""

from collections import defaultdict

from registry.access.callers import Caller
from registry.directory.changes import Changes, RowIds, among
from registry.models import Bundle, DirectoryChange, Route, Team

Kind = DirectoryChange.Kind


class TeamLoader:
    def __init__(self) -> None:
        self.teams: dict[int, Caller] = {}
        # By team, the kinds and IDs of the routes and bundles that its scopes name.
        self._granted: dict[int, set[tuple[str, int]]] = {}

    def load(self, changes: Changes) -> set[int]:
        """Read the teams that the changes touch. Returns the IDs of those that now differ."""
        if not changes.has(Kind.TEAM, Kind.BUNDLE, Kind.ROUTE):
            return set()
        team_ids = self._touched_by(changes)
        if team_ids == set():
            return set()
        wanted = self.teams.keys() if team_ids is None else team_ids
        loaded = self._read(team_ids)
        differing = {pk for pk in wanted | loaded.keys() if self.teams.get(pk) != loaded.get(pk)}
        if differing:
            kept = {pk: team for pk, team in self.teams.items() if pk not in differing}
            self.teams = kept | {pk: loaded[pk] for pk in differing & loaded.keys()}
        return differing

    def _touched_by(self, changes: Changes) -> RowIds:
        team_ids = changes.of(Kind.TEAM)
        if team_ids is None:
            return None
        rows = {(kind, pk) for kind in (Kind.BUNDLE, Kind.ROUTE) for pk in changes.of(kind) or ()}
        grantees = {pk for pk, granted in self._granted.items() if not granted.isdisjoint(rows)}
        bundles = among(Bundle.objects.exclude(team=None), changes.of(Kind.BUNDLE))
        routes = among(Route.objects.exclude(team=None), changes.of(Kind.ROUTE))
        owners = {pk for owned in (bundles, routes) for pk in owned.values_list("team", flat=True)}
        return team_ids | grantees | owners

    def _read(self, team_ids: RowIds) -> dict[int, Caller]:
        teams = among(Team.objects.order_by(), team_ids)
        owned = among(Bundle.objects.exclude(team=None), team_ids, "team")
        own_routes = among(Route.objects.exclude(team=None), team_ids, "team")
        # Each has the kind of row, the kinds of scope that it gives, and (team, row, name) rows.
        grants = [
            (Kind.ROUTE, ["route"], own_routes.values_list("team", "pk", "route_key")),
            (Kind.ROUTE, ["route"], teams.values_list("pk", "routes", "routes__route_key")),
            (Kind.BUNDLE, ["bundle"], teams.values_list("pk", "bundles", "bundles__bundle_id")),
            (Kind.BUNDLE, ["bundle", "sync"], owned.values_list("team", "pk", "bundle_id")),
        ]
        scopes: dict[int, set[str]] = defaultdict(set)
        granted: dict[int, set[tuple[str, int]]] = defaultdict(set)
        for kind, scope_kinds, rows in grants:
            for team_id, row_id, name in rows:
                if name:
                    scopes[team_id].update(f"{scope_kind}:{name}" for scope_kind in scope_kinds)
                    granted[team_id].add((kind, row_id))
        for team_id in list(self._granted) if team_ids is None else team_ids:
            self._granted.pop(team_id, None)
        self._granted |= granted
        return {
            pk: Caller(
                f"team:{pk}",
                name,
                tuple(sorted(scopes[pk])),
                roles=((pk, "tester"),),
                teams=((pk, name),),
            )
            for pk, name in teams.values_list("pk", "name")
        }
