"""Health checks."""

import pytest
from django.utils import timezone

from registry.events.live_log import log
from registry.models import Bundle, SyncJob
from registry.sync import health
from registry.sync.running import run_job
from tests.servers import rough_stdio
from tests.support.waiting import eventually


def check():
    Bundle.objects.update(next_check_at=timezone.now())
    health.check_due_bundles()
    eventually(lambda: all(lane.is_idle for lane in health.LANES))
    return Bundle.objects.get().health


def synced(**fields):
    run_job(Bundle.objects.create(bundle_id="shop", **fields).jobs.get().pk)


def test_a_check_logs_slow_and_down_and_a_recovery_starts_a_sync(database, manifest, monkeypatch):
    synced(url=manifest.url)
    log.clear()
    assert (check(), log.after()) == ("healthy", [])
    monkeypatch.setitem(health.SLOW_SECONDS, "http", 0)
    assert check() == "slow"
    served = manifest.routes.pop("/manifest")
    assert (check(), SyncJob.objects.queued().count()) == ("down", 0)
    manifest.routes["/manifest"] = served
    monkeypatch.setitem(health.SLOW_SECONDS, "http", 60)
    assert (check(), SyncJob.objects.queued().get().trigger) == ("healthy", "recovery")
    assert [(entry.level, entry.message) for entry in log.after()] == [
        ("WARN", "Bundle 'shop' is slow."),
        ("ERROR", "Bundle 'shop' is down."),
        ("INFO", "Bundle 'shop' is healthy."),
    ]


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_server_that_wants_the_handshake_first_is_healthy(database, new_upstream, transport):
    upstream = new_upstream("legacy")
    synced(
        **upstream.bundle
        if transport == "http"
        else {"kind": "mcp", "command": rough_stdio.command("strict")}
    )
    Bundle.objects.update(health="unknown")
    assert (check(), upstream.sessions) == ("healthy", {})


def test_an_answer_does_not_hide_an_invalid_manifest(database, manifest):
    manifest.document["bundleId"] = "other"
    synced(url=manifest.url)
    assert check() == "degraded"


def test_due_bundles_are_read_many_at_a_time_and_each_is_checked_once(database, web, monkeypatch):
    monkeypatch.setattr(health, "READ_AHEAD", 4)
    Bundle.objects.bulk_create(
        Bundle(bundle_id=f"shop-{n}", url=f"{web.origin}/{n}", next_check_at=timezone.now())
        for n in range(10)
    )
    reads = []
    checkable = health._checkable
    monkeypatch.setattr(health, "_checkable", lambda rows: reads.append(rows) or checkable(rows))
    health.check_due_bundles()
    eventually(lambda: all(lane.is_idle for lane in health.LANES))
    assert sorted(request.path for request in web.requests) == [f"/{n}" for n in range(10)]
    # Three for the URLs, and one that finds no command.
    assert len(reads) == 4


def test_checks_run_on_a_schedule(portal, upstream):
    portal.add_bundle("up", **upstream.bundle)
    upstream.stop()
    portal.sql("UPDATE registry_bundle SET next_check_at = '2020-01-01 00:00:00'")
    eventually(lambda: portal.ok("GET", "bundles/up")["health"] == "down")
