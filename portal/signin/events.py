"""What follows from signing in, signing out and being disabled."""

from typing import Any

from django.contrib.auth import SESSION_KEY, login
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.contrib.sessions.models import Session
from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.http import HttpRequest
from oauth2_provider.models import AccessToken, Grant, RefreshToken

from registry.events.live_log import log
from registry.models import AppKey, AuditEvent, PortalState, UpstreamCredential
from registry.models.audit import Topic

_MEANS = "toolwharf.means"


def address_of(request: HttpRequest) -> str:
    return str(request.META.get("REMOTE_ADDR", "an unknown address"))


def note_means(request: HttpRequest, means: str) -> None:
    """It completes "Signed in …"."""
    request.META[_MEANS] = means


def sign_in(request: HttpRequest, user: User, means: str) -> None:
    note_means(request, means)
    login(request, user)


def note_refusal(request: HttpRequest, cause: str, username: str = "") -> None:
    log.write("WARN", "auth", f"Authentication failed at the sign-in page: {cause}.")
    detail = f"Refused from {address_of(request)}: {cause}."
    AuditEvent.objects.note(Topic.SIGN_IN, username or "someone unknown", "sign-in", detail)


@receiver(user_logged_in)
def _note_sign_in(request: HttpRequest, user: User, **kwargs: Any) -> None:
    means = request.META.get(_MEANS, "with a password")
    log.write("INFO", "auth", f"User '{user}' signed in {means}.", caller_id=f"user:{user.pk}")
    detail = f"Signed in {means}, from {address_of(request)}."
    AuditEvent.objects.note(Topic.SIGN_IN, user.username, "sign-in", detail)


@receiver(post_save, sender=User)
def _end_what_a_disabled_user_had(instance: User, created: bool, **kwargs: Any) -> None:
    """For good, so that enabling them again does not bring back what someone has stolen."""
    if instance.is_active or created:
        return
    with transaction.atomic():
        PortalState.lock()
        AppKey.objects.filter(owner=instance).delete()
        for model in (RefreshToken, AccessToken, Grant, UpstreamCredential):
            model.objects.filter(user=instance).delete()
        for session in Session.objects.iterator():
            if session.get_decoded().get(SESSION_KEY) == str(instance.pk):
                session.delete()


@receiver(user_logged_out)
def _note_sign_out(user: User | None, **kwargs: Any) -> None:
    if user:
        AuditEvent.objects.note(Topic.SIGN_IN, user.username, "sign-out", "Signed out.")
