"""Learning from use: a search that is followed by a successful call counts for that tool."""

import time
import uuid
from collections import deque
from dataclasses import dataclass, field
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.lib.jsontext import storable
from registry.models import LearnedQuery, PortalSettings, UnusedSearch
from registry.search.requests import SearchResult

# A call counts for a search that its caller made at most this long before.
FOLLOW_SECONDS = 300
MAX_TOOLS_PER_SEARCH = 10
MAX_REMEMBERED = 20
# The oldest make room. One caller cannot fill a tool's history, nor one tool a route's.
MAX_PER_CALLER_AND_TOOL = 10
MAX_PER_TOOL = 30
MAX_PER_ROUTE = 5000


@dataclass
class Search:
    catalog: Catalog
    # The client session, where there is one.
    owner: str | None
    found: SearchResult
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    at: float = field(default_factory=time.monotonic)
    used_tools: set[int] = field(default_factory=set)

    def returned(self, tool: Exposed) -> bool:
        return any(match.tool.item.row_id == tool.item.row_id for match in self.found.matches)

    def columns(self) -> dict[str, object]:
        catalog = self.catalog
        return {
            "route_id": catalog.route.row_id if catalog.route else None,
            "caller_id": catalog.caller.id,
            "caller_name": catalog.caller.name,
            "query": storable(catalog.redactor.text(self.found.query)),
        }


class RecentSearches:
    """In memory, so that a call asks no database whether it follows a search."""

    def __init__(self) -> None:
        # By caller and route, the most recently active last.
        self._searches: dict[tuple[str, str], deque[Search]] = {}

    def add(self, search: Search) -> None:
        key = _key(search.catalog)
        self._searches[key] = self._searches.pop(key, deque(maxlen=MAX_REMEMBERED))
        self._searches[key].append(search)
        while (
            self._searches[oldest := next(iter(self._searches))][-1].at < search.at - FOLLOW_SECONDS
        ):
            del self._searches[oldest]

    def credit(self, catalog: Catalog, owner: str | None, tool: Exposed) -> Search | None:
        """The search that led to this call, unless it has been credited with the tool already."""
        if not (searches := self._searches.get(_key(catalog))):
            return None
        since = time.monotonic() - FOLLOW_SECONDS
        recent = [search for search in reversed(searches) if search.at > since]
        own = [search for search in recent if search.owner == owner]
        # Anonymous callers are many people, so only a session ties their requests together.
        if not (
            candidates := (own if owner else []) if catalog.caller.is_anonymous else own or recent
        ):
            return None
        # Agents often run several searches first, and then call what each has found.
        waiting = [candidates[0], *(search for search in candidates if not search.used_tools)]
        search = next((search for search in waiting if search.returned(tool)), candidates[0])
        if tool.item.row_id in search.used_tools or len(search.used_tools) >= MAX_TOOLS_PER_SEARCH:
            return None
        search.used_tools.add(tool.item.row_id)
        return search


def _key(catalog: Catalog) -> tuple[str, str]:
    return catalog.caller.id, catalog.target.path


def store_search(search: Search) -> None:
    best = ", ".join(match.tool.name for match in search.found.matches[:3])
    UnusedSearch.objects.create(id=search.id, best_matches=best, **search.columns())


@transaction.atomic
def store_use(search: Search, tool: Exposed, model_id: str, *, learns: bool) -> None:
    UnusedSearch.objects.filter(pk=search.id).delete()
    if not learns:
        return
    columns, vector = search.columns(), search.found.vector
    of_route = LearnedQuery.objects.filter(
        route=search.catalog.route.row_id if search.catalog.route else None
    )
    of_tool = of_route.filter(tool=tool.item.row_id)
    of_caller = of_tool.filter(caller_id=search.catalog.caller.id)
    of_caller.filter(query=str(columns["query"])).delete()
    model = "" if vector is None else model_id
    LearnedQuery.objects.create(tool_id=tool.item.row_id, model=model, vector=vector, **columns)
    _keep_newest(of_caller, MAX_PER_CALLER_AND_TOOL)
    _keep_newest(of_tool, MAX_PER_TOOL)
    _keep_newest(of_route, MAX_PER_ROUTE)


def _keep_newest(lessons: QuerySet[LearnedQuery], count: int) -> None:
    if surplus := list(lessons.values_list("pk", flat=True)[count:]):
        LearnedQuery.objects.filter(pk__in=surplus).delete()


def prune() -> None:
    kept_for = timedelta(days=PortalSettings.current().call_retention_days)
    UnusedSearch.objects.filter(created_at__lt=timezone.now() - kept_for).delete()
