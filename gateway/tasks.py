"""The gateway's Celery task, which deletes old call records, roll-ups and replica assignments."""

from celery import shared_task

from gateway.models import Call, CallRollup, Home, retention_cutoff
from gateway.records import rollups
from registry.models.retention import delete_in_steps


@shared_task(name="gateway.prune")
def prune() -> None:
    delete_in_steps(Home.objects.unused())
    # A process that has ended may have left fresh rows.
    rollups.fold()
    for unit in rollups.UNITS:
        # Roll-ups name callers, so they go once all of their calls have gone.
        oldest_kept = max(unit.starts()[0], unit.start_of(retention_cutoff()))
        old = CallRollup.objects.filter(unit=unit.name, start__lt=oldest_kept)
        for level in rollups.FOLDED_LEVELS:
            delete_in_steps(old.filter(level=level))
    delete_in_steps(Call.objects.past_retention())
