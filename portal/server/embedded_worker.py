"""The embedded mode's worker, which runs the Celery tasks in threads, with no broker.

It runs a periodic task only when that has something to do, so an idle portal costs next to nothing.
"""

import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Any

from celery import Celery
from django.db import connection
from django.utils import timezone

from registry.lib.lifecycle import release_connection, stopping

logger = logging.getLogger(__name__)

# Reads from the database when a task next has something to do. None is for never.
NextDue = Callable[[], datetime | None]


class DueTimes:
    """When each task is due. They are read again only after the database has been written to."""

    def __init__(self, next_due: Mapping[str, NextDue]) -> None:
        self._next_due = next_due
        self._times: dict[str, datetime | None] = {}
        self._data_version: int | None = None

    def due_tasks(self) -> list[str]:
        with connection.cursor() as cursor:
            # It changes when any other connection commits, in this process or in a command's.
            [data_version] = cursor.execute("PRAGMA data_version").fetchone()
        if data_version != self._data_version:
            self._times = {task: read() for task, read in self._next_due.items()}
            self._data_version = data_version
        now = timezone.now()
        return [task for task, due_at in self._times.items() if due_at and due_at <= now]


class EmbeddedWorker:
    def __init__(self, app: Celery, threads: int) -> None:
        self._app = app
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="task")
        self._unfinished: set[tuple[object, ...]] = set()
        self._lock = threading.Lock()

    def send(self, task: str, args: Sequence[Any] = ()) -> None:
        """Run a task in a thread, unless the very same is still waiting or running."""
        message = (task, *args)
        with self._lock:
            if message in self._unfinished:
                return
            self._unfinished.add(message)
        try:
            self._pool.submit(self._run, task, args)
        except RuntimeError:
            # Python takes no new work while it exits. The job stays queued in the database.
            if not stopping.is_set():
                raise

    def start_schedule(
        self, next_due: Mapping[str, NextDue], intervals: Mapping[str, float], tick_seconds: float
    ) -> None:
        """Run the tasks of `next_due` when they are due, and the others at their intervals."""
        arguments = [DueTimes(next_due), intervals, tick_seconds]
        threading.Thread(
            target=self._follow_schedule, args=arguments, name="beat", daemon=True
        ).start()

    def _follow_schedule(
        self, due_times: DueTimes, intervals: Mapping[str, float], tick_seconds: float
    ) -> None:
        next_runs = dict.fromkeys(intervals, timezone.now())
        while not stopping.is_set():
            now = timezone.now()
            for task, seconds in intervals.items():
                if next_runs[task] <= now:
                    next_runs[task] = now + timedelta(seconds=seconds)
                    self.send(task)
            try:
                for task in due_times.due_tasks():
                    self.send(task)
            except Exception:
                logger.exception("The schedule could not be read, and will be read again")
            stopping.wait(tick_seconds)
        connection.close()

    def _run(self, task: str, args: Sequence[Any]) -> None:
        try:
            if not stopping.is_set():
                self._app.tasks[task](*args)
        except Exception:
            logger.exception("The task %s failed", task)
        finally:
            release_connection()
            with self._lock:
                self._unfinished.remove((task, *args))
