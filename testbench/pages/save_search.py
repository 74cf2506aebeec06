"""Saving a search as a case: a query, and the tool that it must go on finding."""

from typing import Any

from django.db import transaction
from django.http import HttpResponse

from registry.catalog.catalogs import Catalog, Target
from registry.catalog.exposure import Exposed
from registry.lib.jsontext import JsonObject
from registry.models import PortalState
from registry.search.searcher import unlearned_search
from testbench.evals.search_cases import place_of, rank
from testbench.pages import saving_cases
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused
from testbench.suites.cases import MAX_WITHIN
from testbench.variables import escaped


def proposal_context(visit: Visit, query: str) -> dict[str, Any]:
    tool = _named_tool(visit)
    return {
        "tool": tool,
        "name": f"finds_{saving_cases.name_for(query)}"[:60],
        "max_within": MAX_WITHIN,
        **saving_cases.suite_choices(visit, _targets_with(visit, tool)),
    }


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    tool = _named_tool(visit)
    name = saving_cases.posted_name(visit)
    if "show" in visit.form:
        case = _posted_case(visit, tool, Target("bundle", tool.bundle.id))
        return saving_cases.show_case(visit, name, case)
    targets = _targets_with(visit, tool)
    # Making the case may run a search, which is too slow to do under the lock.
    case = _posted_case(visit, tool, saving_cases.chosen_suite(visit, targets).target)
    with transaction.atomic():
        PortalState.lock()
        suite = saving_cases.chosen_suite(visit, targets)
        return saving_cases.show_suite(visit, *saving_cases.add_case(visit, suite, name, case))


def _named_tool(visit: Visit) -> Exposed:
    """Find the tool `test` in the URL: an exposed name, or an original one of the bundle `of`."""
    tools = visit.require_catalog().tools.for_models
    name = visit.query.get("test", "")
    bundle_id = visit.query.get("of")
    tool = tools.original(bundle_id, name) if bundle_id else tools.exposed.get(name)
    if tool is None:
        raise NotFound(f"There is no tool {name[:200]} here.")
    return tool


def _targets_with(visit: Visit, tool: Exposed) -> list[str]:
    return saving_cases.targets_with_tools(visit, [(tool.bundle.id, tool.item.name)])


def _posted_case(visit: Visit, tool: Exposed, target: Target) -> JsonObject:
    query = visit.query.get("query", "").strip()
    name = saving_cases.name_at(visit, target, tool.bundle.id, tool.item.name)
    typed = visit.form.get("within", "").strip()
    within = (
        number_or_zero(typed) if typed else _place(visit, visit.catalog_at(target), query, name)
    )
    return {"search": escaped(query), "expected_tools": [escaped(name)], "within": within}


def _place(visit: Visit, catalog: Catalog | None, query: str, name: str) -> int:
    """Where a run of the case would find the tool today."""
    if catalog and query:
        found = visit.bench.run_on_loop(rank(unlearned_search(catalog), catalog, query))
        if place := place_of(name, found, catalog):
            return place
    raise Refused(
        f"Without what search has learned, this query does not find {name}. "
        "To save a case that fails until the tool's description is better, type a number."
    )
