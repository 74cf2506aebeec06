"""Lanes run the jobs that talk to other servers, so that a job that hangs delays no other.

Each kind of job has a lane, and each job a thread. A lane claims its jobs from the database, a
few at a time. A job that only waits for its server stops counting, and the next starts beside it.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from registry.lib.lifecycle import release_connection, stopping
from registry.lib.waiting import Activity, this_thread

logger = logging.getLogger(__name__)

Job = TypeVar("Job")


@dataclass(frozen=True)
class LaneLimits:
    # How many jobs may work at once.
    working: int
    # A job that has waited this long for its server no longer counts as working.
    patience_seconds: float
    # How many jobs may run at once, with those that wait. Each has a thread and a few descriptors.
    running: int


class Lane(Generic[Job]):
    """Runs one kind of job in this process. While there are none, it has no thread."""

    def __init__(
        self,
        name: str,
        limits: LaneLimits,
        claim_next: Callable[[], Job | None],
        run: Callable[[Job], None],
    ) -> None:
        """`claim_next` takes a job that is ready for this worker, or returns None."""
        self._name = name
        self._limits = limits
        self._claim_next = claim_next
        self._run = run
        self._changed = threading.Condition()
        self._running: dict[Activity, Job] = {}
        self._is_starting_jobs = False
        self._was_woken = False

    def wake(self) -> None:
        """Start the jobs that are ready, as there is room for them. This returns at once."""
        with self._changed:
            self._was_woken = True
            self._changed.notify_all()
            if not self._is_starting_jobs and not stopping.is_set():
                self._start_thread(self._start_jobs)
                self._is_starting_jobs = True

    def running_jobs(self) -> list[Job]:
        with self._changed:
            return list(self._running.values())

    @property
    def is_idle(self) -> bool:
        with self._changed:
            return not (self._running or self._is_starting_jobs)

    def _start_thread(self, work: Callable[..., None], *args: object) -> None:
        # Not a daemon, so that a job can store its state before the process ends.
        threading.Thread(target=work, args=args, name=self._name, daemon=False).start()

    def _start_jobs(self) -> None:
        while self._should_look_for_jobs():
            try:
                while self._wait_for_room() and (job := self._claim_next()) is not None:
                    self._start_job(job)
            except Exception:
                logger.exception("No %s could be started; the next tick tries again", self._name)
            finally:
                release_connection()

    def _should_look_for_jobs(self) -> bool:
        """Whether the lane was woken since it last looked. If not, this thread is done."""
        with self._changed:
            self._is_starting_jobs = self._was_woken and not stopping.is_set()
            self._was_woken = False
            return self._is_starting_jobs

    def _wait_for_room(self) -> bool:
        """Wait until another job may start. Returns False if the process stops first."""
        with self._changed:
            while not stopping.is_set():
                if self._has_room():
                    return True
                self._changed.wait(self._limits.patience_seconds / 4)
        return False

    def _has_room(self) -> bool:
        limits = self._limits
        working = [each for each in self._running if not each.has_waited(limits.patience_seconds)]
        return len(working) < limits.working and len(self._running) < limits.running

    def _start_job(self, job: Job) -> None:
        activity = Activity()
        with self._changed:
            self._start_thread(self._run_job, job, activity)
            self._running[activity] = job

    def _run_job(self, job: Job, activity: Activity) -> None:
        this_thread.activity = activity
        try:
            self._run(job)
        except Exception:
            logger.exception("A %s failed unexpectedly", self._name)
        finally:
            release_connection()
            with self._changed:
                del self._running[activity]
                # Another job may have waited for this one, such as its bundle's next sync.
                self.wake()
