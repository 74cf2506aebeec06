"""Reading the directory from the database."""

import hashlib
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Prefetch

from registry.catalog.registry_document import document_content
from registry.directory.caller_loading import CallerLoader
from registry.directory.published import (
    Directory,
    Document,
    PublishedBundle,
    PublishedRoute,
    Selection,
)
from registry.lib import addresses, jsontext
from registry.models import (
    Bundle,
    PortalSettings,
    PortalState,
    Route,
    RouteBundle,
    Snapshot,
    Tool,
)
from registry.secrets.redaction import Redactor
from registry.sources.base import Contents, Item
from registry.sources.manifest import own_timeout


class Loader:
    """Reuses the bundles and documents that have not changed since its last load."""

    def __init__(self) -> None:
        self._bundles: dict[tuple[Any, ...], PublishedBundle] = {}
        self._documents: dict[tuple[int, int, str], tuple[PublishedRoute, Document]] = {}
        self._callers = CallerLoader()
        self._layout: object = None

    def load(self) -> Directory:
        with transaction.atomic():
            # Every writer takes this lock first, so the rows below are of one moment.
            state = PortalState.lock()
            portal = PortalSettings.current()
            bundles = self._load_bundles(portal.call_timeout_seconds)
            routes, documents = self._load_routes(bundles, state.public_url or settings.PUBLIC_URL)
            callers = self._callers.load()
        secrets = {secret for bundle in bundles.values() for secret in bundle.spec.redactor.secrets}
        layout = (bundles, routes, documents, portal.learning)
        if layout != self._layout:
            self._layout = layout
        return Directory(
            state.generation,
            bundles,
            routes,
            documents,
            redactor=Redactor(secrets),
            learns=portal.learning,
            layout=self._layout,
            **vars(callers),
        )

    def _load_bundles(self, timeout: float) -> dict[str, PublishedBundle]:
        known = self._bundles
        loaded = {}
        for row in Bundle.objects.filter(enabled=True).order_by("id"):
            detected = (row.detected_transport, *row.detected_eras)
            key = (row.pk, row.version, row.published_at, timeout, detected)
            loaded[key] = known.get(key) or as_served(row, row.published, timeout)
        self._bundles = loaded
        return {bundle.id: bundle for bundle in loaded.values()}

    def _load_routes(
        self, bundles: dict[str, PublishedBundle], public_url: str
    ) -> tuple[dict[str, PublishedRoute], dict[str, Document]]:
        selections = RouteBundle.objects.select_related("bundle").only(
            "route", "allow", "deny", "overrides", "bundle__bundle_id"
        )
        known = self._documents
        loaded = {}
        for row in Route.objects.prefetch_related(Prefetch("selections", selections)):
            route = _route(row, bundles)
            previous, document = known.get((row.pk, row.revision, public_url), (None, None))
            if document is None or previous != route:
                document = _revise_document(row, route, public_url)
            loaded[row.pk, row.revision, public_url] = route, document
        self._documents = loaded
        return (
            {route.key: route for route, _ in loaded.values()},
            {route.key: document for route, document in loaded.values()},
        )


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
        for tool in row.tools.only("bundle", "name", "exposed_name", "example_queries", "tags")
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
        spec, contents, tuple(tools), tuple(prompts), row.record_bodies, row.display_name
    )


def _route(row: Route, bundles: dict[str, PublishedBundle]) -> PublishedRoute:
    selections = {
        bundle.id: Selection(
            bundle,
            allow=None if selection.allow is None else tuple(selection.allow),
            deny=tuple(selection.deny),
            overrides=selection.overrides,
        )
        for selection in row.selections.all()
        if (bundle := bundles.get(selection.bundle.bundle_id))
    }
    return PublishedRoute(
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
    )


def _revise_document(row: Route, route: PublishedRoute, public_url: str) -> Document:
    """Build the route's document, and raise its revision if the content has changed."""
    content = document_content(route, public_url)
    digest = hashlib.sha256(jsontext.encode(content)).hexdigest()
    if digest != row.document_digest:
        # A new route keeps its first revision.
        if row.document_digest:
            row.revision += 1
        Route.objects.filter(pk=row.pk).update(revision=row.revision, document_digest=digest)
    body = {"routeKey": route.key, "revision": row.revision, **content}
    return Document(row.revision, jsontext.encode(body))
