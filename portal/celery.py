"""The Celery app and its schedule, and the two ways to run a worker: embedded, or on its own."""

import atexit
import os
import sys
import threading
import warnings
from typing import Any

from celery import Celery
from celery.beat import Scheduler, Service
from celery.concurrency.thread import TaskPool
from celery.exceptions import SecurityWarning
from celery.signals import worker_ready, worker_shutting_down

from portal.server.process_log import print_notice, start_printing_live_log
from registry.lib.lifecycle import exit_now, stopping

# Syncs wait on networks and children, so threads serve them well.
WORKER_THREADS = 8
# How soon work that has become due is noticed.
TICK_SECONDS = 1
# Nothing waits for old rows to be deleted.
PRUNE_SECONDS = 600

_import_path = list(sys.path)
app = Celery("toolwharf", set_as_current=False)
# Celery adds the working directory, whose files would then shadow installed modules.
sys.path[:] = _import_path
app.set_default()
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.imports = ["registry.tasks", "gateway.tasks", "testbench.tasks", "portal.tasks"]

_SECONDS_BETWEEN_RUNS = {
    "registry.tick": TICK_SECONDS,
    "testbench.tick": TICK_SECONDS,
    "registry.deliver": TICK_SECONDS,
    "registry.check_health": 2 * TICK_SECONDS,
    "registry.prune": PRUNE_SECONDS,
    "gateway.prune": PRUNE_SECONDS,
    "portal.prune": PRUNE_SECONDS,
}
app.conf.beat_schedule = {
    # A periodic message that finds no free worker in time is dropped, not piled up.
    task: {"task": task, "schedule": seconds, "options": {"expires": 5 * seconds}}
    for task, seconds in _SECONDS_BETWEEN_RUNS.items()
}

WORKER_OPTIONS: dict[str, Any] = {
    "pool": "threads",
    "concurrency": WORKER_THREADS,
    "without_mingle": True,
    "without_gossip": True,
    "without_heartbeat": True,
}


class EmbeddedPool(TaskPool):
    """The embedded worker's threads. Its consumer is never stopped, and ends with the process."""

    def on_apply(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().on_apply(*args, **kwargs)
        except RuntimeError:
            # Python takes no new work while it exits. The job stays queued in the database.
            if stopping.is_set():
                return None
            raise


def start_beat() -> None:
    """Start the scheduler in a thread. Several may run, since the database decides what is due."""
    # The default scheduler writes a file to the working directory.
    beat = Service(app=app, max_interval=TICK_SECONDS, scheduler_cls=Scheduler)
    threading.Thread(target=beat.start, name="beat", daemon=True).start()
    for task in ("registry.prune", "gateway.prune"):
        app.send_task(task)


def start_embedded_worker() -> None:
    """Start a worker and the scheduler in threads of the server's process."""
    options: dict[str, Any] = WORKER_OPTIONS | {"pool": EmbeddedPool}
    # No prefetch limit: at one, the memory transport would pause for seconds.
    worker = app.WorkController(prefetch_multiplier=0, **options)
    threading.Thread(target=worker.start, name="worker", daemon=True).start()
    start_beat()


def run_worker(*, with_beat: bool) -> None:
    """Run a worker as this process's main work, until a signal stops it."""
    # A sync that is cut short goes back to the queue, so the worker need not wait for it.
    worker_shutting_down.connect(lambda **kwargs: stopping.set(), weak=False)
    worker_ready.connect(lambda **kwargs: print_notice("The worker is ready."), weak=False)
    # Celery warns about root because of pickle, which this app does not accept.
    os.environ.setdefault("C_FORCE_ROOT", "1")
    warnings.filterwarnings("ignore", category=SecurityWarning)
    worker = app.Worker(quiet=True, redirect_stdouts=False, **WORKER_OPTIONS)
    start_printing_live_log()
    if with_beat:
        start_beat()
    worker.start()
    if not worker.exitcode:
        atexit.register(exit_now)
