"""The Celery app and its schedule, and the two ways to run a worker: embedded, or on its own."""

import atexit
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from celery import Celery
from celery.beat import Scheduler, Service
from celery.exceptions import SecurityWarning
from celery.signals import (
    task_postrun,
    worker_init,
    worker_process_shutdown,
    worker_ready,
    worker_shutting_down,
)

from portal.server.embedded_worker import EmbeddedWorker
from portal.server.process_log import print_notice, start_printing_live_log
from registry.lib import descriptors
from registry.lib.lifecycle import exit_now, release_connection, stopping

# Enough for one of each long task: embedding and pruning. Jobs that wait for servers have lanes.
WORKER_THREADS = 8
# How soon work that has become due is noticed.
TICK_SECONDS = 1
# Deleting old rows is never urgent.
PRUNE_SECONDS = 600


class PortalCelery(Celery):
    """Sends its messages to the broker, or straight to this process's embedded worker."""

    embedded_worker: EmbeddedWorker | None = None

    def send_task(
        self, name: str, args: Sequence[Any] | None = None, *more: Any, **options: Any
    ) -> Any:
        if self.embedded_worker is None:
            return super().send_task(name, args, *more, **options)
        return self.embedded_worker.send(name, args or ())


_import_path = list(sys.path)
app = PortalCelery("toolwharf", set_as_current=False)
# Celery adds the working directory, whose files would then shadow installed modules.
sys.path[:] = _import_path
app.set_default()
app.config_from_object("django.conf:settings", namespace="CELERY")
app.conf.imports = ["registry.tasks", "gateway.tasks", "testbench.tasks", "portal.tasks"]

_PRUNE_INTERVALS = dict.fromkeys(["registry.prune", "gateway.prune", "portal.prune"], PRUNE_SECONDS)
_SECONDS_BETWEEN_RUNS = {
    "registry.tick": TICK_SECONDS,
    "testbench.tick": TICK_SECONDS,
    "registry.deliver": TICK_SECONDS,
    "registry.check_health": 2 * TICK_SECONDS,
    **_PRUNE_INTERVALS,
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


@task_postrun.connect
def _release_connection(**kwargs: Any) -> None:
    release_connection()


@worker_init.connect
def _allow_many_jobs(**kwargs: Any) -> None:
    descriptors.raise_limit()


@worker_shutting_down.connect
def _interrupt_jobs(**kwargs: Any) -> None:
    # A sync that is cut short goes back to the queue, so the worker need not wait for it.
    stopping.set()


@worker_process_shutdown.connect
def _wait_for_jobs(**kwargs: Any) -> None:
    """Let the lanes' jobs store their state. A child of Celery's prefork pool joins no threads."""
    stopping.set()
    for thread in threading.enumerate():
        if not thread.daemon and thread is not threading.current_thread():
            thread.join()


class SleepingScheduler(Scheduler):
    """Keeps no file, unlike the default one, and sleeps until a task is due."""

    def adjust(self, n: float, drift: float = 0) -> float:
        # Celery's would wake 10 ms early, and spin until then.
        return n


def start_beat() -> None:
    """Start the scheduler in a thread. Several may run, since the database decides what is due."""
    beat = Service(app=app, max_interval=TICK_SECONDS, scheduler_cls=SleepingScheduler)
    threading.Thread(target=beat.start, name="beat", daemon=True).start()
    for task in ("registry.prune", "gateway.prune"):
        app.send_task(task)


def start_embedded_worker() -> None:
    """Start a worker and the scheduler in threads of the server's process."""
    for module in app.conf.imports:
        import_module(module)
    # Imported here, since Django must be set up first.
    from registry import tasks as registry_tasks
    from testbench import tasks as testbench_tasks

    worker = app.embedded_worker = EmbeddedWorker(app, WORKER_THREADS)
    next_due = registry_tasks.NEXT_DUE | testbench_tasks.NEXT_DUE
    worker.start_schedule(next_due, _PRUNE_INTERVALS, TICK_SECONDS)


def run_worker(*, with_beat: bool) -> None:
    """Run a worker as this process's main work, until a signal stops it."""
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
