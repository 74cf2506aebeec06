"""Call records, and the replica to which each caller is assigned."""

from datetime import timedelta
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from registry.access.decisions import Access
from registry.models import PortalSettings

HOME_KEPT_FOR = timedelta(days=2)


class CallQuerySet(models.QuerySet["Call"]):
    def own(self, access: Access) -> Self:
        """The caller's calls. A user's include their keys' and tokens'; an admin gets all."""
        caller = access.caller
        if access.may_read_all_calls():
            return self.all()
        return self.filter(Q(user_id=caller.user_id) if caller.is_user else Q(caller_id=caller.id))

    def open_to(self, access: Access) -> Self:
        """The caller's own calls, and those that are shared with its teams."""
        if access.may_read_all_calls() or not (teams := access.team_ids()):
            return self.own(access)
        return self.own(access) | self.filter(team_id__in=teams)

    def past_retention(self) -> Self:
        kept_for = timedelta(days=PortalSettings.current().call_retention_days)
        return self.filter(started_at__lt=timezone.now() - kept_for)


class Call(models.Model):
    """The record of one call. It holds names, so that it outlives its key, route and bundle."""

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
    # The person behind the caller.
    user_id = models.BigIntegerField(null=True)
    # The team with which it is shared. The calls of a team's key are, from the start.
    team_id = models.BigIntegerField(null=True)

    objects = CallQuerySet.as_manager()

    class Meta:
        ordering = ["-started_at"]
        indexes = [
            models.Index(fields=["caller_id", "started_at"]),
            models.Index(
                fields=["user_id", "started_at"],
                name="calls_of_a_user",
                condition=Q(user_id__isnull=False),
            ),
            models.Index(
                fields=["team_id", "started_at"],
                name="calls_of_a_team",
                condition=Q(team_id__isnull=False),
            ),
        ]

    def __str__(self) -> str:
        return self.exposed_name


class HomeQuerySet(models.QuerySet["Home"]):
    def claim(self, caller_id: str, replica: str, ended: str = "") -> str:
        """Return the caller's replica, which becomes `replica` if it had none or `ended`."""
        own = self.filter(pk=caller_id)
        now = timezone.now()
        if ended:
            # Of two replicas that notice at once, one wins.
            own.filter(replica=ended).update(replica=replica)
        home, _ = self.get_or_create(pk=caller_id, defaults={"replica": replica, "used_at": now})
        if now - home.used_at > HOME_KEPT_FOR / 2:
            own.update(used_at=now)
        return home.replica

    def unused(self) -> Self:
        return self.filter(used_at__lt=timezone.now() - HOME_KEPT_FOR)


class Home(models.Model):
    """The replica to which a caller is assigned: it holds their upstream state and their bench."""

    caller_id = models.CharField(primary_key=True, max_length=64)
    replica = models.TextField()
    used_at = models.DateTimeField()

    objects = HomeQuerySet.as_manager()

    def __str__(self) -> str:
        return f"Home of {self.caller_id}"
