"""The records of tasks that have outlived their process."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from gateway.models import Call
from gateway.records import rollups
from registry.lib import limits

ROWS_AT_A_TIME = 500


def stored_task(call_id: str) -> tuple[str, str | None] | None:
    return Call.objects.filter(pk=call_id).values_list("outcome", "task_ticket").first()


def fail_abandoned() -> None:
    """End the records of the tasks that nobody has asked for since their process ended."""
    oldest_possible = timezone.now() - timedelta(seconds=limits.MAX_TASK_AGE_SECONDS)
    working = Call.objects.having("outcome", Call.Outcome.WORKING)
    abandoned = working.filter(started_at__lt=oldest_possible).values_list("pk", flat=True)
    while call_ids := [call_id.hex for call_id in abandoned[:ROWS_AT_A_TIME]]:
        with transaction.atomic(), rollups.recounting(call_ids):
            Call.objects.filter(pk__in=call_ids).update(outcome=Call.Outcome.FAILED)
