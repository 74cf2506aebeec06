"""A bundle's suites as the gate for its held changes. Callers hold the portal's lock."""

from registry.changes.publishing import announce_held, publish
from registry.events.audit_trail import Author
from registry.events.live_log import log
from registry.models import Bundle, Snapshot
from registry.protocol import as_object
from testbench.models import Suite, SuiteRun


def test_candidate(snapshot: Snapshot, is_new: bool, **kwargs: object) -> None:
    """Under `review` too, since the reviewer wants to see the results."""
    busy = snapshot.suite_runs.filter(finished_at=None).values("suite")
    suites = Suite.objects.gating(snapshot.bundle).defer("source")
    for suite in suites.exclude(pk__in=busy):
        SuiteRun.objects.request(suite, suite.editor_id, suite.editor_name, "change", snapshot)
    # Otherwise the suites may yet publish it, and nobody need be bothered.
    if is_new and not (suites.exists() and _may_pass(snapshot)):
        announce_held(snapshot)


def latest_runs(snapshot: Snapshot) -> list[tuple[Suite, SuiteRun | None]]:
    suites = Suite.objects.gating(snapshot.bundle).defer("source")
    return [(suite, snapshot.suite_runs.filter(suite=suite).first()) for suite in suites]


def decide(snapshot_id: int) -> None:
    """After a run on the snapshot has ended."""
    snapshot = Snapshot.objects.filter(pk=snapshot_id, state=Snapshot.State.HELD).first()
    if snapshot is None or not _may_pass(snapshot) or snapshot.suite_runs.filter(finished_at=None):
        return
    runs = [run for _, run in latest_runs(snapshot)]
    # A run whose cases were all skipped has shown nothing.
    if all(run and run.status == SuiteRun.Status.PASSED and run.report.passed for run in runs):
        publish(bundle := snapshot.bundle, snapshot)
        Author("since its suites passed").reviewed(bundle, f"Published snapshot {snapshot_id}")
        message = f"Bundle '{bundle}' passed its suites, so its change is published."
        log.write("INFO", "sync", message, bundle_id=bundle.bundle_id)
    elif snapshot.suite_runs.count() <= len(runs):
        announce_held(snapshot)


def spared_tools(run: SuiteRun) -> set[str]:
    """By what is published too, or a change could have itself called by dropping the mark."""
    if run.snapshot is None or run.suite.allows_destructive:
        return set()
    snapshots = filter(None, (run.snapshot, run.snapshot.bundle.published))
    names = {
        tool["name"]
        for snapshot in snapshots
        for tool in snapshot.contents.tools
        if as_object(tool.get("annotations")).get("destructiveHint") is True
    }
    exposed = run.snapshot.bundle.tools.values_list("name", "exposed_name")
    return names | {exposed_name or name for name, exposed_name in exposed if name in names}


def _may_pass(snapshot: Snapshot) -> bool:
    return snapshot.bundle.publish == Bundle.Publish.TESTED and not snapshot.is_breaking
