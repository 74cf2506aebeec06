"""Health checks: whether each bundle answers, between its syncs."""

import asyncio
import time
from dataclasses import replace
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from registry.events.live_log import Level, log
from registry.lib import limits
from registry.lib.jsontext import storable
from registry.lib.threads import Interrupted, run_async, until_stopping
from registry.models import Bundle, PortalState, SyncJob
from registry.models.leases import Lease
from registry.models.webhooks import announce
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.sources.spec import BundleSpec
from registry.sync.temporary_source import temporary_source

# Checking a stdio bundle starts its process, so that is done less often and may take longer.
CHECK_SECONDS = {"http": 30, "stdio": 120}
# An answer that takes this long makes the bundle slow.
SLOW_SECONDS = {"http": 2, "stdio": 10}
# With no answer by then, the bundle is down.
TIMEOUT_SECONDS = {"http": 10, "stdio": 30}
MAX_CONCURRENT_CHECKS = {"http": 50, "stdio": 2}

_LEVELS: dict[str, Level] = {Bundle.Health.HEALTHY: "INFO", Bundle.Health.DOWN: "ERROR"}


def _transport_of(bundle: Bundle | BundleSpec) -> str:
    return "stdio" if bundle.command else "http"


def _lease_of(bundle: Bundle) -> Lease:
    """Make a check's lease. It lasts until the next check, so a lost check is just skipped."""
    return Lease("next_check_at", timedelta(seconds=CHECK_SECONDS[_transport_of(bundle)]))


def set_health(bundle: Bundle, health: str, detail: str = "") -> None:
    """Store what a check or a sync has found, and tell the live log and the webhooks."""
    bundle_id = bundle.bundle_id
    detail = storable(bundle.spec().redactor.text(detail))
    stays_healthy = health == Bundle.Health.HEALTHY and bundle.health == Bundle.Health.HEALTHY
    if not stays_healthy:
        message = f"Bundle '{bundle_id}' is {health}."
        log.write(
            _LEVELS.get(health, "WARN"), "health", message, detail=detail, bundle_id=bundle_id
        )
    was_down = bundle.health == Bundle.Health.DOWN
    is_down = health == Bundle.Health.DOWN
    page = f"/admin/registry/bundle/{bundle.pk}/change/"
    if is_down and not was_down:
        text = f"The bundle '{bundle_id}' is down: {detail}"
        announce("bundle.down", text, page, bundleId=bundle_id)
    elif was_down and not is_down:
        text = f"The bundle '{bundle_id}' answers again."
        announce("bundle.recovered", text, page, bundleId=bundle_id)
    bundle.set_state(health=health, health_detail=detail, next_check_at=_lease_of(bundle).end())


def check_due_bundles() -> None:
    """Check them all in one worker thread, so that bundles that hang cannot hold up syncs."""
    bundles = _claim_due_bundles()
    if not bundles:
        return
    targets = [(bundle.spec(), bundle.etag) for bundle in bundles]
    try:
        findings = run_async(_check_all(targets), until_stopping)
    except Interrupted:
        return
    for bundle, (health, detail) in zip(bundles, findings, strict=True):
        _store_finding(bundle, health, detail)


def _claim_due_bundles() -> list[Bundle]:
    syncing = SyncJob.objects.unfinished().values("bundle")
    due = Bundle.objects.filter(enabled=True, next_check_at__lte=timezone.now())
    due = due.exclude(pk__in=syncing).exclude(kind=Bundle.Kind.CUSTOM)
    return [bundle for bundle in due if _lease_of(bundle).claim(due.filter(pk=bundle.pk))]


async def _check_all(targets: list[tuple[BundleSpec, str]]) -> list[tuple[str, str]]:
    semaphores = {
        transport: asyncio.Semaphore(count) for transport, count in MAX_CONCURRENT_CHECKS.items()
    }

    async def check(spec: BundleSpec, etag: str) -> tuple[str, str]:
        async with semaphores[_transport_of(spec)]:
            return await _check(spec, etag)

    return await asyncio.gather(*(check(spec, etag) for spec, etag in targets))


async def _check(spec: BundleSpec, etag: str) -> tuple[str, str]:
    """Check one bundle. Returns its health, and a sentence with the details."""
    transport = _transport_of(spec)
    spec = replace(spec, timeout=min(spec.timeout, TIMEOUT_SECONDS[transport]))
    started = time.monotonic()
    try:
        async with temporary_source(spec, limits.MAX_CALL_SECONDS) as source:
            await source.check(etag)
            seconds = time.monotonic() - started
    except UpstreamFailure as failure:
        return Bundle.Health.DOWN, as_sentence(failure)
    if seconds >= SLOW_SECONDS[transport]:
        return Bundle.Health.SLOW, f"It took {seconds:.1f} s to answer."
    return Bundle.Health.HEALTHY, ""


@transaction.atomic
def _store_finding(checked: Bundle, health: str, detail: str) -> None:
    PortalState.lock()
    # After an edit or a sync that came meanwhile, the finding is out of date.
    unedited = Bundle.objects.filter(pk=checked.pk, version=checked.version)
    bundle = unedited.select_related("last_sync").first()
    if bundle is None or bundle.last_sync_id != checked.last_sync_id:
        return
    last_sync = bundle.last_sync
    if last_sync and health != Bundle.Health.DOWN:
        if bundle.health == Bundle.Health.DOWN and bundle.sync_interval_seconds:
            # It may have come back changed, and need not wait out its back-off.
            SyncJob.objects.request(bundle, "recovery")
        if last_sync.failure:
            health = Bundle.Health.DEGRADED
            detail = last_sync.problems[0]["message"]
    set_health(bundle, health, detail)
