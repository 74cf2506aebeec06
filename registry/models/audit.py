from datetime import timedelta
from typing import Self

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from registry.lib.jsontext import storable
from registry.models.portal import PortalSettings

MAX_DETAIL_LENGTH = 4000


class Topic(models.TextChoices):
    SIGN_IN = "sign-in", "Sign-ins"
    ACCESS = "access", "Access"
    KEY = "key", "Keys and tokens"
    CONFIGURATION = "configuration", "Configuration"
    REVIEW = "review", "Reviews"


# By the name of the model. Every other is configuration.
_TOPICS = {
    **dict.fromkeys(("user", "team", "membership", "invitation"), Topic.ACCESS),
    **dict.fromkeys(("appkey", "application"), Topic.KEY),
}


def _summary(row: models.Model) -> str:
    """What the row grants, which its name alone would not say."""
    if isinstance(row, User):
        state = "Active" if row.is_active else "Disabled"
        return f"{state}, {'an' if row.is_superuser else 'no'} admin."
    return getattr(row, "summary", "")


class AuditQuerySet(models.QuerySet["AuditEvent"]):
    def note(self, topic: Topic, actor: str, subject: str, detail: str) -> None:
        self.create(
            topic=topic,
            actor=storable(actor)[:300],
            subject=storable(subject)[:300],
            detail=storable(detail)[:MAX_DETAIL_LENGTH],
        )

    def note_change(
        self, actor: str, row: models.Model, what: str, topic: Topic | None = None
    ) -> None:
        topic = topic or _TOPICS.get(row._meta.model_name or "", Topic.CONFIGURATION)
        detail = f"{what} {_summary(row)}".strip()
        self.note(topic, actor, f"{row._meta.verbose_name} {row}", detail)

    def past_retention(self) -> Self:
        kept_for = timedelta(days=PortalSettings.current().audit_retention_days)
        return self.filter(time__lt=timezone.now() - kept_for)


class AuditEvent(models.Model):
    """Holds names, not references, so that it outlives its user and its subject."""

    time = models.DateTimeField(default=timezone.now, db_index=True)
    topic = models.CharField(max_length=20, choices=Topic)
    actor = models.CharField(max_length=300)
    subject = models.CharField(max_length=300)
    detail = models.TextField()

    objects = AuditQuerySet.as_manager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.actor}: {self.subject}"
