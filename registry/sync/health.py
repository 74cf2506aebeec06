"""Health checks: whether each bundle answers, between its syncs."""

import time
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from django.db.models import QuerySet
from django.utils import timezone

from registry.events.live_log import Level, log
from registry.lib import limits
from registry.lib.jsontext import storable
from registry.lib.lanes import Lane, LaneLimits
from registry.lib.threads import Interrupted, run_async, until_stopping
from registry.models import Bundle, SyncJob
from registry.models.background_writes import background_write
from registry.models.leases import Lease, earliest_in
from registry.models.webhooks import announce
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.sources.spec import BundleSpec
from registry.sync.temporary_source import temporary_source
from registry.sync.transports import bundles_on, transport_of

# Checking a stdio bundle starts its process, so that is done less often and may take longer.
CHECK_SECONDS = {"http": 30, "stdio": 120}
# An answer that takes this long makes the bundle slow.
SLOW_SECONDS = {"http": 2, "stdio": 10}
# With no answer by then, the bundle is down.
TIMEOUT_SECONDS = {"http": 10, "stdio": 30}
LANE_LIMITS = {
    "http": LaneLimits(working=8, patience_seconds=0.2, running=200),
    "stdio": LaneLimits(working=2, patience_seconds=3, running=32),
}

_LEVELS: dict[str, Level] = {Bundle.Health.HEALTHY: "INFO", Bundle.Health.DOWN: "ERROR"}


def _lease_of(bundle: Bundle) -> Lease:
    """Make a check's lease. It lasts until the next check, so a lost check is just skipped."""
    return Lease("next_check_at", timedelta(seconds=CHECK_SECONDS[transport_of(bundle)]))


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
    """Start the checks that are due. Each stores its own finding as soon as it has one."""
    for lane in LANES:
        lane.wake()


def next_due() -> datetime | None:
    return earliest_in(_checkable(Bundle.objects.all()), "next_check_at")


def _checkable(bundles: QuerySet[Bundle]) -> QuerySet[Bundle]:
    syncing = SyncJob.objects.unfinished().values("bundle")
    return bundles.filter(enabled=True).exclude(pk__in=syncing).exclude(kind=Bundle.Kind.CUSTOM)


def _claim_next(transport: str) -> Bundle | None:
    due = _checkable(bundles_on(transport)).filter(next_check_at__lte=timezone.now())
    while bundle := due.select_related("last_sync").order_by("next_check_at").first():
        unclaimed = Bundle.objects.filter(pk=bundle.pk, next_check_at__lte=timezone.now())
        if _lease_of(bundle).claim(unclaimed):
            return bundle
    return None


def _run_check(bundle: Bundle) -> None:
    try:
        health, detail = run_async(_check(bundle.spec(), bundle.etag), until_stopping)
    except Interrupted:
        return
    has_failed_sync = bundle.last_sync is not None and bundle.last_sync.failure
    stays_healthy = health == bundle.health == Bundle.Health.HEALTHY and not has_failed_sync
    # Most checks find nothing new, and their claim has already set the time of the next.
    if not stays_healthy:
        with background_write():
            _store_finding(bundle, health, detail)


async def _check(spec: BundleSpec, etag: str) -> tuple[str, str]:
    """Check one bundle. Returns its health, and a sentence with the details."""
    transport = transport_of(spec)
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


def _store_finding(checked: Bundle, health: str, detail: str) -> None:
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


LANES = [
    Lane("health check", limits, partial(_claim_next, transport), _run_check)
    for transport, limits in LANE_LIMITS.items()
]
