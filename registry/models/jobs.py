import logging
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

from celery import current_app
from django.db import IntegrityError, models, transaction
from django.db.models import F, Q
from django.utils import timezone
from kombu.exceptions import OperationalError

from registry.models.fields import JsonTextField
from registry.models.portal import PortalState

if TYPE_CHECKING:
    from registry.models.bundles import Bundle

logger = logging.getLogger(__name__)

# A worker renews its lease far more often. Past it, the worker is taken to be dead.
LEASE = timedelta(seconds=20)


class SyncJobQuerySet(models.QuerySet["SyncJob"]):
    def queued(self) -> Self:
        return self.filter(status=SyncJob.Status.QUEUED)

    def running(self) -> Self:
        return self.filter(status=SyncJob.Status.RUNNING)

    def unfinished(self) -> Self:
        return self.filter(finished_at=None)

    def request(self, bundle: "Bundle", trigger: str) -> "SyncJob":
        """The bundle's one queued job, which starts only after any that is running."""
        with transaction.atomic():
            PortalState.lock()
            job, _ = self.get_or_create(
                bundle=bundle, status=SyncJob.Status.QUEUED, defaults={"trigger": trigger}
            )
            transaction.on_commit(job.dispatch)
        return job

    def claim(self, job_id: int) -> "SyncJob | None":
        """None if another worker has it, or has another job of its bundle."""
        now = timezone.now()
        try:
            with transaction.atomic():
                claimed = (
                    self.queued()
                    .filter(pk=job_id)
                    .update(
                        status=SyncJob.Status.RUNNING,
                        started_at=now,
                        lease_until=now + LEASE,
                        attempts=F("attempts") + 1,
                    )
                )
                return self.get(pk=job_id) if claimed else None
        except IntegrityError:
            return None


class SyncJob(models.Model):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        PUBLISHED = "published"
        UNCHANGED = "unchanged"
        HELD = "held"
        FAILED = "failed"

    class Failure(models.TextChoices):
        INVALID = "invalid"
        UNREACHABLE = "unreachable"

    bundle = models.ForeignKey("Bundle", models.CASCADE, related_name="jobs")
    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED)
    failure = models.CharField(max_length=20, choices=Failure, blank=True)
    trigger = models.CharField(max_length=20)
    problems = JsonTextField(default=list, blank=True)
    tool_count = models.PositiveIntegerField("tools", null=True)
    snapshot = models.ForeignKey("Snapshot", models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField("queued", default=timezone.now)
    started_at = models.DateTimeField("started", null=True)
    finished_at = models.DateTimeField("finished", null=True, db_index=True)
    attempts = models.PositiveIntegerField(default=0)
    # For a running job, the end of its lease. For a queued one, when to dispatch it again.
    lease_until = models.DateTimeField(default=timezone.now)

    objects = SyncJobQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["bundle", "status"],
                condition=Q(finished_at=None),
                name="one_queued_and_one_running_job_per_bundle",
            )
        ]

    def __str__(self) -> str:
        return f"Sync {self.pk} of {self.bundle}"

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None

    def dispatch(self) -> None:
        """Tell a worker. The row is the truth, so a lost or doubled message does no harm."""
        SyncJob.objects.queued().filter(pk=self.pk).update(lease_until=_lease_end())
        try:
            current_app.send_task("registry.sync", [self.pk], retry=False)
        except OperationalError as error:
            logger.warning("Sync %s waits for the job broker: %s", self.pk, error)

    def own_attempt(self) -> SyncJobQuerySet:
        """Empty once the job has been given to another worker."""
        return SyncJob.objects.running().filter(pk=self.pk, attempts=self.attempts)

    def renew_lease(self) -> bool:
        return bool(self.own_attempt().update(lease_until=_lease_end()))


def _lease_end() -> datetime:
    return timezone.now() + LEASE
