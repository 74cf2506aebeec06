from celery import shared_task

from gateway.models import Call

# Small deletes, so that SQLite's one writer is never held for long.
BATCH = 5000


@shared_task(name="gateway.prune")
def prune() -> None:
    while Call.objects.filter(pk__in=Call.objects.past_retention().values("pk")[:BATCH]).delete()[
        0
    ]:
        pass
