"""The gateway's Celery task, which deletes old call records and replica assignments."""

from celery import shared_task

from gateway.models import Call, Home

# Small deletes, so that SQLite's one writer is never held for long.
BATCH = 5000


@shared_task(name="gateway.prune")
def prune() -> None:
    Home.objects.unused().delete()
    expired = Call.objects.past_retention().values("pk")
    while Call.objects.filter(pk__in=expired[:BATCH]).delete()[0]:
        pass
