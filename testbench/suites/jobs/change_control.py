"""Change control by suites: a bundle's suites test its held change, and may publish it.

Call the functions that write with the portal's lock held.
"""

from registry.changes.publishing import announce_held, publish
from registry.events.audit_trail import Author
from registry.events.live_log import log
from registry.models import Bundle, Snapshot
from registry.protocol import as_object
from testbench.models import Suite, SuiteRun


def test_held_snapshot(snapshot: Snapshot, is_new: bool, **kwargs: object) -> None:
    """Queue the bundle's suites on a held snapshot.

    That is done under `review` too, since the reviewer wants to see the results.
    """
    busy = snapshot.suite_runs.unfinished().values("suite")
    suites = Suite.objects.gating(snapshot.bundle).defer("source")
    for suite in suites.exclude(pk__in=busy):
        SuiteRun.objects.request(suite, suite.editor_id, suite.editor_name, "change", snapshot)
    # While the suites may yet publish it, no reviewer needs to be told.
    if is_new and not (suites.exists() and _suites_may_publish(snapshot)):
        announce_held(snapshot)


def latest_runs(snapshot: Snapshot) -> list[tuple[Suite, SuiteRun | None]]:
    suites = Suite.objects.gating(snapshot.bundle).defer("source")
    return [(suite, snapshot.suite_runs.filter(suite=suite).first()) for suite in suites]


def other_suites(bundle: Bundle) -> list[Suite]:
    """List the bundle's suites that gate nothing, since they are other teams'."""
    others = bundle.suites.exclude(pk__in=Suite.objects.gating(bundle))
    return list(others.select_related("team").defer("source"))


def decide(snapshot_id: int) -> None:
    """Once a held snapshot's last run has ended, publish it or ask for a review."""
    snapshot = Snapshot.objects.filter(pk=snapshot_id, state=Snapshot.State.HELD).first()
    if (
        snapshot is None
        or not _suites_may_publish(snapshot)
        or snapshot.suite_runs.unfinished().exists()
    ):
        return
    runs = [run for _, run in latest_runs(snapshot)]
    if all(map(_has_passed, runs)):
        bundle = snapshot.bundle
        publish(bundle, snapshot)
        Author("since its suites passed").reviewed(bundle, f"Published snapshot {snapshot_id}")
        message = f"Bundle '{bundle}' passed its suites, so its change is published."
        log.write("INFO", "sync", message, bundle_id=bundle.bundle_id)
    elif snapshot.suite_runs.count() <= len(runs):
        # Only after the first round of runs, so that testing again does not announce it again.
        announce_held(snapshot)


def _has_passed(run: SuiteRun | None) -> bool:
    # A run whose cases were all skipped has shown nothing.
    return bool(run and run.status == SuiteRun.Status.PASSED and run.report.passed)


def tools_to_skip(run: SuiteRun) -> set[str]:
    """The original and exposed names of the destructive tools that a change's run may not call."""
    if run.snapshot is None or run.suite.allows_destructive:
        return set()
    names = _destructive_tools(run.snapshot)
    # The published marks count too, or a change could have a tool called by dropping its mark.
    if published := run.snapshot.bundle.published:
        names |= _destructive_tools(published)
    exposed = run.snapshot.bundle.tools.values_list("name", "exposed_name")
    return names | {exposed_name or name for name, exposed_name in exposed if name in names}


def _destructive_tools(snapshot: Snapshot) -> set[str]:
    return {
        tool["name"]
        for tool in snapshot.contents.tools
        if as_object(tool.get("annotations")).get("destructiveHint") is True
    }


def _suites_may_publish(snapshot: Snapshot) -> bool:
    return snapshot.bundle.publish == Bundle.Publish.TESTED and not snapshot.is_breaking
