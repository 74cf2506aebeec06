"""Jobs that hang delay no others."""

import json
import threading

import pytest
from django.utils import timezone

from registry.events import webhooks
from registry.models import Bundle, Delivery, SyncJob, Webhook
from registry.sync import health
from registry.sync.transports import bundles_on
from tests.servers.scripted import text
from tests.servers.web import DROP, Reply
from tests.support.waiting import WAIT_SECONDS, eventually

# More than a worker has threads for its tasks, and than any lane lets work at once.
HANGING = 12
LONG_AGO = "'2020-01-01 00:00:00'"
CALL = {"says": {"request": {"method": "tools/call", "params": {"name": "echo"}}}}


@pytest.fixture
def released():
    """What hangs waits for this."""
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def hang(released):
    return lambda request: released.wait(4 * WAIT_SECONDS) and DROP


def add_silent_bundles(portal, url):
    bundles = [
        {"bundleId": f"silent{number}", "url": url, "timeoutSeconds": 600}
        for number in range(HANGING)
    ]
    portal.ok("POST", "import", content=json.dumps({"bundles": bundles}))


def add_suite(portal, name, bundle_id):
    body = {"name": name, "cases": CALL, "bundleId": bundle_id}
    return f"/api/suites/{portal.ok('POST', '/api/suites', body)['id']}/runs"


def test_hanging_syncs_delay_no_sync_check_or_suite(portal, manifest, web, hang):
    web.routes["/silent"] = hang
    add_silent_bundles(portal, f"{web.origin}/silent")
    eventually(lambda: len(web.requests) == HANGING)

    portal.add_bundle("shop", url=manifest.url)
    assert portal.ok("POST", add_suite(portal, "Smoke", "shop"))["status"] == "passed"
    del manifest.routes["/manifest"]
    portal.sql(f"UPDATE registry_bundle SET next_check_at = {LONG_AGO}")
    eventually(lambda: portal.ok("GET", "bundles/shop")["health"] == "down")
    assert len(portal.sql("SELECT id FROM registry_syncjob WHERE status = 'running'")) == HANGING


def test_hanging_suites_delay_no_other_suite(portal, manifest, upstream, released):
    calls = []

    def hang_in_call(call):
        calls.append(call)
        released.wait(4 * WAIT_SECONDS)
        return text("late")

    upstream.handlers["tools/call"] = hang_in_call
    portal.add_bundle("silent", timeoutSeconds=600, **upstream.bundle)
    portal.add_bundle("shop", url=manifest.url)
    for number in range(5):
        portal.ok("POST", add_suite(portal, f"Silent {number}", "silent") + "?wait=0")
    eventually(lambda: len(calls) == 5)
    assert portal.ok("POST", add_suite(portal, "Smoke", "shop"))["status"] == "passed"
    released.set()
    eventually(lambda: not portal.sql("SELECT 1 FROM testbench_suiterun WHERE finished_at IS NULL"))


def test_a_finding_is_stored_while_other_checks_hang(database, web, hang, released, monkeypatch):
    monkeypatch.setitem(health.TIMEOUT_SECONDS, "http", 600)
    web.routes["/silent"] = hang
    paths = ["/silent"] * HANGING + ["/missing"]
    for number, path in enumerate(paths):
        Bundle.objects.create(bundle_id=f"b{number}", url=web.origin + path, timeout_seconds=600)
    SyncJob.objects.all().delete()
    Bundle.objects.update(next_check_at=timezone.now())
    health.check_due_bundles()
    try:
        eventually(Bundle.objects.filter(health="down").exists)
        assert Bundle.objects.filter(health="unknown").count() == HANGING
    finally:
        released.set()
        eventually(lambda: all(lane.is_idle for lane in health.LANES))


def test_a_hanging_receivers_backlog_delays_no_other(database, web, hang, released, monkeypatch):
    monkeypatch.setattr(webhooks, "SEND_SECONDS", 600)
    web.routes |= {"/silent": hang, "/quick": Reply()}
    silent = Webhook.objects.create(name="silent", url=f"{web.origin}/silent")
    quick = Webhook.objects.create(name="quick", url=f"{web.origin}/quick")
    hooks = [silent] * 300 + [quick] * 3
    Delivery.objects.bulk_create(Delivery(webhook=hook, payload={}) for hook in hooks)
    webhooks.send_due()
    try:
        eventually(lambda: quick.deliveries.filter(status="ok").count() == 3)
        assert len(web.received("/silent")) <= webhooks.MAX_CONCURRENT_PER_WEBHOOK
    finally:
        Webhook.objects.update(enabled=False)
        released.set()
        eventually(lambda: webhooks.LANE.is_idle)


def test_a_sync_that_somebody_awaits_goes_before_a_burst(database):
    for name in "abc":
        Bundle.objects.create(bundle_id=name, kind="custom")
    Bundle.objects.create(bundle_id="command", kind="mcp", command=["true"])
    SyncJob.objects.update(trigger="schedule")
    SyncJob.objects.request(Bundle.objects.get(bundle_id="c"), "request")

    def order_on(transport):
        jobs = iter(lambda: SyncJob.objects.claim_next(bundles_on(transport)), None)
        return [job.bundle.bundle_id for job in jobs]

    assert (order_on("http"), order_on("stdio")) == (["c", "a", "b"], ["command"])
