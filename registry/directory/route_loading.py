"""Reading routes from the database, and keeping their documents' revisions up to date."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone

from registry.access.callers import Caller
from registry.catalog.registry_document import document_parts
from registry.directory.changes import Changes, RowIds, among
from registry.directory.published import (
    About,
    Document,
    PublishedBundle,
    PublishedRoute,
    ReplySettings,
    Selection,
)
from registry.directory.team_routes import narrowed, same_or_new
from registry.lib import addresses
from registry.models import DirectoryChange, Route, RouteBundle

Kind = DirectoryChange.Kind


@dataclass
class _StoredRoute:
    row: Route
    # By the bundle's row. Disabled bundles are among them.
    selections: dict[int, RouteBundle]


class RouteLoader:
    def __init__(self) -> None:
        self.routes: dict[str, PublishedRoute] = {}
        self.documents: dict[str, Document] = {}
        self._stored: dict[int, _StoredRoute] = {}
        # Before each team's routes are narrowed to what the team has.
        self._as_stored: dict[str, PublishedRoute] = {}
        # The routes whose documents differ from those that their rows know.
        self._revised: list[tuple[Route, Document]] = []

    def has_any_of(self, team_ids: set[int]) -> bool:
        """Whether one of these teams owns a route."""
        return bool(team_ids) and any(route.team_id in team_ids for route in self.routes.values())

    def load(
        self,
        changes: Changes,
        bundles: Mapping[int, PublishedBundle],
        changed_bundles: set[int],
        teams: Mapping[int, Caller],
        public_url: str,
    ) -> None:
        """Rebuild the routes that have changed, and those that hold a changed bundle."""
        self._revised = []
        read = self._read(changes.of(Kind.ROUTE))
        as_stored = {}
        for pk, stored in self._stored.items():
            key = stored.row.route_key
            if pk in read or not stored.selections.keys().isdisjoint(changed_bundles):
                as_stored[key] = _publish(stored, bundles, self._as_stored.get(key))
            else:
                as_stored[key] = self._as_stored[key]
        self._as_stored = as_stored
        routes = narrowed(as_stored, teams, self.routes)
        documents = {}
        for key, route in routes.items():
            if route.row_id in read or route is not self.routes.get(key):
                documents[key] = self._document(self._stored[route.row_id].row, route, public_url)
            else:
                documents[key] = self.documents[key]
        is_same = all(self.routes.get(key) is route for key, route in routes.items())
        if not is_same or len(routes) != len(self.routes):
            self.routes = dict(sorted(routes.items()))
        self.documents = documents

    def store_revisions(self) -> set[int]:
        """Store the new revisions. Returns the routes that another process has revised first."""
        revised, self._revised = self._revised, []
        lost = set()
        for row, document in revised:
            as_read = Route.objects.filter(
                pk=row.pk, revision=row.revision, document_digest=row.document_digest
            )
            with transaction.atomic():
                if as_read.update(
                    revision=document.revision,
                    document_digest=document.digest,
                    updated_at=timezone.now(),
                ):
                    DirectoryChange.objects.append(Kind.ROUTE, row.pk)
                else:
                    lost.add(row.pk)
            row.revision = document.revision
            row.document_digest = document.digest
        return lost

    def _read(self, row_ids: RowIds) -> set[int]:
        """Read these rows again. Returns the IDs of those that still exist."""
        if row_ids == set():
            return set()
        selections: dict[int, dict[int, RouteBundle]] = defaultdict(dict)
        for selection in among(RouteBundle.objects.all(), row_ids, "route"):
            selections[selection.route_id][selection.bundle_id] = selection
        read = {
            row.pk: _StoredRoute(row, selections[row.pk])
            for row in among(Route.objects.all(), row_ids)
        }
        for pk in list(self._stored) if row_ids is None else row_ids:
            self._stored.pop(pk, None)
        self._stored |= read
        return set(read)

    def _document(self, row: Route, route: PublishedRoute, public_url: str) -> Document:
        """Build the route's document, with a higher revision if its content has changed."""
        parts = document_parts(route, public_url)
        known = self.documents.get(route.key)
        digest = known.digest if known and known.parts == parts else Document.digest_of(parts)
        revision = row.revision
        # A new route keeps its first revision.
        if row.document_digest and digest != row.document_digest:
            revision += 1
        document = Document(route.key, revision, parts, digest)
        if digest != row.document_digest:
            self._revised.append((row, document))
        return known if known == document else document


def _publish(
    stored: _StoredRoute, bundles: Mapping[int, PublishedBundle], known: PublishedRoute | None
) -> PublishedRoute:
    """Make the route, from the known one's selections where they are the same."""
    selections = {}
    for bundle_row, selected in stored.selections.items():
        if bundle := bundles.get(bundle_row):
            allow = None if selected.allow is None else tuple(selected.allow)
            selection = Selection(
                bundle, allow, tuple(selected.deny), selected.overrides, selected.read_only
            )
            earlier = known.selections.get(bundle.id) if known else None
            # An equal selection that exists already is kept, with all that was built from it.
            if earlier and earlier == selection:
                selection = earlier
            elif bundle.whole == selection:
                selection = bundle.whole
            selections[bundle.id] = selection
    row = stored.row
    route = PublishedRoute(
        row.route_key,
        selections,
        mode=row.mode,
        names=row.names,
        endpoint_url=addresses.masked(row.endpoint_url),
        is_anonymous=row.anonymous,
        has_public_registry=row.public_registry,
        row_id=row.pk,
        scoring=row.scoring,
        learns=row.learning,
        replies=ReplySettings(row.search_detail, row.max_result_characters),
        team_id=row.team_id,
        about=About(row.description, row.discoverable),
    )
    return same_or_new(known, route)
