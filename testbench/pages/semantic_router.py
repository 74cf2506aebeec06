"""The Semantic Router panel, which shows what a search finds and why, in both scorings."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse

from registry.models import Route
from registry.search.requests import MAX_RESULTS, SearchRequest, SearchResult
from registry.search.searcher import current_searcher
from testbench.pages import save_search
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.panes import render_panel
from testbench.pages.visits import Visit

DEFAULT_LIMIT = 5


@dataclass(frozen=True)
class Ranking:
    """The column of one scoring."""

    search: SearchResult

    @property
    def bar_maximum(self) -> float:
        """The part of a score that a full bar stands for."""
        parts = [part for match in self.search.matches for part in match.breakdown.values()]
        return max([1.0, *parts])


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    query = visit.query.get("query", "").strip()
    limit = min(number_or_zero(visit.query.get("limit")) or DEFAULT_LIMIT, MAX_RESULTS)
    context: dict[str, Any] = {"query": query, "limit": limit, "max_limit": MAX_RESULTS}
    if query and visit.catalog and not visit.tab:
        context["rankings"] = [
            Ranking(current_searcher().search(visit.catalog, SearchRequest(query, limit, scoring)))
            for scoring in Route.Scoring.values
        ]
        if "test" in visit.query and visit.teams:
            context["proposal"] = save_search.proposal_context(visit, query)
    return render_panel(visit, "router", context, is_found=bool(visit.tab or visit.catalog))
