"""The gateway's Celery task, which deletes old records, approvals, counts and the like."""

from celery import shared_task
from django.utils import timezone

from gateway.models import (
    Approval,
    Call,
    CallRollup,
    Home,
    KeptResult,
    Observation,
    QuotaCount,
    retention_cutoff,
)
from gateway.records import rollups, task_records
from registry.models.retention import delete_in_steps


@shared_task(name="gateway.prune")
def prune() -> None:
    delete_in_steps(Home.objects.unused())
    task_records.fail_abandoned()
    # A process that has ended may have left fresh rows.
    rollups.fold()
    for unit in rollups.UNITS:
        # Roll-ups name callers, so they go once all of their calls have gone.
        oldest_kept = max(unit.starts()[0], unit.start_of(retention_cutoff()))
        old = CallRollup.objects.filter(unit=unit.name, start__lt=oldest_kept)
        for level in rollups.FOLDED_LEVELS:
            delete_in_steps(old.filter(level=level))
    delete_in_steps(Call.objects.past_retention())
    delete_in_steps(Observation.objects.filter(started_at__lt=retention_cutoff()))
    now = timezone.now()
    delete_in_steps(KeptResult.objects.filter(expires_at__lt=now).only("pk"))
    delete_in_steps(QuotaCount.objects.filter(ends_at__lt=now))
    delete_in_steps(Approval.objects.filter(expires_at__lt=retention_cutoff()).only("pk"))
    unkept = Approval.objects.filter(keeps_arguments=False, arguments__isnull=False)
    unkept.filter(expires_at__lt=now).update(arguments=None)
