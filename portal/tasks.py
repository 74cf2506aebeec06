from datetime import timedelta

from celery import shared_task
from django.contrib.sessions.models import Session
from django.utils import timezone
from oauth2_provider.models import Application, clear_expired

# Anyone may register a client, so those that nobody has authorized do not stay.
UNUSED_CLIENTS_KEPT = timedelta(days=90)


@shared_task(name="portal.prune")
def prune() -> None:
    clear_expired()
    Session.objects.filter(expire_date__lt=timezone.now()).delete()
    Application.objects.exclude(registration_source=Application.RegistrationSource.MANUAL).filter(
        refreshtoken=None, grant=None, updated__lt=timezone.now() - UNUSED_CLIENTS_KEPT
    ).delete()
