"""The runs of a stored suite in the Suites panel: starting, watching and cancelling one."""

from typing import Any

from django.http import HttpResponse

from registry.api.views import pauses
from registry.lib.lifecycle import stopping
from testbench.models import Suite, SuiteRun
from testbench.pages.decorators import bench_view
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.runs import POLL_SECONDS
from testbench.pages.suite_editing import require_editable_suite
from testbench.pages.visits import Visit
from testbench.refusals import NotFound
from testbench.suites.jobs.running import end

# A worker does the run, so a poll can only read its row again and again.
REREAD_SECONDS = 0.1


@bench_view("POST")
def start(visit: Visit) -> HttpResponse:
    suite = require_editable_suite(visit, visit.query.get("suite"))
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
    context = suite_run_context(run) | {"has_just_ended": run.finished_at is not None}
    return visit.render("suites/run", context)


@bench_view("POST")
def cancel(visit: Visit, run_id: int) -> HttpResponse:
    run = _require_run(visit, run_id)
    require_editable_suite(visit, str(run.suite_id))
    end(run, list(run.report.results), f"{visit.caller.label} cancelled it.")
    return HttpResponse(status=204)


def suite_run_context(run: SuiteRun) -> dict[str, Any]:
    return {"run": run, "version": _version(run), "report": run.report}


def _require_run(visit: Visit, run_id: int) -> SuiteRun:
    runs = SuiteRun.objects.filter(suite__in=Suite.objects.open_to(visit.access))
    if run := runs.filter(pk=run_id).first():
        return run
    raise NotFound("This run is no longer kept.")


def _version(run: SuiteRun) -> str:
    """Return a text that changes whenever there is something new to show."""
    return f"{run.status}{len(run.results)}"
