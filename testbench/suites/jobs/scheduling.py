"""What Celery beat does for suites: queue those that are due, and rescue stuck runs."""

from django.db import transaction
from django.utils import timezone

from registry.models import PortalState
from testbench.models import Suite, SuiteRun
from testbench.suites.jobs.running import WORKER_STOPPED, end


def queue_due_runs() -> None:
    busy = SuiteRun.objects.unfinished().values("suite")
    due = Suite.objects.filter(next_run_at__lte=timezone.now()).exclude(pk__in=busy)
    if due.exists():
        with transaction.atomic():
            PortalState.lock()
            for suite in due.defer("source"):
                Suite.objects.filter(pk=suite.pk).update(next_run_at=suite.time_of_next_run())
                SuiteRun.objects.request(suite, suite.editor_id, suite.editor_name, "schedule")


def rescue_stuck_runs() -> None:
    SuiteRun.objects.rescue(_fail)


def _fail(run: SuiteRun) -> None:
    """A dead worker's run is not repeated, since its calls may have reached the server."""
    end(run, list(run.report.results), WORKER_STOPPED)
