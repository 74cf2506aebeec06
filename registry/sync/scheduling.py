"""What beat does for syncs: start those that are due, rescue the stuck, and forget the old."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from registry.models import Bundle, EmbeddingState, PortalState, Prompt, Snapshot, SyncJob, Tool
from registry.sync.running import requeue

JOBS_KEPT = 100
SNAPSHOTS_KEPT = 20
# How long the name of a tool that has gone is held for its return.
NAMES_HELD = timedelta(days=90)


def queue_due_syncs() -> None:
    busy = SyncJob.objects.unfinished().values("bundle")
    due = Bundle.objects.filter(enabled=True, next_sync_at__lte=timezone.now()).exclude(pk__in=busy)
    if due.exists():
        with transaction.atomic():
            PortalState.lock()
            for bundle in due.only("pk"):
                SyncJob.objects.request(bundle, "schedule")


def rescue_stuck_jobs() -> None:
    for job in SyncJob.objects.running().filter(lease_until__lt=timezone.now()):
        requeue(job)
    for job in SyncJob.objects.queued().filter(lease_until__lt=timezone.now()):
        job.dispatch()


def resume_after_restart() -> None:
    """For the embedded mode, whose worker and queue ended with the last process."""
    SyncJob.objects.unfinished().update(lease_until=timezone.now() - timedelta(seconds=1))
    EmbeddingState.objects.update(busy_until=timezone.now(), status="")
    rescue_stuck_jobs()


def prune() -> None:
    for pk in Bundle.objects.values_list("pk", flat=True):
        with transaction.atomic():
            PortalState.lock()
            for bundle in Bundle.objects.filter(pk=pk):
                _prune_bundle(bundle)
    for model in (Tool, Prompt):
        model.objects.filter(retired_at__lt=timezone.now() - NAMES_HELD).delete()


def _prune_bundle(bundle: Bundle) -> None:
    jobs = bundle.jobs.exclude(finished_at=None)
    snapshots = bundle.snapshots.exclude(state__in=(Snapshot.State.PUBLISHED, Snapshot.State.HELD))
    for rows, kept in ((jobs, JOBS_KEPT), (snapshots, SNAPSHOTS_KEPT)):
        for newest_to_go in rows.values_list("pk", flat=True)[kept : kept + 1]:
            rows.filter(pk__lte=newest_to_go).only("pk").delete()
