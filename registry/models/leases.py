"""Leases: how a worker gets a job to itself, and how a dead worker's job is taken back.

A lease is a time in a column of the job's row. A worker claims the row by a conditional update,
which only one worker can win. If it dies, the time passes and the row is free again. So the state
of every job is in the database, which is also the queue. A message only tells a worker to look
there sooner than its next tick would, so the job broker may lose or repeat it.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self, TypeVar

from celery import current_app
from django.db import models
from django.db.models import Min
from django.utils import timezone
from kombu.exceptions import OperationalError

logger = logging.getLogger(__name__)

Rows = TypeVar("Rows", bound=models.QuerySet[Any])
Job = TypeVar("Job", bound="LeasedJob")

QUEUED = "queued"
RUNNING = "running"


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)


def earliest_in(rows: models.QuerySet[Any], column: str) -> datetime | None:
    time: datetime | None = rows.aggregate(time=Min(column))["time"]
    return time


@dataclass(frozen=True)
class Lease:
    """A kind of lease: the column that holds its end, and how long it lasts unless renewed."""

    column: str
    duration: timedelta

    def end(self) -> datetime:
        """When a lease that starts now ends."""
        return timezone.now() + self.duration

    def expired(self, rows: Rows) -> Rows:
        return rows.filter(**{f"{self.column}__lte": timezone.now()})

    def claim(self, free: models.QuerySet[Any], **changes: Any) -> bool:
        """Take the lease, and write the changes with it. Returns whether this worker got it.

        `free` must select the row only while no worker has it, and so not after this claim.
        It must not join another table: PostgreSQL would then let two workers win.
        """
        return bool(free.update(**{self.column: self.end()}, **changes))

    def renew(self, held: models.QuerySet[Any], **changes: Any) -> bool:
        """Extend the lease. Returns False if `held`, the worker's own row, no longer matches."""
        return self.claim(held, **changes)

    def release(
        self, held: models.QuerySet[Any], *, after: timedelta = timedelta(0), **changes: Any
    ) -> None:
        """Let the next worker claim the row, at once or after a pause."""
        held.update(**{self.column: timezone.now() + after}, **changes)


# A worker renews it every second or two, so one that lets it expire is taken to be dead.
JOB_LEASE = Lease("lease_until", timedelta(seconds=20))


class LeasedJobQuerySet(models.QuerySet[Job]):
    def queued(self) -> Self:
        # The status has no index, but finished_at has one, and few jobs are unfinished.
        return self.unfinished().filter(status=QUEUED)

    def running(self) -> Self:
        return self.unfinished().filter(status=RUNNING)

    def unfinished(self) -> Self:
        return self.filter(finished_at=None)

    def start(self, job_id: int, **changes: Any) -> bool:
        """Make a queued job this worker's. Returns False if it is no longer queued."""
        return JOB_LEASE.claim(self.queued().filter(pk=job_id), status=RUNNING, **changes)

    def rescue(self, take_back: Callable[[Job], None]) -> None:
        """Pass each dead worker's job to `take_back`."""
        for job in JOB_LEASE.expired(self.running()):
            take_back(job)

    def next_due(self) -> datetime | None:
        """When a job next needs a worker: now if one is queued, or else when a lease ends."""
        if self.queued().exists():
            return timezone.now()
        return earliest_in(self.running(), JOB_LEASE.column)

    def expire_leases(self) -> None:
        """Free every job. For the embedded mode, whose worker and queue end with the process."""
        JOB_LEASE.release(self.unfinished())


class LeasedJob(models.Model):
    """A job with a row of its own, which is queued, then runs under a lease, and then ends."""

    # The Celery task that is called with the job's ID.
    task_name: ClassVar[str]
    # What the process log calls such a job.
    noun: ClassVar[str]

    # A subclass redefines it with its choices, which add the ways in which the job can end.
    status = models.CharField(max_length=20, default=QUEUED)
    finished_at = models.DateTimeField(null=True, db_index=True)
    # The end of a running job's lease.
    lease_until = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None

    def dispatch(self) -> None:
        """Tell a worker of the job. If the message is lost, the next tick finds the job."""
        try:
            current_app.send_task(self.task_name, [self.pk], retry=False)
        except OperationalError as error:
            logger.warning("%s %s waits for the job broker: %s", self.noun, self.pk, error)

    def own_attempt(self) -> models.QuerySet[Self]:
        """Select the job's row, but only while the worker with this copy still has the job."""
        return self._row().filter(status=RUNNING)

    def renew_lease(self, **progress: Any) -> bool:
        """Keep the job, and write its progress. Returns False if it has been taken away."""
        return JOB_LEASE.renew(self.own_attempt(), **progress)

    def _row(self) -> models.QuerySet[Self]:
        return type(self)._default_manager.filter(pk=self.pk)
