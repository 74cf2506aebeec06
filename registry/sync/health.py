"""Health checks: whether each bundle answers, between its syncs."""

import time
from collections import deque
from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from registry.events.live_log import Level, log
from registry.lib import limits
from registry.lib.jsontext import storable
from registry.lib.lanes import Lane, LaneLimits
from registry.lib.threads import Interrupted, run_async, until_stopping
from registry.models import Bundle, PortalSettings, SyncJob
from registry.models.background_writes import background_write
from registry.models.leases import Lease, earliest_in
from registry.models.webhooks import announce
from registry.protocol.failures import HttpRefusal, NotAuthorized, UpstreamFailure, as_sentence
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
# The query for a due bundle costs as much as its check, so several are read at once.
READ_AHEAD = 20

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


def concerns_one_account(spec: BundleSpec, failure: UpstreamFailure) -> bool:
    """Whether the failure is only a refusal of the account that syncs and checks use.

    Where each user has an account of their own, the server is then up, and the others can call it.
    """
    is_refusal = isinstance(failure, NotAuthorized) or (
        isinstance(failure, HttpRefusal) and failure.status in (401, 403)
    )
    return is_refusal and spec.auth is not None and spec.auth.is_personal


def check_due_bundles() -> None:
    """Start the checks that are due. Each stores its own finding as soon as it has one."""
    for queue in _QUEUES.values():
        queue.may_have_unread = True
    for lane in LANES:
        lane.wake()


def next_due() -> datetime | None:
    return earliest_in(_checkable(Bundle.objects.all()), "next_check_at")


def _checkable(bundles: QuerySet[Bundle]) -> QuerySet[Bundle]:
    syncing = SyncJob.objects.unfinished().values("bundle")
    return bundles.filter(enabled=True).exclude(pk__in=syncing).exclude(kind=Bundle.Kind.CUSTOM)


class _Check(NamedTuple):
    bundle: Bundle
    # It is read for many checks at once, so that a check that finds nothing new makes no query.
    portal_timeout: float


class _DueChecks:
    """The queue of one lane, from which only that lane's thread claims."""

    def __init__(self, transport: str) -> None:
        self.may_have_unread = False
        self._transport = transport
        self._read_ahead: deque[_Check] = deque()

    def claim_next(self) -> _Check | None:
        while self._read_ahead or self.may_have_unread:
            if not self._read_ahead:
                self._read()
                continue
            check = self._read_ahead.popleft()
            if _claim(check.bundle):
                return check
        return None

    def _read(self) -> None:
        self.may_have_unread = False
        due = _checkable(bundles_on(self._transport)).filter(next_check_at__lte=timezone.now())
        if bundles := due.select_related("last_sync").order_by("next_check_at")[:READ_AHEAD]:
            portal_timeout = PortalSettings.current().call_timeout_seconds
            self._read_ahead.extend(_Check(bundle, portal_timeout) for bundle in bundles)
        if len(bundles) == READ_AHEAD:
            self.may_have_unread = True


def _claim(bundle: Bundle) -> bool:
    unchanged = Bundle.objects.filter(
        pk=bundle.pk, version=bundle.version, next_check_at__lte=timezone.now()
    )
    return _lease_of(bundle).claim(unchanged)


def _run_check(check: _Check) -> None:
    bundle = check.bundle
    spec = bundle.spec(check.portal_timeout)
    try:
        health, detail = run_async(_check(spec, bundle.etag), until_stopping)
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
        if concerns_one_account(spec, failure):
            return Bundle.Health.HEALTHY, ""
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
            # It may have come back with other tools, so sync now and not after the back-off.
            SyncJob.objects.request(bundle, "recovery")
        if last_sync.failure:
            health = Bundle.Health.DEGRADED
            detail = last_sync.problems[0]["message"]
    set_health(bundle, health, detail)


_QUEUES = {transport: _DueChecks(transport) for transport in LANE_LIMITS}
LANES = [
    Lane("health check", LANE_LIMITS[transport], queue.claim_next, _run_check)
    for transport, queue in _QUEUES.items()
]
