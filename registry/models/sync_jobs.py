"""The jobs that sync bundles. A bundle has at most one that is queued and one that is running."""

from typing import Any, Self

from django.db import IntegrityError, models, transaction
from django.db.models import Case, Exists, F, OuterRef, Q, When
from django.utils import timezone

from registry.models.bundle_settings import BundleSettings
from registry.models.fields import JsonTextField
from registry.models.leases import LeasedJob, LeasedJobQuerySet
from registry.models.portal import PortalState

# Somebody is waiting for such a sync, so it goes before a burst of first or scheduled ones.
AWAITED_TRIGGERS = ("request", "admin", "connect", "edit")


class SyncJobQuerySet(LeasedJobQuerySet["SyncJob"]):
    def request(self, bundle: BundleSettings, trigger: str) -> "SyncJob":
        """Queue a sync, or find the one that is queued. It starts after any that is running."""
        with transaction.atomic():
            PortalState.lock()
            job, _ = self.get_or_create(
                bundle_id=bundle.pk, status=SyncJob.Status.QUEUED, defaults={"trigger": trigger}
            )
            if trigger in AWAITED_TRIGGERS and job.trigger not in AWAITED_TRIGGERS:
                job.trigger = trigger
                self.queued().filter(pk=job.pk).update(trigger=trigger)
            transaction.on_commit(job.dispatch)
        return job

    def claim(self, job_id: int) -> "SyncJob | None":
        """Start a job. Returns None if another worker has it, or has another job of its bundle."""
        try:
            with transaction.atomic():
                if not self.start(job_id, started_at=timezone.now(), attempts=F("attempts") + 1):
                    return None
                return self.get(pk=job_id)
        except IntegrityError:
            return None

    def claim_next(self, bundles: models.QuerySet[Any]) -> "SyncJob | None":
        """Start the oldest job of these bundles that can start. Awaited ones go first."""
        # Mostly there is none, and this query is much quicker to build than the next.
        if not self.queued().exists():
            return None
        its_bundle = bundles.filter(pk=OuterRef("bundle"))
        ready = self.queued().filter(Exists(its_bundle))
        ready = ready.exclude(bundle__in=self.running().values("bundle"))
        urgency = Case(When(trigger__in=AWAITED_TRIGGERS, then=0), default=1)
        job_ids = ready.order_by(urgency, "pk").values_list("pk", flat=True)
        while (job_id := job_ids.first()) is not None:
            if job := self.claim(job_id):
                return job
        return None


class SyncJob(LeasedJob):
    task_name = "registry.sync"
    noun = "Sync"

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

    def own_attempt(self) -> models.QuerySet[Self]:
        # A requeued job runs again, under another worker and with a higher count.
        return super().own_attempt().filter(attempts=self.attempts)
