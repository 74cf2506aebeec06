"""One sync job, from its claim to its end."""

import logging
from dataclasses import replace

from django.utils import timezone

from registry.changes.publishing import Candidate, note_synced_change, publish_or_hold
from registry.changes.unread_lists import with_unread_lists
from registry.events.live_log import Level, log
from registry.lib import limits
from registry.lib.lifecycle import stopping
from registry.lib.model_schemas import vendor_warning
from registry.lib.rows import one_or_none
from registry.lib.threads import Interrupted, run_async
from registry.models import Bundle, Snapshot, SyncJob
from registry.models.background_writes import background_write
from registry.models.leases import JOB_LEASE
from registry.models.webhooks import announce
from registry.protocol.failures import InvalidReply, UpstreamFailure, as_sentence
from registry.sources.base import Contents, Discovery, Problem
from registry.sources.openapi.uploaded_source import needs_document
from registry.sources.spec import BundleSpec
from registry.sync.health import concerns_one_account, set_health
from registry.sync.temporary_source import temporary_source

logger = logging.getLogger(__name__)

MAX_PROBLEMS = 1000
# If this many workers have died during a sync, the sync is probably the cause.
MAX_ATTEMPTS = 3
# How often a sync that waits for its server renews its lease, and looks for an edit.
HEARTBEAT_SECONDS = 2


def run_job(job_id: int) -> None:
    """Claim a job and run it in this thread, unless a worker has it."""
    if job := SyncJob.objects.claim(job_id):
        run_claimed_job(job)


def run_claimed_job(job: SyncJob) -> None:
    try:
        while not stopping.is_set():
            if _try_sync(job) or not job.renew_lease():
                break
    except Exception:
        logger.exception("Sync %s failed unexpectedly", job.pk)
        _abandon(job, "The portal hit an internal error; its log has the details.")
    if stopping.is_set():
        requeue(job)


def requeue(job: SyncJob) -> None:
    """Take a job back from a worker that stopped or died, so that it runs again."""
    with background_write():
        has_successor = SyncJob.objects.queued().filter(bundle=job.bundle_id).exists()
        if has_successor or job.attempts >= MAX_ATTEMPTS:
            _abandon(job, "Its worker stopped before the sync ended.")
        else:
            JOB_LEASE.release(job.own_attempt(), status=SyncJob.Status.QUEUED)


def _abandon(job: SyncJob, reason: str) -> None:
    with background_write():
        if job.own_attempt().exists():
            bundle = Bundle.objects.get(pk=job.bundle_id)
            _end(job, bundle, [Problem("error", reason)], failure=SyncJob.Failure.UNREACHABLE)


def _try_sync(job: SyncJob) -> bool:
    """Read the upstream, and store the outcome. Returns whether that has ended the job.

    It has not if the bundle was edited meanwhile: what the old settings found is thrown away.
    """
    bundle = one_or_none(Bundle.objects.filter(pk=job.bundle_id))
    if bundle is None:
        return True
    unedited = Bundle.objects.filter(pk=bundle.pk, version=bundle.version)
    failure = SyncJob.Failure.INVALID
    health = Bundle.Health.DEGRADED
    etag = bundle.etag if bundle.published_id else ""
    spec = bundle.spec()
    if needs_document(spec, etag):
        spec = replace(spec, document_json=bundle.document_json())
    try:
        discovery = run_async(
            _discover(spec, etag),
            lambda: unedited.exists() and job.renew_lease(),
            HEARTBEAT_SECONDS,
        )
    except Interrupted:
        return False
    except UpstreamFailure as error:
        discovery = Discovery(None, [Problem("error", as_sentence(error))])
        if not isinstance(error, InvalidReply):
            failure = SyncJob.Failure.UNREACHABLE
            if not concerns_one_account(spec, error):
                health = Bundle.Health.DOWN
    has_failed = any(problem.severity == "error" for problem in discovery.problems)
    candidate = None
    if discovery.contents is not None and not has_failed:
        endpoints = discovery.contents.endpoints
        endpoints |= {name: spec.with_stand_ins(url) for name, url in endpoints.items()}
        contents = with_unread_lists(bundle, discovery.contents, discovery.unread)
        candidate = Candidate(bundle, contents)
        candidate.prepare()
        discovery.problems += _vendor_warnings(contents)
    with background_write():
        current = one_or_none(unedited)
        if current is None or not job.own_attempt().exists():
            return False
        if has_failed:
            _end(job, current, discovery.problems, failure=failure)
            _note_health(current, health, job.problems[0]["message"])
        else:
            _succeed(job, current, discovery, candidate)
    return True


async def _discover(spec: BundleSpec, etag: str) -> Discovery:
    async with temporary_source(spec, limits.MAX_CALL_SECONDS) as source:
        return await source.discover(etag)


def _note_health(bundle: Bundle, health: str, detail: str = "") -> None:
    if bundle.document:
        # A sync of an uploaded document never reaches the API, so only a check can tell its health.
        bundle.set_state(next_check_at=timezone.now())
    else:
        set_health(bundle, health, detail)


def _vendor_warnings(contents: Contents) -> list[Problem]:
    return [
        Problem("warning", warning, tool["name"])
        for tool in contents.tools
        if (warning := vendor_warning(tool["inputSchema"]))
    ]


def _succeed(
    job: SyncJob, bundle: Bundle, discovery: Discovery, candidate: Candidate | None
) -> None:
    problems = discovery.problems
    if discovery.contents is None and bundle.last_sync:
        # The upstream's document is unchanged, so the last sync's warnings still apply.
        problems = [Problem(**problem) for problem in bundle.last_sync.problems]
    job.status = publish_or_hold(bundle, candidate, tests_again=job.trigger != "schedule")
    detected = {"detected_transport": discovery.transport, "detected_eras": list(discovery.eras)}
    if any(getattr(bundle, name) != value for name, value in detected.items()):
        note_synced_change(bundle)
    # A review during this sync may have dropped the ETag, so that the next one reads everything.
    bundle.set_state(etag=discovery.etag if candidate or bundle.etag else "", **detected)
    _note_health(bundle, Bundle.Health.HEALTHY)
    held = bundle.snapshots.filter(state=Snapshot.State.HELD).values_list("pk", flat=True)
    job.snapshot_id = held.first() or bundle.published_id
    _end(job, bundle, problems)


def _end(job: SyncJob, bundle: Bundle, problems: list[Problem], failure: str = "") -> None:
    spec = bundle.spec()
    problems = sorted(problems, key=lambda problem: problem.severity != "error")
    extra = len(problems) - MAX_PROBLEMS
    if extra > 1:
        problems[MAX_PROBLEMS:] = [Problem("warning", f"And {extra} more problems.")]
    if failure:
        job.status = SyncJob.Status.FAILED
        job.failure = failure
        job.snapshot_id = None
        # After a failure the next sync reads everything again, warnings included.
        bundle.set_state(etag="")
    job.problems = [problem.as_json(spec) for problem in problems]
    job.tool_count = bundle.tool_count
    job.finished_at = timezone.now()
    job.save()
    bundle.set_state(last_sync=job)
    if failure and not bundle.failed_syncs:
        text = f"The sync of the bundle '{bundle.bundle_id}' fails: {job.problems[0]['message']}"
        page = f"/admin/registry/syncjob/{job.pk}/change/"
        announce("sync.failed", text, page, bundleId=bundle.bundle_id, jobId=job.pk)
    bundle.schedule_next_sync(failed_syncs=bundle.failed_syncs + 1 if failure else 0)
    _log_end(job, bundle)


def _log_end(job: SyncJob, bundle: Bundle) -> None:
    level: Level
    if job.failure:
        level = "ERROR"
        ending = "failed"
    else:
        level = "WARN" if job.problems else "INFO"
        ending = f"ended: {job.status}"
    message = f"Sync {job.pk} of bundle '{bundle.bundle_id}' {ending}."
    problems = [problem["message"] for problem in job.problems[:3]]
    detail = " ".join([f"Tools: {job.tool_count}.", *problems])
    log.write(level, "sync", message, detail=detail, bundle_id=bundle.bundle_id)
