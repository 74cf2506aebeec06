"""Jobs in which a chat model writes example requests for tools, so that search finds them."""

from datetime import datetime
from typing import Any, Self

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import Max
from django.utils import timezone

from registry.models import Bundle, PortalState, Tool
from registry.models.leases import LeasedJob, LeasedJobQuerySet, earliest
from testbench.models.providers import ChatModel


class ExampleJobQuerySet(LeasedJobQuerySet["ExampleJob"]):
    def waiting(self) -> Self:
        return self.unfinished().filter(status=ExampleJob.Status.WAITING)

    def claim_next(self) -> "ExampleJob | None":
        job_ids = self.queued().order_by("pk").values_list("pk", flat=True)
        while (job_id := job_ids.first()) is not None:
            if self.start(job_id, attempt=models.F("attempt") + 1):
                return self.get(pk=job_id)
        return None

    def next_due(self) -> datetime | None:
        with_work = (job.lease_until for job in self.waiting() if job.tools_left().exists())
        return earliest(super().next_due(), *with_work)


class ExampleJob(LeasedJob):
    """A job for a bundle ends after its last tool. One with no bundle keeps taking new tools."""

    task_name = "testbench.write_examples"
    noun = "Example job"

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        WAITING = "waiting", "Waits for new tools"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled", "Stopped"

    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED)
    bundle = models.ForeignKey(
        Bundle,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="A job with no bundle writes examples for every new tool, until it is stopped.",
    )
    model = models.ForeignKey(
        ChatModel,
        models.SET_NULL,
        null=True,
        related_name="+",
        help_text="Its provider gets each tool's name, description and parameters.",
    )
    model_name = models.TextField("model", editable=False)
    replaces = models.BooleanField(
        "write anew",
        default=False,
        help_text="Also replace earlier model-written examples. Any edits to those are lost.",
    )
    created_at = models.DateTimeField("started", default=timezone.now, editable=False)
    attempt = models.PositiveIntegerField(default=0, editable=False)
    # Tools are taken in the order of their IDs, so that another worker can go on from this one.
    last_tool_id = models.BigIntegerField(default=0, editable=False)
    written = models.PositiveIntegerField(default=0, editable=False)
    # Tools for which the model gave no list of requests.
    skipped = models.PositiveIntegerField(default=0, editable=False)
    input_tokens = models.BigIntegerField(default=0, editable=False)
    output_tokens = models.BigIntegerField(default=0, editable=False)
    # In dollars. Null if the model has no prices, or its provider does not count tokens.
    cost = models.FloatField(null=True, editable=False)
    problem = models.TextField(blank=True, editable=False)

    objects = ExampleJobQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Examples for {self.bundle or 'every new tool'} by {self.model_name}"

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        if self._state.adding:
            self.model_name = str(self.model)
            if self.bundle is None:
                self.last_tool_id = Tool.objects.aggregate(last=Max("pk", default=0))["last"]
            transaction.on_commit(self.dispatch)
        super().save(*args, **kwargs)

    def clean(self) -> None:
        """Call this in the transaction that saves, so that a double click starts one job."""
        PortalState.lock()
        if ExampleJob.objects.unfinished().filter(bundle=self.bundle).exclude(pk=self.pk).exists():
            whom = self.bundle or "every new tool"
            raise ValidationError({"bundle": f"There is a job for {whom} already. Stop it first."})

    @property
    def total(self) -> int:
        """How many tools it has done, plus those that are left, or were when it ended early."""
        has_more = self.status != self.Status.SUCCEEDED and (self.bundle_id or not self.is_finished)
        return self.written + self.skipped + (self.tools_left().count() if has_more else 0)

    def tools_left(self) -> models.QuerySet[Tool]:
        tools = Tool.objects.published().filter(pk__gt=self.last_tool_id).order_by("pk")
        if self.bundle_id:
            tools = tools.filter(bundle=self.bundle_id)
        return tools if self.replaces else tools.filter(written_examples=[])

    def own_attempt(self) -> models.QuerySet[Self]:
        return super().own_attempt().filter(attempt=self.attempt)

    def cancel(self) -> bool:
        """Stop the job, and keep what it has written. Returns False if it has ended already."""
        unfinished = self._row().filter(finished_at=None)
        return bool(unfinished.update(status=self.Status.CANCELLED, finished_at=timezone.now()))
