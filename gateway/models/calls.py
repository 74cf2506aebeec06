"""Call records, their roll-ups, and what observing policies have noted of them."""

from datetime import datetime, timedelta
from functools import reduce
from operator import or_
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from registry.access.decisions import Access
from registry.models import PortalSettings

# Up to this many teams, each team's calls are read with a query of their own.
MAX_TEAMS_READ_APART = 20
# A column's index leaves out the calls with this value. So most calls do not pay for the index,
# and whoever looks for the usual value soon finds a page of them by time.
USUAL_VALUES = {"route_key": "", "method": "tools/call", "outcome": "ok"}


def own_calls(access: Access) -> Q:
    """The condition for the caller's calls. A user's include their keys' and tokens'."""
    caller = access.caller
    return Q(user_id=caller.user_id) if caller.is_user else Q(caller_id=caller.id)


def visible_calls(access: Access) -> list[Q]:
    """List the conditions under which a caller sees a call, or its count in a roll-up.

    One of them must hold. Each can be read from an index, the newest calls first.
    """
    if access.may_read_all_calls():
        return [Q()]
    team_ids = access.team_ids()
    if len(team_ids) > MAX_TEAMS_READ_APART:
        return [own_calls(access), Q(team_id__in=team_ids)]
    return [own_calls(access), *(Q(team_id=team_id) for team_id in team_ids)]


def retention_cutoff() -> datetime:
    """The time before which no call is kept."""
    return timezone.now() - timedelta(days=PortalSettings.current().call_retention_days)


class CallQuerySet(models.QuerySet["Call"]):
    def own(self, access: Access) -> Self:
        """The caller's calls. A user's include their keys' and tokens'; an admin gets all."""
        return self.all() if access.may_read_all_calls() else self.filter(own_calls(access))

    def open_to(self, access: Access) -> Self:
        """The caller's own calls, and those that are shared with its teams."""
        return self.filter(reduce(or_, visible_calls(access)))

    def having(self, column: str, value: str) -> Self:
        """Filter by a column's value, so that SQLite sees that a partial index has the rows."""
        calls = self.filter(**{column: value})
        usual = USUAL_VALUES.get(column, value)
        return calls if value == usual else calls.exclude(**{column: usual})

    def tool_calls(self) -> Self:
        """The calls of registered bundles' tools. An ID with a colon is a bench connection."""
        calls = self.filter(method="tools/call").exclude(outcome=Call.Outcome.UNKNOWN)
        return calls.exclude(bundle_id__contains=":").exclude(bundle_id="", name="run_code")

    def past_retention(self) -> Self:
        return self.filter(started_at__lt=retention_cutoff())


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
        DENIED = "denied", "Refused"
        UNKNOWN = "unknown", "Unknown name"
        WORKING = "working", "Running as a task"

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
    # JSON, with the call's {{variables}} by name. See gateway/records/templates.py.
    template = models.TextField(null=True)  # noqa: DJ001 - adding a null column rewrites no row
    # The person behind the caller.
    user_id = models.BigIntegerField(null=True)
    # The team with which it is shared. The calls of a team's key are, from the start.
    team_id = models.BigIntegerField(null=True)
    # The remaining columns are null in records from before they were added.
    user = models.TextField(null=True)  # noqa: DJ001
    # The names of the caller's teams, with a space between them.
    teams = models.TextField(null=True)  # noqa: DJ001
    client = models.TextField(null=True)  # noqa: DJ001
    # Null too if no policy acted.
    policy = models.TextField(null=True)  # noqa: DJ001
    # JSON: what each policy did or would have done. See gateway/records/rows.py.
    policy_notes = models.TextField(null=True)  # noqa: DJ001
    # Only for a task, and sealed. With it another process can go on following the task.
    task_ticket = models.TextField(null=True)  # noqa: DJ001
    # The record of the script that has made the call.
    parent_id = models.UUIDField("made by the script", null=True)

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
            models.Index(fields=["bundle_id", "started_at"], name="calls_of_a_bundle"),
            models.Index(
                fields=["policy", "started_at"],
                name="calls_of_a_policy",
                condition=Q(policy__isnull=False),
            ),
            models.Index(
                fields=["parent_id", "started_at"],
                name="calls_of_a_script",
                condition=Q(parent_id__isnull=False),
            ),
            *(
                models.Index(
                    fields=[column, "started_at"],
                    name=f"calls_by_{column}",
                    condition=~Q(**{column: usual}),
                )
                for column, usual in USUAL_VALUES.items()
            ),
        ]

    def __str__(self) -> str:
        return self.exposed_name

    @property
    def is_script(self) -> bool:
        """Whether it is a call of run_code, which belongs to no bundle."""
        return not self.bundle_id and self.outcome != self.Outcome.UNKNOWN

    def is_open_to(self, access: Access) -> bool:
        """As visible_calls() decides it, for a call that is already read."""
        caller = access.caller
        is_own = self.user_id == caller.user_id if caller.is_user else self.caller_id == caller.id
        return is_own or bool(access.may_read_all_calls() or access.has_role(self.team_id))


class CallRollup(models.Model):
    """The totals of some calls in one minute, hour or day. See gateway/records/rollups.py.

    A column that its level does not use holds "" or 0. A missing user or team is 0 too.
    """

    class Level(models.TextChoices):
        # By minute, like CALLER, but not yet added to the other levels.
        FRESH = "fresh"
        CALLER = "caller"
        TOOL = "tool"
        BUNDLE = "bundle"

    level = models.CharField(max_length=10, choices=Level)
    unit = models.CharField(max_length=10)
    start = models.DateTimeField()
    bundle_id = models.CharField(max_length=64)
    name = models.TextField()
    method = models.CharField(max_length=64)
    caller_id = models.CharField(max_length=64)
    caller_name = models.CharField(max_length=200)
    user_id = models.BigIntegerField()
    team_id = models.BigIntegerField()

    # Sharing a call takes it out of one row, so a fresh row's figures may be below zero.
    calls = models.BigIntegerField()
    errors = models.BigIntegerField()
    duration_ms = models.FloatField()
    last_call_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=[
                    "level",
                    "unit",
                    "start",
                    "bundle_id",
                    "caller_id",
                    "name",
                    "method",
                    "caller_name",
                    "user_id",
                    "team_id",
                ],
                name="one_rollup_of_the_same_calls",
            )
        ]
        indexes = [
            models.Index(
                fields=[f"{owner}_id", "level", "unit", "start", "bundle_id"],
                name=f"rollups_of_a_{owner}",
                condition=Q(level="caller"),
            )
            for owner in ("user", "team")
        ]

    def __str__(self) -> str:
        return f"Calls of {self.bundle_id} in the {self.unit} from {self.start}"


class Observation(models.Model):
    """Says that a policy in observe mode would have acted on a call.

    A record names only one policy, and several may observe the same call.
    """

    # A digest and not an ID, so that an edit of the policy restarts its count.
    policy_digest = models.CharField(max_length=64)
    # The rest is copied from the record, so that counting reads no record.
    call_id = models.UUIDField()
    started_at = models.DateTimeField(db_index=True)
    # The user's name, if there is one.
    caller_name = models.CharField(max_length=200)

    class Meta:
        indexes = [
            models.Index(
                fields=["policy_digest", "started_at", "caller_name"],
                name="observations_of_a_policy",
            )
        ]

    def __str__(self) -> str:
        return f"Observation of the call {self.call_id}"
