"""One run of a stored suite, from its claim to its end. A run is never repeated."""

import logging
from dataclasses import asdict, replace
from functools import partial

from django.utils import timezone

from gateway.callpath.records import CallRecord
from gateway.callpath.sending import failure_message
from gateway.records.recorder import Recorder
from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import build_catalog
from registry.directory.live import live
from registry.directory.loading import as_served
from registry.directory.published import Directory
from registry.events.live_log import Level, log
from registry.lib.lifecycle import stopping
from registry.lib.threads import Interrupted, run_async
from registry.masking.mask import Mask
from registry.masking.stored import with_masks
from registry.models.background_writes import background_write
from registry.models.retention import delete_all_but_newest
from registry.models.webhooks import announce
from testbench.models import SuiteRun
from testbench.models.suites import APPLIED_FILE
from testbench.refusals import INTERNAL_ERROR_MESSAGE, Refused
from testbench.suites.cases import read_cases
from testbench.suites.jobs import change_control
from testbench.suites.jobs.evaluating import Evaluator
from testbench.suites.jobs.worker_gateway import WorkerDirectory, worker_gateway
from testbench.suites.reports import Result
from testbench.suites.running import run_suite
from testbench.variables import Variables

logger = logging.getLogger(__name__)

RUNS_KEPT = 200
WORKER_STOPPED = "Its worker stopped."

_NO_ENVIRONMENT = Variables(
    source="that an earlier case has saved, and the suite has no environment"
)


def run_stored_suite(run: SuiteRun) -> None:
    """Carry out a run that this worker has claimed."""
    results: list[Result] = []
    try:
        _Execution(run, results).run()
        end(run, results)
    except Refused as refusal:
        end(run, results, str(refusal))
    except Interrupted:
        reason = WORKER_STOPPED if stopping.is_set() else "Its caller's rights have changed."
        end(run, results, reason)
    except Exception:
        logger.exception("Run %s failed unexpectedly", run.pk)
        end(run, results, INTERNAL_ERROR_MESSAGE)


def end(run: SuiteRun, results: list[Result], interruption: str = "") -> None:
    """Store a run's results and act on them, unless the run has already been ended.

    An `interruption` says why the run was cut short, and fails it.
    """
    if interruption:
        results = [*results, Result("The run", "fail", interruption)]
    has_failed = any(result.status == "fail" for result in results)
    run.status = SuiteRun.Status.FAILED if has_failed else SuiteRun.Status.PASSED
    run.results = list(map(asdict, results))
    with background_write():
        row = SuiteRun.objects.unfinished().filter(pk=run.pk)
        if not row.update(status=run.status, results=run.results, finished_at=timezone.now()):
            return
        ended = SuiteRun.objects.filter(suite=run.suite_id).exclude(finished_at=None)
        delete_all_but_newest(ended, RUNS_KEPT)
        message = f"{run} {run.status}. {run.report.total}."
        if run.snapshot_id:
            change_control.decide(run.snapshot_id)
        elif has_failed and run.trigger == "schedule":
            page = f"/bench/suites?suite={run.suite_id}&run={run.pk}"
            announce("suite.failed", message, page, suiteId=run.suite_id, runId=run.pk)
    level: Level = "WARN" if has_failed else "INFO"
    log.write(level, "suite", message, caller_id=run.caller_id)


class _Execution:
    """Runs a suite's cases, and appends to `results` as they end."""

    def __init__(self, run: SuiteRun, results: list[Result]) -> None:
        self._run = run
        self._results = results
        self._recorder = Recorder()
        self._held_bundle = as_served(run.snapshot.bundle, run.snapshot) if run.snapshot else None
        self._directories = WorkerDirectory(self._current_directory())
        self._cases = read_cases(run.suite.source)
        self._target = run.suite.target
        environment = run.suite.environment
        self._variables = environment.variables if environment else _NO_ENVIRONMENT
        self._caller = self._checked_caller()
        self._caller_with_secrets = self._caller.with_secrets(self._variables.secrets)
        self._redactor = self._directories.current.redactor.including(self._variables.secrets)
        self._failures: list[str] = []
        # The masks of all calls so far, since a case may pass on what an earlier one got.
        self._masks: set[Mask] = set()
        self._skipped_tools = change_control.tools_to_skip(run)
        self._evaluator = None
        if any(case.kind != "request" for case in self._cases):
            self._evaluator = Evaluator(run, self._caller_with_secrets, self._directories)

    def run(self) -> None:
        try:
            if self._heartbeat():
                run_async(self._run_cases(), self._heartbeat)
        finally:
            self._recorder.flush()

    def _current_directory(self) -> Directory:
        """The portal's directory, with the held change in place of what is published."""
        directory = live.refresh()
        held = self._held_bundle
        if held is None or held.id not in directory.bundles:
            return directory
        bundles = {**directory.bundles, held.id: held}
        return replace(directory, bundles=bundles)

    def _current_caller(self) -> Caller | None:
        """Find whose rights the run has. Returns None if they may no longer run the suite.

        The whole team reads the results, so a run may do no more than the team may.
        """
        directory = live.refresh()
        suite = self._run.suite
        caller_id = self._run.caller_id
        caller = APPLIED_FILE if caller_id == APPLIED_FILE.id else directory.caller_named(caller_id)
        if caller is None or suite.team_id is None:
            return caller
        team = directory.teams.get(suite.team_id)
        is_allowed = Access(caller, directory).may_use_suite(suite.pk, suite.team_id, "tester")
        return caller.within(team) if team and is_allowed else None

    def _checked_caller(self) -> Caller:
        caller = self._current_caller()
        if caller is None:
            raise Refused(
                f"The run has the rights of {self._run.caller_name!r}, who may no longer run it."
            )
        kind, name = self._target.kind, self._target.name
        if build_catalog(self._directories.current, caller, self._target) is None:
            raise Refused(
                f"{caller.label} may use nothing of the {kind} {name}, or that is disabled. A run "
                f"has the rights of whoever starts it, such as the scope {kind}:{name}."
            )
        return caller

    async def _run_cases(self) -> None:
        caller = self._caller_with_secrets
        async with worker_gateway(self._directories, caller, self._target, self._record) as gateway:
            await run_suite(
                gateway.server,
                self._cases,
                self._variables,
                self._report,
                self._skipped_tools,
                evaluate=partial(self._evaluator.run, gateway) if self._evaluator else None,
                is_in_portal=True,
            )

    def _record(self, call: CallRecord) -> None:
        self._recorder.add(call)
        self._masks.update(call.masks)
        if call.failure:
            self._failures.append(failure_message(call.bundle, call.failure))

    def _report(self, result: Result) -> None:
        # A dead upstream fails the case, even one that expects the error result which that gives.
        if self._failures:
            result = replace(result, status="fail", detail=self._failures[0], mismatches=[])
            self._failures.clear()
        self._results.append(result.redacted(with_masks(self._redactor, self._masks).text))

    def _heartbeat(self) -> bool:
        """Store the progress. Returns whether the run is still wanted and allowed."""
        self._recorder.flush()
        self._directories.current = self._current_directory()
        is_wanted = self._run.renew_lease(
            results=list(map(asdict, self._results)), case_count=len(self._cases)
        )
        return is_wanted and self._current_caller() == self._caller
