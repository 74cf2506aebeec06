"""Deleting the records that have passed their retention, beside the running portal."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.databases import SQLITE_FILE

# About a fifth of the records are older.
RETENTION_DAYS = 23
SAMPLE_SECONDS = 0.02
CLEAN_UP = f"""
import time
from gateway.models import Call
from gateway.tasks import prune
from registry.models import PortalSettings

settings = PortalSettings.current()
settings.call_retention_days = {RETENTION_DAYS}
settings.save()
expired = Call.objects.past_retention()
count = expired.count()
started = time.perf_counter()
while expired.exists():
    prune()
print(count, time.perf_counter() - started)
"""


def measure(run):
    if run.storage.is_postgresql:
        clean_up, about_log = _clean_up_postgresql, "Write-ahead log that is written"
    else:
        clean_up, about_log = _clean_up_sqlite, "The write-ahead log at its largest"
    outputs, log_bytes = zip(*map(clean_up, run.sites), strict=True)
    counts, seconds = zip(*(map(float, output.split()) for output in outputs), strict=True)
    assert all(counts), "No record had expired."
    run.report.heading("Clean-up", "small", "large")
    run.report.line("Records deleted", *counts, "")
    run.report.line("Time", *seconds, "s")
    run.report.line(about_log, *(size / 2**20 for size in log_bytes), "MiB")


def _clean_up_sqlite(site):
    site.portal.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    log = Path(site.portal.env["PORTAL_DATA_DIR"]) / f"{SQLITE_FILE}-wal"
    largest = 0
    with ThreadPoolExecutor() as pool:
        cleaning = pool.submit(site.run_python, CLEAN_UP)
        while not cleaning.done():
            time.sleep(SAMPLE_SECONDS)
            largest = max(largest, log.stat().st_size)
    return cleaning.result(), largest


def _clean_up_postgresql(site):
    def log_position():
        [row] = site.portal.sql("SELECT pg_current_wal_insert_lsn() - '0/0' AS position")
        return int(row["position"])

    before = log_position()
    return site.run_python(CLEAN_UP), log_position() - before
