"""The audit trail: who signed in, and who changed access, keys or configuration."""

import logging
from collections.abc import Iterator
from datetime import timedelta
from typing import Self

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models, transaction
from django.utils import timezone

from registry.lib.jsontext import storable
from registry.models.portal import PortalSettings

logger = logging.getLogger("toolwharf.audit")

MAX_DETAIL_LENGTH = 4000
BATCH_SIZE = 2000


class Topic(models.TextChoices):
    SIGN_IN = "sign-in", "Sign-ins"
    ACCESS = "access", "Access"
    KEY = "key", "Keys and tokens"
    CONFIGURATION = "configuration", "Configuration"
    REVIEW = "review", "Reviews"


# The topic of a change, by the name of its model. For any other model it is configuration.
_TOPICS = {
    "user": Topic.ACCESS,
    "team": Topic.ACCESS,
    "membership": Topic.ACCESS,
    "invitation": Topic.ACCESS,
    "accessrequest": Topic.ACCESS,
    "appkey": Topic.KEY,
    "signingkey": Topic.KEY,
    "application": Topic.KEY,
}


def _summary(row: models.Model) -> str:
    """Say what the row grants, which its name alone would not."""
    if isinstance(row, User):
        state = "Active" if row.is_active else "Disabled"
        role = "an admin" if row.is_superuser else "no admin"
        return f"{state}, {role}."
    paths = getattr(row, "secret_paths", [])
    files = f"Secret files: {', '.join(paths)}. " if paths else ""
    return files + getattr(row, "summary", "")


class AuditQuerySet(models.QuerySet["AuditEvent"]):
    def note(self, topic: Topic, actor: str, subject: str, detail: str) -> None:
        """Add an event to the audit trail."""
        event = self.create(
            topic=topic,
            actor=storable(actor)[:300],
            subject=storable(subject)[:300],
            detail=storable(detail)[:MAX_DETAIL_LENGTH],
        )
        if settings.LOGS_AS_JSON:
            transaction.on_commit(event.log)

    def note_change(
        self, actor: str, row: models.Model, what: str, topic: Topic | None = None
    ) -> None:
        """Add an event about a row. `what` is a sentence, such as "Deleted."."""
        topic = topic or _TOPICS.get(row._meta.model_name or "", Topic.CONFIGURATION)
        detail = f"{what} {_summary(row)}".strip()
        self.note(topic, actor, f"{row._meta.verbose_name} {row}", detail)

    def batches(self) -> Iterator[list["AuditEvent"]]:
        """Yield all the events, the newest first. Each batch is a query of its own."""
        older = events = self.order_by("-id")
        while batch := list(older[:BATCH_SIZE]):
            yield batch
            older = events.filter(pk__lt=batch[-1].pk)

    def past_retention(self) -> Self:
        kept_for = timedelta(days=PortalSettings.current().audit_retention_days)
        return self.filter(time__lt=timezone.now() - kept_for)


class AuditEvent(models.Model):
    """One event. It holds names, not references, so that it outlives its user and its subject."""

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

    def log(self) -> None:
        """Write the event to the JSON log. Programs read its members, so never remove one."""
        members = {
            "event": "audit",
            "auditId": self.pk,
            "topic": self.topic,
            "actor": self.actor,
            "subject": self.subject,
            "detail": self.detail,
        }
        logger.info("%s: %s", self, self.detail, extra={"members": members})
