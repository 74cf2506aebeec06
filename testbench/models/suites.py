"""Stored regression suites, and their runs."""

from datetime import datetime, timedelta
from typing import ClassVar, Self

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models, transaction
from django.db.models import OuterRef, Q, Subquery
from django.utils import timezone

from registry.access.callers import ADMIN, Caller
from registry.catalog.catalogs import Target
from registry.lib.jsontext import storable
from registry.models import AuditEvent, Bundle, PortalState, Route, Snapshot, Team
from registry.models.fields import JsonTextField
from registry.models.file_managed import FileManaged
from registry.models.leases import LeasedJob, LeasedJobQuerySet
from registry.models.teams import TeamOwnedQuerySet
from testbench.models.environments import Environment
from testbench.models.ownership import TeamOwned
from testbench.refusals import Refused
from testbench.suites.cases import read_cases
from testbench.suites.reports import Report, Result

MAX_QUEUED_RUNS = 20
# The editor of a suite that was applied from a file. The key of a CI job would not last.
APPLIED_FILE = Caller("file", "an applied file", (ADMIN,))


class SuiteQuerySet(TeamOwnedQuerySet["Suite"]):
    def gating(self, bundle: Bundle) -> Self:
        """Select the suites that gate a bundle's changes: the admins', and its own team's."""
        return self.filter(Q(team=None) | Q(team=bundle.team_id), bundle=bundle)


class Suite(TeamOwned, FileManaged):
    name = models.CharField(max_length=100)
    bundle = models.ForeignKey(Bundle, models.CASCADE, null=True, blank=True, related_name="suites")
    route = models.ForeignKey(Route, models.CASCADE, null=True, blank=True, related_name="suites")
    # JSON or YAML, as it was typed.
    source = models.TextField()
    environment = models.ForeignKey(
        Environment, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    interval_minutes = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(527_040)]
    )
    allows_destructive = models.BooleanField(default=False)
    # Scheduled runs and those on a held change have the last editor's rights. With anyone else's,
    # an editor could make calls that they may not make themselves.
    editor_id = models.CharField(max_length=64, editable=False)
    editor_name = models.CharField(max_length=200, editable=False)
    version = models.PositiveIntegerField(default=0, editable=False)
    # The last version in which the cases, the target or the environment changed.
    cases_version = models.PositiveIntegerField(default=0, editable=False)
    next_run_at = models.DateTimeField(null=True, editable=False, db_index=True)

    objects: ClassVar = SuiteQuerySet.as_manager()

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        errors = {}
        if (self.bundle is None) == (self.route is None):
            errors["bundle"] = "A suite belongs to one bundle, or to one route."
        elif self.team and not self.can_belong_to(self.team):
            errors["team"] = f"The team {self.team} may not use the {self.target.kind}."
        if self.environment and self.environment.team != self.team:
            errors["environment"] = "Its environment must belong to the same team."
        if storable(self.source) != self.source:
            errors["source"] = "It cannot contain NUL or broken Unicode."
        elif self.source:
            try:
                read_cases(self.source)
            except Refused as refusal:
                errors["source"] = storable(str(refusal))
        if errors:
            raise ValidationError(errors)

    def save_by(self, editor: Caller) -> None:
        """Validate and save an edit, and write it to the audit trail."""
        self.full_clean(exclude=["editor_id", "editor_name", "next_run_at"])
        self.editor_id, self.editor_name = editor.id, editor.name
        self.version += 1
        if not self._tests_the_same_as_stored():
            self.cases_version = self.version
        self.next_run_at = self.time_of_next_run()
        action = "Added." if self._state.adding else "Changed."
        self.save()
        AuditEvent.objects.note_change(editor.name, self, action)

    def _tests_the_same_as_stored(self) -> bool:
        tested = ("source", "bundle_id", "route_id", "environment_id")
        stored = Suite.objects.filter(pk=self.pk or 0).values_list(*tested).first()
        return stored == tuple(getattr(self, name) for name in tested)

    def delete_by(self, editor: Caller) -> None:
        AuditEvent.objects.note_change(editor.name, self, "Deleted.")
        self.delete()

    def can_belong_to(self, team: Team) -> bool:
        """Whether a team may use the suite's bundle or route."""
        target = self.route or self.bundle
        return target is not None and team.has(target)

    def time_of_next_run(self) -> datetime | None:
        minutes = self.interval_minutes
        return timezone.now() + timedelta(minutes=minutes) if minutes else None

    @property
    def target(self) -> Target:
        if self.route:
            return Target("route", self.route.route_key)
        return Target("bundle", self.bundle.bundle_id if self.bundle else "")


class SuiteRunQuerySet(LeasedJobQuerySet["SuiteRun"]):
    def request(
        self,
        suite: Suite,
        caller_id: str,
        caller_name: str,
        trigger: str,
        snapshot: Snapshot | None = None,
    ) -> "SuiteRun":
        with transaction.atomic():
            PortalState.lock()
            if not Suite.objects.filter(pk=suite.pk).exists():
                raise Refused("The suite has been deleted.")
            if not snapshot and self.queued().filter(suite=suite).count() >= MAX_QUEUED_RUNS:
                raise Refused(
                    f"{MAX_QUEUED_RUNS} runs of this suite are waiting, which is the limit."
                )
            run = self.create(
                suite=suite,
                suite_version=suite.version,
                caller_id=caller_id,
                caller_name=caller_name,
                trigger=trigger,
                snapshot=snapshot,
            )
            transaction.on_commit(run.dispatch)
        return run

    def claim(self, run_id: int) -> "SuiteRun | None":
        """Start a run. Returns None if another worker has it, or if it must wait.

        A suite has one run at a time, since its cases may change the server's state.
        """
        with transaction.atomic():
            PortalState.lock()
            # It runs the cases as they are now, which may be later than when it was requested.
            version = Suite.objects.filter(pk=OuterRef("suite")).values("version")
            if not self._ready().start(run_id, suite_version=Subquery(version)):
                return None
            return self.select_related("suite").get(pk=run_id)

    def claim_next(self) -> "SuiteRun | None":
        """Start the oldest run that can start."""
        run_ids = self._ready().order_by("pk").values_list("pk", flat=True)
        while (run_id := run_ids.first()) is not None:
            if run := self.claim(run_id):
                return run
        return None

    def _ready(self) -> Self:
        return self.queued().exclude(suite__in=self.running().values("suite"))


class SuiteRun(LeasedJob):
    task_name = "testbench.run_suite"
    noun = "Run"

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        PASSED = "passed"
        FAILED = "failed"

    suite = models.ForeignKey(Suite, models.CASCADE, related_name="runs")
    suite_version = models.PositiveIntegerField(default=0)
    status = models.CharField(max_length=20, choices=Status, default=Status.QUEUED)
    trigger = models.CharField(max_length=20)
    # The held change that it tests, in place of what is published.
    snapshot = models.ForeignKey(Snapshot, models.CASCADE, null=True, related_name="suite_runs")
    # Whose rights it has.
    caller_id = models.CharField(max_length=64)
    caller_name = models.CharField(max_length=200)
    case_count = models.PositiveIntegerField(default=0)
    results = JsonTextField(default=list, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = SuiteRunQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"Run {self.pk} of {self.suite}"

    @property
    def is_outdated(self) -> bool:
        """Whether the suite's cases, target or environment have been edited since it started."""
        has_started = self.status != self.Status.QUEUED
        return has_started and self.suite_version < self.suite.cases_version

    @property
    def report(self) -> Report:
        return Report(list(map(Result.from_stored, self.results)))
