"""What Celery beat does for syncs: queue those that are due, rescue stuck ones, and prune."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from registry.models import Bundle, PortalState, Prompt, Snapshot, SyncJob, Tool
from registry.models.retention import delete_all_but_newest
from registry.search import jobs as embedding
from registry.sync.running import requeue

JOBS_KEPT = 100
SNAPSHOTS_KEPT = 20
# How long a removed tool's exposed name stays reserved, in case the tool comes back.
NAMES_RESERVED_FOR = timedelta(days=90)


def queue_due_syncs() -> None:
    busy = SyncJob.objects.unfinished().values("bundle")
    due = Bundle.objects.filter(enabled=True, next_sync_at__lte=timezone.now()).exclude(pk__in=busy)
    if due.exists():
        with transaction.atomic():
            PortalState.lock()
            for bundle in due.only("pk"):
                SyncJob.objects.request(bundle, "schedule")


def rescue_stuck_jobs() -> None:
    SyncJob.objects.rescue(requeue)


def resume_after_restart() -> None:
    """Take back every job. For the embedded mode, whose worker and queue end with the process."""
    SyncJob.objects.expire_leases()
    embedding.release_lease()
    rescue_stuck_jobs()


def prune() -> None:
    for pk in Bundle.objects.values_list("pk", flat=True):
        with transaction.atomic():
            PortalState.lock()
            if bundle := Bundle.objects.filter(pk=pk).first():
                _prune_bundle(bundle)
    for model in (Tool, Prompt):
        model.objects.filter(retired_at__lt=timezone.now() - NAMES_RESERVED_FOR).delete()


def _prune_bundle(bundle: Bundle) -> None:
    delete_all_but_newest(bundle.jobs.exclude(finished_at=None), JOBS_KEPT)
    in_use = (Snapshot.State.PUBLISHED, Snapshot.State.HELD)
    delete_all_but_newest(bundle.snapshots.exclude(state__in=in_use), SNAPSHOTS_KEPT)
