from datetime import timedelta
from typing import Self

from django.db import models
from django.utils import timezone

from registry.access import Access
from registry.models import PortalSettings


class CallQuerySet(models.QuerySet["Call"]):
    def listed_for(self, access: Access) -> Self:
        return self.all() if access.every_call() else self.filter(caller_id=access.caller.id)

    def open_to(self, access: Access) -> Self:
        shared = self.filter(is_shared=True) if access.shared_calls() else self.none()
        return self.all() if access.every_call() else self.listed_for(access) | shared

    def past_retention(self) -> Self:
        kept_for = timedelta(days=PortalSettings.current().call_retention_days)
        return self.filter(started_at__lt=timezone.now() - kept_for)


class Call(models.Model):
    """Holds names, not references, so that it outlives its key, route and bundle."""

    class Outcome(models.TextChoices):
        OK = "ok", "OK"
        TOOL_ERROR = "tool_error", "Tool error"
        ERROR = "error", "Protocol error"
        FAILED = "failed", "Upstream failed"
        TIMEOUT = "timeout", "Timed out"
        CANCELLED = "cancelled", "Cancelled"
        INPUT_REQUIRED = "input_required", "Asked for input"

    id = models.UUIDField(primary_key=True)
    started_at = models.DateTimeField("started", db_index=True)
    caller_id = models.CharField("caller ID", max_length=64)
    caller_name = models.CharField("caller", max_length=200)
    route_key = models.CharField("route", max_length=64, blank=True)
    bundle_id = models.CharField("bundle", max_length=64)
    method = models.CharField(max_length=64)
    name = models.TextField()
    exposed_name = models.TextField()
    duration_ms = models.FloatField("duration (ms)")
    outcome = models.CharField(max_length=20, choices=Outcome)
    # JSON, redacted. One that was cut is no longer valid JSON. Empty if the bundle keeps none.
    arguments = models.TextField(blank=True)
    reply = models.TextField(blank=True)
    # Whether the arguments are stored exactly as they were sent.
    replayable = models.BooleanField()
    # Whether any signed-in user who has its link may open it.
    is_shared = models.BooleanField(default=False)

    objects = CallQuerySet.as_manager()

    class Meta:
        ordering = ["-started_at"]
        indexes = [models.Index(fields=["caller_id", "started_at"])]

    def __str__(self) -> str:
        return self.exposed_name
