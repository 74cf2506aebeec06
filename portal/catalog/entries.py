"""A bundle's page and a route's page in the catalog.

A user who was not granted it sees only its description and owner, and its tools' names and
descriptions.
"""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import OuterRef, Subquery
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from portal.catalog.access_requests import asking_context, take_request
from portal.catalog.front_page import line_of
from portal.pages.base import for_users, page
from portal.pages.connect import PERSONAL_AUTHS
from portal.pages.paging import page_of
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Target, build_catalog
from registry.catalog.exposure import exposure_of
from registry.catalog.parts import Exposed
from registry.catalog.showcase import Showcase
from registry.lib.invisible import escape_invisible
from registry.lib.jsontext import JsonObject, to_indented_text
from registry.models import Bundle, Route
from registry.protocol import as_object
from registry.protocol.hints import is_read_only
from testbench.models import Suite, SuiteRun

TOOLS_PER_PAGE = 50
MAX_SCHEMA_CHARACTERS = 20_000
CHANGES_SHOWN = 5
MAX_NAMES_IN_CHANGE = 10
MAX_ROUTES_SHOWN = 20


class ToolLine(NamedTuple):
    name: str
    description: str
    # These two are empty for a tool that the user does not have.
    schemas: dict[str, str]
    is_read_only: bool = False


class PublishedChange(NamedTuple):
    time: datetime
    # By "added", "changed" or "removed": the first names, and how many more there are.
    tools: dict[str, tuple[list[str], int]]
    is_breaking: bool


@for_users
def bundle_page(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    showcase = Showcase(access)
    bundle = access.directory.bundles.get(name)
    if bundle is None or not showcase.shows(bundle):
        raise Http404
    row = get_object_or_404(Bundle, bundle_id=name)
    if request.method == "POST" and (response := take_request(request, access, row)):
        return response
    shown = showcase.tools_of_bundle(bundle)
    tools = [Exposed(bundle, tool, tool.name) for tool in bundle.tools if tool.name in shown]
    catalog = build_catalog(access.directory, access.caller, Target("bundle", name))
    routes = showcase.routes_with(name)[:MAX_ROUTES_SHOWN]
    context = {
        "line": line_of(showcase, bundle),
        "routes": [
            line_of(showcase, each) for each in routes if showcase.tools_of_route(each, name)
        ],
        **_tools_context(request, tools, catalog),
        **asking_context(request, access, row),
    }
    if catalog:
        granted = showcase.granted_tools(bundle)
        has_all = granted == bundle.whole.tool_names and access.may_use_all_of(bundle_id=name)
        newer_snapshots = row.snapshots.filter(pk__gt=row.published_id or 0)
        context |= {
            "row": row,
            "may_call": access.may_use(name),
            "needs_own_account": row.auth in PERSONAL_AUTHS,
            "may_open_bench": access.has_role_in_any_team(),
            "changes": _recent_changes(row, None if has_all else granted),
            "is_rolled_back": newer_snapshots.exclude(published_at=None).exists(),
            **_suites_context(access, row),
        }
    return page(request, "catalog/bundle", context)


@for_users
def route_page(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    showcase = Showcase(access)
    route = access.directory.routes.get(name)
    if route is None or not showcase.shows(route):
        raise Http404
    row = get_object_or_404(Route, route_key=name)
    if request.method == "POST" and (response := take_request(request, access, row)):
        return response
    parts = exposure_of(route).tools
    tools = [
        entry
        for bundle_id, part in parts.items()
        for entry in part.only(showcase.tools_of_route(route, bundle_id)).entries
    ]
    is_granted = showcase.has(route)
    target = Target("route", name)
    catalog = build_catalog(access.directory, access.caller, target) if is_granted else None
    bundles = (each.bundle for each in route.selections.values())
    context = {
        "line": line_of(showcase, route),
        "bundles": [
            line_of(showcase, each) for each in bundles if is_granted and showcase.shows(each)
        ],
        "may_call": route.is_anonymous or access.may_use_all_of(route_key=name),
        "may_edit": row.team_id and access.has_role(row.team_id, "maintainer"),
        **_tools_context(request, tools, catalog),
        **asking_context(request, access, row),
    }
    return page(request, "catalog/route", context)


def _tools_context(
    request: HttpRequest, tools: list[Exposed], catalog: Catalog | None
) -> dict[str, Any]:
    """`catalog` has the tools that the user has, as their agent would find them."""
    # A link from a search leads to its tool, on whichever page that would be.
    wanted = request.GET.get("tool")
    tools = sorted(tools, key=lambda tool: tool.item.exposed_name != wanted)
    tool_page = page_of(request, tools, TOOLS_PER_PAGE)
    lines = []
    for tool in tool_page.rows:
        granted = catalog.tools.original(tool.bundle.id, tool.item.name) if catalog else None
        description = escape_invisible(tool.definition.get("description", ""))
        if granted:
            definition = granted.definition
            is_marked = is_read_only(as_object(definition.get("annotations")))
            lines.append(ToolLine(tool.name, description, _schemas_of(definition), is_marked))
        else:
            lines.append(ToolLine(tool.name, description, {}))
    return {"tools": lines, "tool_page": tool_page, "tool_count": len(tools)}


def _schemas_of(definition: JsonObject) -> dict[str, str]:
    labels = {"inputSchema": "Input schema", "outputSchema": "Output schema"}
    texts = {
        label: to_indented_text(definition[key])
        for key, label in labels.items()
        if key in definition
    }
    return {
        label: escape_invisible(text[:MAX_SCHEMA_CHARACTERS])
        + ("…" if len(text) > MAX_SCHEMA_CHARACTERS else "")
        for label, text in texts.items()
    }


def _recent_changes(row: Bundle, only_of: Collection[str] | None) -> list[PublishedChange]:
    """The latest published changes. Someone who has only some tools is told only of those."""
    snapshots = row.snapshots.exclude(published_at=None).order_by("-published_at")
    found = []
    for time, changes in snapshots.values_list("published_at", "changes")[:CHANGES_SHOWN]:
        told = [change for change in changes if only_of is None or change["name"] in only_of]
        names: dict[str, dict[str, None]] = {}
        for change in told:
            kind = "changed" if change["path"] else change["kind"]
            names.setdefault(kind, {})[change["name"]] = None
        tools = {
            kind: (list(each)[:MAX_NAMES_IN_CHANGE], max(len(each) - MAX_NAMES_IN_CHANGE, 0))
            for kind, each in names.items()
        }
        if told and time:
            found.append(PublishedChange(time, tools, any(change["breaking"] for change in told)))
    return found


def _suites_context(access: Access, row: Bundle) -> dict[str, Any]:
    """Count the last results of the bundle's gating suites. Only their teams see their names."""
    runs = SuiteRun.objects.filter(suite=OuterRef("pk"), snapshot=None).exclude(finished_at=None)
    suites: Any = (
        Suite.objects.gating(row).defer("source").annotate(last=Subquery(runs.values("status")[:1]))
    )
    return {
        "suite_states": sorted(Counter(suite.last or "not run" for suite in suites).items()),
        "suites": [suite for suite in suites if access.has_role(suite.team_id)],
    }
