"""Celery's own command, which docs/upgrading.md promises beside `toolwharf worker`."""

import sys

import pytest

from tests.support.waiting import WAIT_SECONDS, eventually


@pytest.mark.production
@pytest.mark.slow
def test_a_prefork_worker_syncs_and_puts_back_what_it_cannot_finish(new_portal, manifest, web):
    portal = new_portal(DJANGO_SETTINGS_MODULE="portal.settings", C_FORCE_ROOT="1")
    portal.start(worker=False)
    command = [sys.executable, "-m", "celery", "-A", "portal.celery:app", "worker", "-c", "1"]
    portal.worker = worker = portal.spawn(*command)
    web.routes["/silent"] = web.hang
    silent = {"bundleId": "silent", "url": f"{web.origin}/silent", "timeoutSeconds": 600}
    portal.ok("POST", "bundles", silent)
    portal.add_bundle("shop", url=manifest.url)
    eventually(lambda: web.requests)

    worker.terminate()
    assert worker.wait(WAIT_SECONDS) == 0
    unfinished = portal.sql("SELECT status FROM registry_syncjob WHERE finished_at IS NULL")
    assert unfinished == [{"status": "queued"}]
    assert "Traceback" not in portal.output
