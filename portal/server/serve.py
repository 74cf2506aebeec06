"""`toolwharf serve`, from a bound socket to a running portal."""

import atexit
import os
import socket
import threading
import time

from django.conf import settings
from django.db import connection

from portal.demo import registration as demo
from portal.server import asgi_servers
from portal.server.application import Portal, store_shared_state
from portal.server.process_log import print_notice
from portal.server.seed import seed_from_environment
from portal.server.single_server import claim_data_folder
from portal.server.sqlite.base import close_idle_connections
from portal.server.startup import one_process_at_a_time
from portal.signin import links
from registry.lib.lifecycle import exit_now, stopping
from registry.models import Bundle, SyncJob
from registry.sync.running import run_job
from registry.sync.scheduling import resume_after_restart
from testbench.models import ExampleJob, SuiteRun

# A bundle that a start creates should have its tools by the first request, if its server is quick.
FIRST_SYNC_SECONDS = 5
# The portal does not serve meanwhile, so it looks often.
POLL_SECONDS = 0.02


def serve_portal(listener: socket.socket, bound_url: str, *, server: str, with_demo: bool) -> None:
    if settings.IS_LOCAL:
        settings.PUBLIC_URL = bound_url
    if settings.IS_EMBEDDED:
        # First, since what follows takes every running job for one that a crash has left behind.
        with one_process_at_a_time():
            claim_data_folder(settings.PUBLIC_URL)
        resume_after_restart()
        SuiteRun.objects.expire_leases()
        ExampleJob.objects.expire_leases()
    lines = [f"Toolwharf is running at {settings.PUBLIC_URL}/"]
    with one_process_at_a_time():
        store_shared_state()
        bundles = seed_from_environment(os.environ)
        if with_demo:
            bundles += demo.start()
        # Last, so that a start that fails does not use up the only link.
        lines += links.notices_for_this_start()
    _sync_briefly(bundles)
    if with_demo:
        lines += ["", *demo.welcome_lines(bundles)]
    connection.close()
    run = asgi_servers.run_daphne if server == "daphne" else asgi_servers.run_uvicorn
    run(Portal(), listener, lambda: print_notice(*lines))
    # These run once the worker's threads have ended, the second one first.
    atexit.register(exit_now)
    atexit.register(close_idle_connections)


def _sync_briefly(bundles: list[Bundle]) -> None:
    """Sync the bundles in threads, since no worker may be running yet, and wait a short while."""
    job_ids = [SyncJob.objects.request(bundle, "start").pk for bundle in bundles if bundle.enabled]
    for job_id in job_ids:
        threading.Thread(target=_run_job, args=[job_id], daemon=True).start()
    deadline = time.monotonic() + FIRST_SYNC_SECONDS
    while SyncJob.objects.unfinished().filter(pk__in=job_ids) and time.monotonic() < deadline:
        stopping.wait(POLL_SECONDS)


def _run_job(job_id: int) -> None:
    try:
        run_job(job_id)
    finally:
        connection.close()
