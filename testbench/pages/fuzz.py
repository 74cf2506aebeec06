"""The Fuzz panel, which fuzzes a bundle, a route or a connection, and saves what it finds."""

from uuid import UUID

from django.db import transaction
from django.http import HttpResponse

from registry.models import PortalState
from testbench.calls.primitives import is_destructive_tool
from testbench.fuzzing import bench_runs
from testbench.fuzzing.findings import Finding
from testbench.fuzzing.run import DEFAULT_EXAMPLES, MAX_EXAMPLES, MAX_SEED, Options, new_seed
from testbench.pages import saving_cases
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.panes import render_panel
from testbench.pages.runs import require_run, start_run
from testbench.pages.suite_editing import namesakes, new_suite
from testbench.pages.visits import Visit
from testbench.refusals import Refused

SUITE_NAME = "Fuzz findings"


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    context = {"examples": DEFAULT_EXAMPLES, "max_examples": MAX_EXAMPLES, "max_seed": MAX_SEED}
    return render_panel(visit, "fuzz", context, is_found=bool(visit.tab or visit.catalog))


@bench_view("POST")
def start(visit: Visit) -> HttpResponse:
    catalog = visit.require_catalog()
    if not visit.server_query:
        raise Refused("Choose a server or a route first.")
    options = _posted_options(visit)
    named = filter(options.selects, catalog.tools.exposed)
    if "confirmed" not in visit.form and any(is_destructive_tool(catalog, each) for each in named):
        return visit.render("verdict", {"warnings": ["destructive"]})
    title = str(visit.tab) if visit.tab else f"{catalog.target.kind} {catalog.target.name}"
    bench_runs.note_start(catalog, title, options)
    work = bench_runs.fuzz_work(visit.call_path, visit.bench.gateway.outbound, catalog, options)
    return start_run(visit, title, work)


def _posted_options(visit: Visit) -> Options:
    form = visit.form
    examples = number_or_zero(form.get("examples", str(DEFAULT_EXAMPLES)).strip())
    if not 1 <= examples <= MAX_EXAMPLES:
        raise Refused(f"The number of inputs must be from 1 to {MAX_EXAMPLES:,}.")
    typed_seed = form.get("seed", "").strip()
    seed = number_or_zero(typed_seed) if typed_seed else new_seed()
    if seed > MAX_SEED or (seed == 0 and typed_seed.strip("0")):
        raise Refused(f"The seed must be a whole number from 0 to {MAX_SEED}.")
    return Options(form.get("tools", "").replace(",", " ").split(), examples, seed)


@bench_view("POST")
def save_finding(visit: Visit, run_id: UUID) -> HttpResponse:
    """Add a finding to the suite of its bundle, or else of the route. A tab's is only shown."""
    findings = require_run(visit, run_id).findings
    position = number_or_zero(visit.query.get("finding"))
    if position >= len(findings):
        raise Refused("That run has no such finding.")
    finding = findings[position]
    choice = _target_for(visit, finding)
    if choice is None:
        return saving_cases.show_case(visit, finding.case_name, finding.as_case())
    tool = visit.require_catalog().tools.exposed[finding.tool]
    with transaction.atomic():
        PortalState.lock()
        suite = new_suite(visit, choice)
        suite.name = SUITE_NAME
        suite = next(iter(namesakes(suite)), suite)
        case = finding.as_case(
            saving_cases.name_at(visit, suite.target, tool.bundle.id, tool.item.name)
        )
        suite, news = saving_cases.add_case(visit, suite, finding.case_name, case)
    return visit.render("runs/saved_finding", {"suite": suite, "news": news})


def _target_for(visit: Visit, finding: Finding) -> str | None:
    tool = visit.catalog.tools.exposed.get(finding.tool) if visit.catalog else None
    if tool is None or visit.tab:
        return None
    # The bundle comes first, since its suites gate its changes.
    targets = saving_cases.targets_with_tools(visit, [(tool.bundle.id, tool.item.name)])
    wanted = (f"bundle:{tool.bundle.id}", f"route:{visit.target.route_key}")
    return next((choice for choice in wanted if choice in targets), None)
