"""The embedded worker, which runs a periodic task only when that has something to do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from portal.celery import app
from portal.server import embedded_worker
from portal.server.embedded_worker import DueTimes, EmbeddedWorker
from registry import tasks as registry_tasks
from registry.models import Bundle
from registry.sync.running import run_job
from testbench import tasks as testbench_tasks


def in_another_connection(write):
    def run():
        write()
        connection.close()

    with ThreadPoolExecutor() as pool:
        pool.submit(run).result()


@pytest.mark.once
def test_an_idle_tick_runs_no_task_and_reads_no_table(database, manifest, monkeypatch):
    run_job(Bundle.objects.create(bundle_id="shop", url=manifest.url).jobs.get().pk)
    now = timezone.now()
    Bundle.objects.update(next_check_at=now + timedelta(hours=1), next_sync_at=None)
    due_times = DueTimes(registry_tasks.NEXT_DUE | testbench_tasks.NEXT_DUE)
    assert due_times.due_tasks() == []
    with CaptureQueriesContext(connection) as queries:
        assert due_times.due_tasks() == []
    assert [query["sql"] for query in queries] == ["PRAGMA data_version"]

    in_another_connection(lambda: Bundle.objects.update(next_sync_at=now))
    assert due_times.due_tasks() == ["registry.tick"]
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(hours=2))
    assert due_times.due_tasks() == ["registry.tick", "registry.check_health"]


def test_a_job_that_arrives_while_python_exits_is_dropped_quietly(monkeypatch):
    stopping = threading.Event()
    monkeypatch.setattr(embedded_worker, "stopping", stopping)
    worker = EmbeddedWorker(app, threads=1)
    worker._pool.shutdown()
    with pytest.raises(RuntimeError, match="after shutdown"):
        worker.send("registry.sync", [1])
    stopping.set()
    worker.send("registry.sync", [2])
