from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject
from registry.models import bundle_rules
from registry.models.fields import EncryptedTextField, JsonTextField
from registry.models.portal import PortalState

EVENTS = {
    "change.held": "A change waits for review",
    "bundle.down": "A bundle goes down",
    "bundle.recovered": "A bundle recovers",
    "sync.failed": "A bundle's sync begins to fail",
    "suite.failed": "A scheduled suite fails",
    "key.expiring": "A key expires within a week",
}


def every_event() -> list[str]:
    return list(EVENTS)


class Webhook(models.Model):
    class Format(models.TextChoices):
        JSON = "json", "Plain JSON"
        SLACK = "slack", "Slack"

    name = models.CharField(max_length=100, unique=True)
    # All of it is a secret, since Slack's has its token in the path.
    url = EncryptedTextField("URL")
    format = models.CharField(max_length=10, choices=Format, default=Format.JSON)
    events = JsonTextField(default=every_event)
    enabled = models.BooleanField(default=True)

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.url == MASK and (stored := Webhook.objects.filter(pk=self.pk).first()):
            self.url = stored.url
        elif self.url and (fault := bundle_rules.url_fault(self.url)):
            raise ValidationError({"url": fault})

    def mask_secrets(self) -> None:
        self.url = MASK


class Delivery(models.Model):
    class Status(models.TextChoices):
        QUEUED = "queued"
        OK = "ok", "Delivered"
        FAILED = "failed"

    webhook = models.ForeignKey(Webhook, models.CASCADE, related_name="deliveries")
    event = models.CharField(max_length=40)
    payload = JsonTextField()
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    attempts = models.PositiveIntegerField(default=0)
    problem = models.TextField(blank=True)
    created_at = models.DateTimeField("created", default=timezone.now)
    # Null once it needs no further attempt.
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)

    class Meta:
        ordering = ["-id"]
        verbose_name = "webhook delivery"
        verbose_name_plural = "webhook deliveries"

    def __str__(self) -> str:
        return f"{self.event} to {self.webhook}"


def subscribers(event: str) -> list[Webhook]:
    return [hook for hook in Webhook.objects.filter(enabled=True) if event in hook.events]


def payload_of(event: str, text: str, page: str, details: JsonObject) -> JsonObject:
    # A worker knows the address of a local portal only from the database.
    public_url = PortalState.objects.values_list("public_url", flat=True).first()
    about = {"url": (public_url or settings.PUBLIC_URL) + page, "time": timezone.now().isoformat()}
    return {"event": event, "text": text, **about, **details}


def announce(event: str, text: str, page: str, **details: object) -> None:
    """In the caller's transaction, so that only what really happened is told."""
    for hook in subscribers(event):
        hook.deliveries.create(event=event, payload=payload_of(event, text, page, details))
