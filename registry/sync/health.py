"""Whether each bundle answers, checked between its syncs."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from registry.events.live_log import Level, log
from registry.lib import limits
from registry.lib.jsontext import storable
from registry.lib.threads import Interrupted, run_async, until_stopping
from registry.models import Bundle, PortalState, SyncJob
from registry.models.webhooks import announce
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.sources.spec import BundleSpec
from registry.sync.connecting import temporary_source

# Checking a stdio bundle starts its process, so that is done less often and may take longer.
CHECK_SECONDS = {"http": 30, "stdio": 120}
SLOW_SECONDS = {"http": 2, "stdio": 10}
PATIENCE_SECONDS = {"http": 10, "stdio": 30}
AT_ONCE = {"http": 50, "stdio": 2}

_LEVELS: dict[str, Level] = {Bundle.Health.HEALTHY: "INFO", Bundle.Health.DOWN: "ERROR"}


def _way(command: object) -> str:
    return "stdio" if command else "http"


def _next_check(bundle: Bundle) -> datetime:
    return timezone.now() + timedelta(seconds=CHECK_SECONDS[_way(bundle.command)])


def set_health(bundle: Bundle, health: str, detail: str = "") -> None:
    """Logs each finding but a bundle's staying healthy."""
    spec = bundle.spec()
    detail = storable(spec.redactor.text(detail))
    if not health == bundle.health == Bundle.Health.HEALTHY:
        message = f"Bundle '{bundle.bundle_id}' is {health}."
        log.write(
            _LEVELS.get(health, "WARN"), "health", message, detail=detail, bundle_id=spec.bundle_id
        )
    if (is_down := health == Bundle.Health.DOWN) != (bundle.health == Bundle.Health.DOWN):
        text = f"The bundle '{spec.bundle_id}' " + (
            f"is down: {detail}" if is_down else "answers again."
        )
        page = f"/admin/registry/bundle/{bundle.pk}/change/"
        announce(
            "bundle.down" if is_down else "bundle.recovered", text, page, bundleId=spec.bundle_id
        )
    bundle.set_state(health=health, health_detail=detail, next_check_at=_next_check(bundle))


def check_due_bundles() -> None:
    """All in one worker thread, so that bundles that hang cannot hold up syncs."""
    busy = SyncJob.objects.unfinished().values("bundle")
    due = Bundle.objects.filter(enabled=True, next_check_at__lte=timezone.now()).exclude(
        pk__in=busy
    )
    claimed = [
        bundle
        for bundle in due.exclude(kind=Bundle.Kind.CUSTOM)
        if due.filter(pk=bundle.pk).update(next_check_at=_next_check(bundle))
    ]
    if not claimed:
        return
    with suppress(Interrupted):
        findings = run_async(
            _check_all([(bundle.spec(), bundle.etag) for bundle in claimed]), until_stopping
        )
        for bundle, (health, detail) in zip(claimed, findings, strict=True):
            _note(bundle, health, detail)


async def _check_all(targets: list[tuple[BundleSpec, str]]) -> list[tuple[str, str]]:
    places = {way: asyncio.Semaphore(count) for way, count in AT_ONCE.items()}

    async def check(spec: BundleSpec, etag: str) -> tuple[str, str]:
        async with places[_way(spec.command)]:
            return await _check(spec, etag)

    return await asyncio.gather(*(check(spec, etag) for spec, etag in targets))


async def _check(spec: BundleSpec, etag: str) -> tuple[str, str]:
    way = _way(spec.command)
    impatient = replace(spec, timeout=min(spec.timeout, PATIENCE_SECONDS[way]))
    started = time.monotonic()
    try:
        async with temporary_source(impatient, limits.MAX_CALL_SECONDS) as source:
            await source.check(etag)
            seconds = time.monotonic() - started
    except UpstreamFailure as failure:
        return Bundle.Health.DOWN, as_sentence(failure)
    if seconds >= SLOW_SECONDS[way]:
        return Bundle.Health.SLOW, f"It took {seconds:.1f} s to answer."
    return Bundle.Health.HEALTHY, ""


@transaction.atomic
def _note(checked: Bundle, health: str, detail: str) -> None:
    PortalState.lock()
    # An edit or a sync that came meanwhile knows better.
    same = Bundle.objects.filter(pk=checked.pk, version=checked.version)
    bundle = same.select_related("last_sync").first()
    if bundle is None or bundle.last_sync_id != checked.last_sync_id:
        return
    if health != Bundle.Health.DOWN and (job := bundle.last_sync):
        if bundle.health == Bundle.Health.DOWN and bundle.sync_interval_seconds:
            # It may have come back changed, and need not wait out its back-off.
            SyncJob.objects.request(bundle, "recovery")
        if job.failure:
            health, detail = Bundle.Health.DEGRADED, job.problems[0]["message"]
    set_health(bundle, health, detail)
