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
from registry.catalog.parts import Exposed
from registry.lib.jsontext import storable
from registry.models import LearnedQuery, PortalSettings, UnusedSearch
from registry.models.retention import delete_in_steps
from registry.search.requests import SearchResult

# A call counts for a search that its caller made at most this long before.
FOLLOW_SECONDS = 300
MAX_TOOLS_PER_SEARCH = 10
# How many searches are remembered for each caller and URL.
MAX_RECENT_SEARCHES = 20
# At each limit the oldest learned query is deleted. So one caller cannot fill a tool's history,
# nor one tool a route's.
MAX_PER_CALLER_AND_TOOL = 10
MAX_PER_TOOL = 30
MAX_PER_ROUTE = 5000


@dataclass
class Search:
    """A search that a caller has made, and the tools that it has led to so far."""

    catalog: Catalog
    # The client session, where there is one.
    owner: str | None
    result: SearchResult
    id: uuid.UUID = field(default_factory=uuid.uuid4)
    made_at: float = field(default_factory=time.monotonic)
    used_tools: set[int] = field(default_factory=set)

    @property
    def route_id(self) -> int | None:
        return self.catalog.route.row_id if self.catalog.route else None

    def has_found(self, tool: Exposed) -> bool:
        return any(match.tool.item.row_id == tool.item.row_id for match in self.result.matches)

    def columns(self) -> dict[str, object]:
        """Return the columns that LearnedQuery and UnusedSearch both have."""
        catalog = self.catalog
        return {
            "route_id": self.route_id,
            "caller_id": catalog.caller.id,
            "caller_name": catalog.caller.name,
            "query": storable(catalog.redactor.text(self.result.query)),
        }


class RecentSearches:
    """The last minutes' searches, in memory, so that a call needs no database to find its own."""

    def __init__(self) -> None:
        # By caller and route, the most recently active last.
        self._searches: dict[tuple[str, str], deque[Search]] = {}

    def add(self, search: Search) -> None:
        key = _key(search.catalog)
        searches = self._searches.pop(key, deque(maxlen=MAX_RECENT_SEARCHES))
        searches.append(search)
        self._searches[key] = searches
        self._forget_idle_callers(before=search.made_at - FOLLOW_SECONDS)

    def _forget_idle_callers(self, *, before: float) -> None:
        while self._searches:
            key, searches = next(iter(self._searches.items()))
            if searches[-1].made_at >= before:
                return
            del self._searches[key]

    def _candidates(self, catalog: Catalog, owner: str | None) -> list[Search]:
        """List the searches that may have led to a call, the newest first."""
        searches = self._searches.get(_key(catalog))
        if not searches:
            return []
        since = time.monotonic() - FOLLOW_SECONDS
        recent = [search for search in reversed(searches) if search.made_at > since]
        of_session = [search for search in recent if search.owner == owner]
        if catalog.caller.is_anonymous:
            # Anonymous callers are many people, so only a session ties their requests together.
            return of_session if owner else []
        return of_session or recent

    def credit(self, catalog: Catalog, owner: str | None, tool: Exposed) -> Search | None:
        """Find the search that led to this call, and credit it with the tool.

        Returns None if there is none, or if it has been credited with this tool or too many.
        """
        candidates = self._candidates(catalog, owner)
        if not candidates:
            return None
        newest = candidates[0]
        # Agents often run several searches first, and then call what each has found.
        unused = [search for search in candidates if not search.used_tools]
        search = next((search for search in [newest, *unused] if search.has_found(tool)), newest)
        if tool.item.row_id in search.used_tools or len(search.used_tools) >= MAX_TOOLS_PER_SEARCH:
            return None
        search.used_tools.add(tool.item.row_id)
        return search


def _key(catalog: Catalog) -> tuple[str, str]:
    return catalog.caller.id, catalog.target.path


def store_search(search: Search) -> None:
    """Store a search as unused. A call that follows it deletes the row."""
    best = ", ".join(match.tool.name for match in search.result.matches[:3])
    UnusedSearch.objects.create(id=search.id, best_matches=best, **search.columns())


@transaction.atomic
def store_use(search: Search, tool: Exposed, model_id: str, *, learns: bool) -> None:
    """Store that a search has led to a call, and learn its query if the route learns."""
    UnusedSearch.objects.filter(pk=search.id).delete()
    if not learns:
        return
    columns = search.columns()
    vector = search.result.vector
    of_route = LearnedQuery.objects.filter(route=search.route_id)
    of_tool = of_route.filter(tool=tool.item.row_id)
    of_caller = of_tool.filter(caller_id=search.catalog.caller.id)
    of_caller.filter(query=str(columns["query"])).delete()
    model = "" if vector is None else model_id
    LearnedQuery.objects.create(tool_id=tool.item.row_id, model=model, vector=vector, **columns)
    _keep_newest(of_caller, MAX_PER_CALLER_AND_TOOL)
    _keep_newest(of_tool, MAX_PER_TOOL)
    _keep_newest(of_route, MAX_PER_ROUTE)


def _keep_newest(queries: QuerySet[LearnedQuery], count: int) -> None:
    if surplus := list(queries.values_list("pk", flat=True)[count:]):
        LearnedQuery.objects.filter(pk__in=surplus).delete()


def prune() -> None:
    kept_for = timedelta(days=PortalSettings.current().call_retention_days)
    delete_in_steps(UnusedSearch.objects.filter(created_at__lt=timezone.now() - kept_for))
