"""Reading the directory from the database: all of it at first, and then only what has changed."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.db import Error

from registry.access.identity import Issuer
from registry.directory.caller_loading import CallerLoader
from registry.directory.changes import Changes, among
from registry.directory.policy_loading import PolicyLoader
from registry.directory.published import About, Directory, PublishedBundle, ReplySettings
from registry.directory.route_loading import RouteLoader
from registry.directory.team_loading import TeamLoader
from registry.lib.read_transactions import read_transaction
from registry.models import (
    Bundle,
    DirectoryChange,
    PortalSettings,
    PortalState,
    SigningKey,
    Snapshot,
    Tool,
)
from registry.models.change_log import CHANGES_KEPT, LogPosition
from registry.secrets.redaction import Redactor
from registry.sources.base import Contents, Item
from registry.sources.manifest import own_timeout

Kind = DirectoryChange.Kind


class Loader:
    """Loads one directory after another, without taking a lock.

    Whatever has not changed stays the same object in the next directory.
    """

    def __init__(self) -> None:
        self.directory: Directory | None = None
        # None makes the next load read everything.
        self._position: LogPosition | None = None
        self._current_at = time.time()
        self._portal = PortalSettings()
        self._public_url = ""
        # By row, each with the columns that tell whether it is up to date.
        self._bundles: dict[int, tuple[tuple[Any, ...], PublishedBundle]] = {}
        # By row, what each secret file of a bundle held when the bundle was loaded.
        self._files: dict[int, dict[str, tuple[str, str]]] = {}
        self._teams = TeamLoader()
        self._routes = RouteLoader()
        self._callers = CallerLoader()
        self._policies = PolicyLoader()

    def is_behind(self) -> bool:
        """Whether anything has changed since the last load. That takes one small query."""
        position = self._position
        if position is None or self._may_have_missed_changes():
            # Ask all the same, since returning is taken as a sign that the database is up.
            DirectoryChange.objects.position()
            return True
        try:
            if DirectoryChange.objects.after(position) or self._with_changed_files():
                return True
        except Error:
            # The database may come back as a standby that lacks the last transactions.
            self._position = None
            raise
        self._current_at = time.time()
        return False

    def load(self) -> Directory:
        try:
            directory, position = self._load_until_settled()
        except BaseException:
            # A load that stops halfway leaves no telling what it has read.
            self._position = None
            raise
        # The directory is set first: once the position is, other threads take it as up to date.
        self.directory = directory
        self._position = position
        self._current_at = time.time()
        return directory

    def _may_have_missed_changes(self) -> bool:
        return time.time() - self._current_at > CHANGES_KEPT.total_seconds() / 2

    def _with_changed_files(self) -> set[int]:
        """The rows of the bundles that have a secret file which has changed."""
        return {pk for pk, files in self._files.items() if files != _states_of(files)}

    def _load_until_settled(self) -> tuple[Directory, LogPosition]:
        """Load, and repeat that if another process has revised a route's document meanwhile."""
        directory = replace(self.directory or Directory(), changed_callers=frozenset())
        position = None if self._may_have_missed_changes() else self._position
        lost_routes: set[int] = set()
        while True:
            with read_transaction():
                changes = Changes.after(position)
                changes.add(Kind.ROUTE, lost_routes)
                changes.add(Kind.BUNDLE, self._with_changed_files())
                position = DirectoryChange.objects.position()
                changed_teams = self._teams.load(changes)
                directory = self._with_layout(directory, changes, changed_teams)
                directory = self._with_policies(directory, changes)
                directory = self._with_callers(directory, changes, changed_teams)
            lost_routes = self._routes.store_revisions()
            if not lost_routes:
                return directory, position

    def _with_layout(
        self, directory: Directory, changes: Changes, changed_teams: set[int]
    ) -> Directory:
        """Bring the bundles, the routes and the portal's settings up to date."""
        has_changed = changes.has(Kind.BUNDLE, Kind.ROUTE, Kind.CACHES)
        if not (has_changed or self._routes.has_any_of(changed_teams)):
            return directory
        if changes.is_everything:
            self._portal = PortalSettings.current()
            self._public_url = PortalState.last_public_url()
            keys = [key.for_issuer() for key in SigningKey.unexpired()]
            directory = replace(directory, issuer=Issuer(self._public_url, keys))
        changed_bundles = self._load_bundles(changes)
        by_row = {pk: bundle for pk, (_, bundle) in sorted(self._bundles.items())}
        self._routes.load(changes, by_row, changed_bundles, self._teams.teams, self._public_url)
        bundles = {bundle.id: bundle for bundle in by_row.values()}
        secrets = {secret for bundle in bundles.values() for secret in bundle.spec.redactor.secrets}
        redactor = directory.redactor
        return replace(
            directory,
            generation=directory.generation + 1,
            bundles=directory.bundles if bundles == directory.bundles else bundles,
            routes=self._routes.routes,
            documents=self._routes.documents,
            redactor=redactor if secrets == redactor.secrets else Redactor(secrets),
            learns=self._portal.learning,
            replies=ReplySettings(self._portal.search_detail, self._portal.max_result_characters),
            public_url=self._public_url,
        )

    def _with_policies(self, directory: Directory, changes: Changes) -> Directory:
        policies = self._policies.load(changes)
        if policies is directory.policies:
            return directory
        return replace(directory, generation=directory.generation + 1, policies=policies)

    def _with_callers(
        self, directory: Directory, changes: Changes, changed_teams: set[int]
    ) -> Directory:
        loader = self._callers
        changed = loader.load(changes, self._teams.teams, changed_teams)
        earlier = directory.changed_callers
        return replace(
            directory,
            teams=self._teams.teams,
            callers=loader.callers,
            keys=loader.keys,
            tokens=loader.tokens,
            changed_callers=None if changed is None or earlier is None else changed | earlier,
        )

    def _load_bundles(self, changes: Changes) -> set[int]:
        """Returns the IDs of the rows that were added, replaced or removed."""
        row_ids = changes.of(Kind.BUNDLE)
        timeout = self._portal.call_timeout_seconds
        changed = set(self._bundles if row_ids is None else row_ids & self._bundles.keys())
        loaded = {}
        files = {pk: states for pk, states in self._files.items() if pk not in changed}
        for row in among(Bundle.objects.filter(enabled=True).order_by(), row_ids):
            detected = (row.detected_transport, *row.detected_eras)
            if row.secret_files:
                files[row.pk] = _states_of(row.secret_paths)
            state = (
                row.version,
                row.published_at,
                row.team_id,
                timeout,
                detected,
                files.get(row.pk),
            )
            if row.pk in self._bundles and self._bundles[row.pk][0] == state:
                changed.discard(row.pk)
            else:
                loaded[row.pk] = state, as_served(row, row.published, timeout)
        kept = {pk: entry for pk, entry in self._bundles.items() if pk not in changed}
        self._bundles = kept | loaded
        self._files = files
        return changed | loaded.keys()


def _states_of(paths: Iterable[str]) -> dict[str, tuple[str, str]]:
    return {path: settings.SECRET_FOLDERS.state_of(path) for path in paths}


def as_served(
    row: Bundle, snapshot: Snapshot | None, portal_timeout: float | None = None
) -> PublishedBundle:
    """The bundle as agents would see it with that snapshot.

    A held snapshot's new tools have no exposed names yet, and go by their own.
    """
    spec = row.spec(portal_timeout)
    contents = snapshot.contents if snapshot else Contents()
    rows = {
        tool.name: tool
        for tool in row.tools.only("bundle", "name", "exposed_name", *Tool.hint_fields)
    }
    prompt_names = dict(row.prompts.values_list("name", "exposed_name"))
    is_http = spec.kind != Bundle.Kind.MCP
    tools = []
    for tool in contents.tools:
        name = tool["name"]
        stored = rows.get(name) or Tool()
        item = Item(
            name,
            stored.exposed_name or name,
            tool,
            endpoint=spec.endpoint_for(name, contents.endpoints.get(name)) if is_http else None,
            timeout=own_timeout(tool) if is_http else None,
            body=contents.bodies.get(f"tool {name}", {}),
            row_id=stored.pk or 0,
            hints=stored.hints,
        )
        tools.append(item)
    prompts = []
    for prompt in contents.prompts:
        name = prompt["name"]
        body = contents.bodies.get(f"prompt {name}", {})
        prompts.append(Item(name, prompt_names.get(name) or name, prompt, body=body))
    return PublishedBundle(
        spec,
        contents,
        tuple(tools),
        tuple(prompts),
        row.record_bodies,
        row.display_name,
        row.team_id,
        sends_identity=row.identity == Bundle.Identity.JWT,
        about=About(row.description, row.discoverable, tuple(row.tags), row.contact),
    )
