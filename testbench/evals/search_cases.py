"""Running a search case: is each expected tool among the first results of a query?"""

from collections.abc import Sequence

from gateway.callpath.path import ToolSearch
from registry.catalog.catalogs import Catalog
from registry.search.requests import MAX_RESULTS, SearchRequest, SearchResult
from testbench.evals.subjects import Subject
from testbench.suites.cases import DEFAULT_WITHIN, Case
from testbench.suites.reports import Mismatch, Result, Status
from testbench.suites.scope import Scope


async def rank(tool_search: ToolSearch, catalog: Catalog, query: str) -> SearchResult:
    return await tool_search.find(catalog, SearchRequest(query, MAX_RESULTS), None)


def place_of(name: str, found: SearchResult, catalog: Catalog) -> int | None:
    """Find a tool by its exposed or its original name. The first result has the place 1."""
    named = {tool.name for tool in catalog.tools.matches(name)}
    places = (place for place, match in enumerate(found.matches, 1) if match.tool.name in named)
    return next(places, None)


async def run_search_case(case: Case, scope: Scope, subjects: Sequence[Subject]) -> Result:
    """Run the case on each subject. Only the last is judged, and the others are shown."""
    query = str(scope.resolve(case.body["search"]))
    names = list(map(str, scope.resolve(case.body["expected_tools"])))
    within = case.body.get("within", DEFAULT_WITHIN)
    sentences = []
    for subject in subjects:
        found = await rank(subject.path.tool_search, subject.catalog, query)
        places = {name: place_of(name, found, subject.catalog) for name in names}
        listed = ", ".join(f"{name} is {_worded(place)}" for name, place in places.items())
        start = f"In the {subject.snapshot} snapshot, " if subject.snapshot else ""
        sentences.append(f"{start}{listed}.")

    # From here on, `subject`, `found` and `places` are those of the last subject.
    first = ", ".join(match.tool.name for match in found.matches[:within]) or "nothing"
    wanted = "first" if within == 1 else f"among the first {within}"
    mismatches = [
        Mismatch("The results", f"{name} {wanted}", first)
        for name, place in places.items()
        if place is None or place > within
    ]
    sentences += filter(None, map(subject.missing_tool_note, names))
    sentences += filter(None, [_caveat(subject, found)])
    is_by_meaning = subject.path.tool_search.uses_meaning and not found.notice
    tool_count = len(subject.catalog.tools.for_models.exposed)
    if is_by_meaning and not mismatches and 1 < tool_count <= within:
        sentences.append(
            f"Every tool here is among the first {within}, so the case cannot fail. "
            "Give a lower `within`."
        )
    status: Status = "pass"
    if mismatches:
        status = "fail"
    elif found.notice:
        status = "warn"
    return Result(case.name, status, " ".join(sentences), mismatches=mismatches)


def _worded(place: int | None) -> str:
    return "not found" if place is None else f"at place {place}"


def _caveat(subject: Subject, found: SearchResult) -> str:
    if not subject.path.tool_search.uses_meaning:
        return "Embeddings are off, so only keywords count."
    return found.notice or ""
