"""The Semantic Router panel."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse

from registry.models import Route
from registry.search.requests import MAX_RESULTS, SearchRequest, SearchResult
from registry.search.searcher import current_searcher
from testbench.pages.panes import render_panel
from testbench.pages.visits import Visit, bench_view, row_number

DEFAULT_LIMIT = 5


@dataclass(frozen=True)
class Ranking:
    found: SearchResult

    @property
    def scale(self) -> float:
        """What a full bar stands for."""
        parts = [part for match in self.found.matches for part in match.breakdown.values()]
        return max([1.0, *parts])


@bench_view("GET")
def router(visit: Visit) -> HttpResponse:
    query = visit.query.get("query", "").strip()
    limit = min(row_number(visit.query.get("limit")) or DEFAULT_LIMIT, MAX_RESULTS)
    context: dict[str, Any] = {"query": query, "limit": limit, "most": MAX_RESULTS}
    if query and visit.catalog and not visit.tab:
        context["rankings"] = [
            Ranking(current_searcher().search(visit.catalog, SearchRequest(query, limit, scoring)))
            for scoring in Route.Scoring.values
        ]
    return render_panel(visit, "router", context, is_found=bool(visit.tab or visit.catalog))
