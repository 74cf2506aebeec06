"""Sync jobs: their leases, their schedule and their pruning."""

from datetime import timedelta

import pytest
from django.utils import timezone

from registry.models import Bundle, SyncJob
from registry.sync import scheduling
from registry.sync.running import run_job
from tests.registry.sync.direct import sync


@pytest.fixture
def bundle(database, manifest):
    return Bundle.objects.create(bundle_id="shop", url=manifest.url)


def expire_leases():
    SyncJob.objects.update(lease_until=timezone.now() - timedelta(seconds=1))


def test_one_job_of_a_bundle_runs_at_a_time(bundle):
    first = SyncJob.objects.claim(bundle.jobs.get().pk)
    second = SyncJob.objects.request(bundle, "request")
    assert first.pk != second.pk
    assert (SyncJob.objects.claim(first.pk), SyncJob.objects.claim(second.pk)) == (None, None)


def test_a_dead_workers_job_runs_again(bundle):
    stale = SyncJob.objects.claim(bundle.jobs.get().pk)
    scheduling.rescue_stuck_jobs()
    assert bundle.jobs.get().status == "running"
    expire_leases()
    scheduling.rescue_stuck_jobs()
    assert not stale.renew_lease()
    run_job(stale.pk)
    assert bundle.jobs.get().status == "published"


def test_a_job_that_keeps_killing_its_worker_fails(bundle):
    for _ in range(3):
        SyncJob.objects.claim(bundle.jobs.get().pk)
        expire_leases()
        scheduling.rescue_stuck_jobs()
    assert bundle.jobs.get().problems[0]["message"] == "Its worker stopped before the sync ended."


def test_failures_back_off_and_a_success_resets(bundle, manifest):
    def wait_after_sync():
        job = sync(bundle)
        return round((bundle.next_sync_at - job.finished_at).total_seconds())

    served = manifest.routes.pop("/manifest")
    assert [wait_after_sync() for _ in range(9)] == [30, 60, 120, 240, 480, 960, 1920, 3600, 3600]
    manifest.routes["/manifest"] = served
    assert wait_after_sync() == 300


def test_only_enabled_bundles_that_are_due_are_queued(bundle):
    sync(bundle)
    scheduling.queue_due_syncs()
    Bundle.objects.update(next_sync_at=timezone.now(), enabled=False)
    scheduling.queue_due_syncs()
    assert not SyncJob.objects.queued().exists()
    Bundle.objects.update(enabled=True)
    scheduling.queue_due_syncs()
    assert SyncJob.objects.queued().get().trigger == "schedule"


def test_saving_an_old_copy_does_not_undo_a_sync(bundle):
    old_copy = Bundle.objects.get()
    sync(bundle)
    old_copy.display_name = "Shop"
    old_copy.save()
    assert (Bundle.objects.get().tool_count, SyncJob.objects.queued().count()) == (1, 0)


def test_old_jobs_and_snapshots_go(bundle, manifest, monkeypatch):
    monkeypatch.setattr(scheduling, "JOBS_KEPT", 2)
    monkeypatch.setattr(scheduling, "SNAPSHOTS_KEPT", 1)
    for name in "abcd":
        manifest.offer(name)
        last = sync(bundle)
    scheduling.prune()
    assert [job.pk for job in bundle.jobs.all()] == [last.pk, last.pk - 1]
    assert [snapshot.contents.tools[0]["name"] for snapshot in bundle.snapshots.all()] == ["d", "c"]
