"""The runs of a stored suite in the Suites panel: listing, starting, watching and cancelling."""

from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse

from registry.api.views import pauses
from registry.forms.stale import STAMP, refusal_if_stale
from registry.lib.lifecycle import stopping
from testbench.models import Suite, SuiteRun
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.runs import POLL_SECONDS
from testbench.pages.suite_editing import require_editable_suite
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused
from testbench.suites.jobs.running import RUNS_KEPT, end

# A worker does the run, so a poll can only read its row again and again.
REREAD_SECONDS = 0.1
RUNS_PER_PAGE = 20
NO_LONGER_KEPT = "This run is no longer kept."


@bench_view("POST")
def start(visit: Visit) -> HttpResponse:
    """Run the stored suite, if that is what the page shows."""
    suite = require_editable_suite(visit, visit.query.get("suite"))
    if visit.has_unsaved_edits:
        raise Refused("Nothing was run, since the suite has unsaved edits. Save or discard them.")
    if refusal_if_stale(suite, visit.form.get(STAMP, "")):
        return load_in_pane(bench_url("suites", visit.server_query, suite=suite.pk, changed="yes"))
    return start_and_show(visit, suite)


def start_and_show(visit: Visit, suite: Suite) -> HttpResponse:
    run = SuiteRun.objects.request(suite, visit.caller.id, visit.caller.name, "request")
    return load_in_pane(bench_url("suites", visit.server_query, suite=suite.pk, run=run.pk))


@bench_view("GET")
def watch(visit: Visit, run_id: int) -> HttpResponse:
    """Show a run, after waiting for it to differ from the version that the page has `seen`."""
    run = _require_run(visit, run_id)
    for pause in pauses(POLL_SECONDS, REREAD_SECONDS):
        if _version(run) != visit.query.get("seen"):
            break
        stopping.wait(pause)
        run = _require_run(visit, run_id)
    # Once it has ended, the page reloads its lists of recent runs.
    context = _run_context(run) | {"has_just_ended": run.finished_at is not None}
    return visit.render("suites/run", context)


@bench_view("POST")
def cancel(visit: Visit, run_id: int) -> HttpResponse:
    run = _require_run(visit, run_id)
    require_editable_suite(visit, str(run.suite_id))
    end(run, list(run.report.results), f"{visit.caller.label} cancelled it.")
    return HttpResponse(status=204)


def outcome_context(visit: Visit, suite: Suite) -> dict[str, Any]:
    """Choose what stands beside a suite: a page of its runs, the named run, or the newest."""
    if "runs" in visit.query:
        paginator = Paginator(suite.runs.all(), RUNS_PER_PAGE)
        page = paginator.get_page(number_or_zero(visit.query["runs"]) or 1)
        return {"lists_runs": True, "runs_page": page, "runs_kept": RUNS_KEPT}
    if "run" in visit.query:
        run = suite.runs.filter(pk=number_or_zero(visit.query["run"])).first()
        return _run_context(run) if run else {"no_run": NO_LONGER_KEPT}
    run = suite.runs.first()
    return _run_context(run) if run else {"no_run": "It has not run yet."}


def _run_context(run: SuiteRun) -> dict[str, Any]:
    return {"run": run, "version": _version(run), "report": run.report}


def _require_run(visit: Visit, run_id: int) -> SuiteRun:
    runs = SuiteRun.objects.filter(suite__in=Suite.objects.open_to(visit.access))
    if run := runs.filter(pk=run_id).first():
        return run
    raise NotFound(NO_LONGER_KEPT)


def _version(run: SuiteRun) -> str:
    """Return a text that changes whenever there is something new to show."""
    return f"{run.status}{len(run.results)}"
