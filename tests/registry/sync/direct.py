"""Running a sync in the test's own process, with no worker."""

from registry.models import SyncJob
from registry.sync.running import run_job


def sync(bundle):
    job = SyncJob.objects.request(bundle, "request")
    run_job(job.pk)
    job.refresh_from_db()
    bundle.refresh_from_db()
    return job
