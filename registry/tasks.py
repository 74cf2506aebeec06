"""The registry's Celery tasks: syncs, health checks, embedding, webhooks and pruning."""

from celery import shared_task
from django.utils import timezone

from registry.events import webhooks
from registry.models import AuditEvent, Invitation, SyncJob, UpstreamCredential
from registry.models.leases import earliest
from registry.models.retention import delete_in_steps
from registry.search import jobs as embedding
from registry.search import learning
from registry.sync import health, scheduling

# An embedding task that no worker has started by then is dropped, since a later tick sends another.
EMBED_TASK_SECONDS = 5

# When each periodic task next has something to do. The embedded worker runs it only then.
NEXT_DUE = {
    "registry.tick": lambda: earliest(scheduling.next_due(), embedding.next_due()),
    "registry.check_health": health.next_due,
    "registry.deliver": webhooks.next_due,
}


@shared_task(name="registry.sync")
def sync(job_id: int) -> None:
    """Start the queued syncs, this one among them, in their order."""
    scheduling.start_queued_syncs()


@shared_task(name="registry.tick")
def tick() -> None:
    scheduling.rescue_stuck_jobs()
    scheduling.queue_due_syncs()
    if SyncJob.objects.queued().exists():
        scheduling.start_queued_syncs()
    if embedding.is_due():
        embed.apply_async(expires=EMBED_TASK_SECONDS)


@shared_task(name="registry.embed")
def embed() -> None:
    embedding.embed_what_changed()


@shared_task(name="registry.check_health")
def check_health() -> None:
    health.check_due_bundles()


@shared_task(name="registry.deliver")
def deliver() -> None:
    webhooks.announce_expiring_keys()
    webhooks.send_due()


@shared_task(name="registry.prune")
def prune() -> None:
    webhooks.prune()
    scheduling.prune()
    learning.prune()
    delete_in_steps(AuditEvent.objects.past_retention())
    for model in (Invitation, UpstreamCredential):
        delete_in_steps(model.objects.filter(expires_at__lt=timezone.now()))
