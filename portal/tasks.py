"""The Celery task that deletes expired tokens, sessions and the like, and unused OAuth clients."""

from datetime import timedelta

from celery import shared_task
from django.contrib.sessions.models import Session
from django.utils import timezone
from oauth2_provider.models import Application, clear_expired

from registry.models import DirectoryChange, Submission
from registry.models.retention import delete_in_steps

# Anyone may register a client, so those that nobody has authorized do not stay.
UNUSED_CLIENTS_KEPT = timedelta(days=90)


@shared_task(name="portal.prune")
def prune() -> None:
    clear_expired()
    delete_in_steps(DirectoryChange.objects.expired())
    delete_in_steps(Submission.objects.expired())
    delete_in_steps(Session.objects.filter(expire_date__lt=timezone.now()))
    self_registered = Application.objects.exclude(
        registration_source=Application.RegistrationSource.MANUAL
    )
    unused = self_registered.filter(refreshtoken=None, grant=None)
    delete_in_steps(unused.filter(updated__lt=timezone.now() - UNUSED_CLIENTS_KEPT))
