"""Scheduling syncs: queue those that are due, start them, rescue stuck ones, and prune."""

from datetime import datetime, timedelta
from functools import partial

from django.db.models import Count, QuerySet
from django.utils import timezone

from registry.lib.lanes import Lane, LaneLimits
from registry.models import Bundle, Prompt, Snapshot, SyncJob, Tool
from registry.models.background_writes import background_write
from registry.models.leases import earliest, earliest_in
from registry.models.retention import delete_all_but_newest, delete_in_steps
from registry.search import jobs as embedding
from registry.sync.running import requeue, run_claimed_job
from registry.sync.transports import bundles_on

LANE_LIMITS = {
    "http": LaneLimits(working=8, patience_seconds=0.2, running=200),
    # A command that has not answered yet may be busy starting, and its process takes memory.
    "stdio": LaneLimits(working=8, patience_seconds=3, running=32),
}
# It keeps a tick's transaction short. The next tick queues the rest.
MAX_QUEUED_PER_TICK = 500
JOBS_KEPT = 100
SNAPSHOTS_KEPT = 20
# How long a removed tool's exposed name stays reserved, in case the tool comes back.
NAMES_RESERVED_FOR = timedelta(days=90)

LANES = [
    Lane(
        "sync", limits, partial(SyncJob.objects.claim_next, bundles_on(transport)), run_claimed_job
    )
    for transport, limits in LANE_LIMITS.items()
]


def start_queued_syncs() -> None:
    for lane in LANES:
        lane.wake()


def next_due() -> datetime | None:
    """When there will next be a sync to queue, to start or to rescue."""
    return earliest(SyncJob.objects.next_due(), earliest_in(_idle_bundles(), "next_sync_at"))


def _idle_bundles() -> QuerySet[Bundle]:
    busy = SyncJob.objects.unfinished().values("bundle")
    return Bundle.objects.filter(enabled=True).exclude(pk__in=busy)


def queue_due_syncs() -> None:
    due = _idle_bundles().filter(next_sync_at__lte=timezone.now()).order_by("next_sync_at")
    if due.exists():
        with background_write():
            due_ids = due.values_list("pk", flat=True)[:MAX_QUEUED_PER_TICK]
            SyncJob.objects.bulk_create(SyncJob(bundle_id=pk, trigger="schedule") for pk in due_ids)


def rescue_stuck_jobs() -> None:
    SyncJob.objects.rescue(requeue)


def resume_after_restart() -> None:
    """Take back every job. For the embedded mode, whose worker and queue end with the process."""
    SyncJob.objects.expire_leases()
    embedding.release_lease()
    rescue_stuck_jobs()


def prune() -> None:
    in_use = (Snapshot.State.PUBLISHED, Snapshot.State.HELD)
    _keep_newest_of_each_bundle(SyncJob.objects.exclude(finished_at=None), JOBS_KEPT)
    unused = Snapshot.objects.filter(stays_out=False).exclude(state__in=in_use)
    _keep_newest_of_each_bundle(unused, SNAPSHOTS_KEPT)
    for model in (Tool, Prompt):
        delete_in_steps(model.objects.filter(retired_at__lt=timezone.now() - NAMES_RESERVED_FOR))


def _keep_newest_of_each_bundle(rows: QuerySet[SyncJob] | QuerySet[Snapshot], kept: int) -> None:
    counts = rows.order_by().values("bundle").annotate(count=Count("pk"))
    for bundle_id in list(counts.filter(count__gt=kept).values_list("bundle", flat=True)):
        with background_write():
            delete_all_but_newest(rows.filter(bundle=bundle_id), kept)
