"""Scheduling suites: queue the runs that are due, start them, and rescue stuck ones."""

from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone

from registry.lib.lanes import Lane, LaneLimits
from registry.models.background_writes import background_write
from registry.models.leases import earliest, earliest_in
from testbench.models import Suite, SuiteRun
from testbench.suites.jobs.running import WORKER_STOPPED, end, run_stored_suite

# Each run has a gateway of its own, and may start processes.
LANE_LIMITS = LaneLimits(working=4, patience_seconds=1, running=100)
LANE = Lane("suite run", LANE_LIMITS, SuiteRun.objects.claim_next, run_stored_suite)
# This keeps a tick's transaction short. The next tick queues the rest.
MAX_QUEUED_PER_TICK = 25


def start_queued_runs() -> None:
    if SuiteRun.objects.queued().exists():
        LANE.wake()


def next_due() -> datetime | None:
    """When there will next be a run to queue, to start or to rescue."""
    return earliest(SuiteRun.objects.next_due(), earliest_in(_idle_suites(), "next_run_at"))


def _idle_suites() -> QuerySet[Suite]:
    suites: QuerySet[Suite] = Suite.objects.all()
    return suites.exclude(pk__in=SuiteRun.objects.unfinished().values("suite"))


def queue_due_runs() -> None:
    due = _idle_suites().filter(next_run_at__lte=timezone.now()).order_by("next_run_at")
    if due.exists():
        with background_write():
            for suite in due.defer("source")[:MAX_QUEUED_PER_TICK]:
                Suite.objects.filter(pk=suite.pk).update(next_run_at=suite.time_of_next_run())
                SuiteRun.objects.request(suite, suite.editor_id, suite.editor_name, "schedule")


def rescue_stuck_runs() -> None:
    SuiteRun.objects.rescue(_fail)


def _fail(run: SuiteRun) -> None:
    """A dead worker's run is not repeated, since its calls may have reached the server."""
    end(run, list(run.report.results), WORKER_STOPPED)
