"""Webhooks, the events that they subscribe to, and the queue of their deliveries."""

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from registry.lib.addresses import MASK
from registry.lib.jsontext import JsonObject
from registry.models.fields import EncryptedTextField, JsonTextField
from registry.models.file_managed import FileManaged
from registry.models.portal import PortalState
from registry.models.secret_files import FileSecretsMixin, secret_url_fault
from registry.models.validation import raise_faults
from registry.secrets.masks import SecretValue, always_mask

EVENTS = {
    "change.held": "A change waits for review",
    "bundle.down": "A bundle goes down",
    "bundle.recovered": "A bundle recovers",
    "sync.failed": "A bundle's sync begins to fail",
    "suite.failed": "A scheduled suite fails",
    "key.expiring": "A key expires within a week",
    "approval.requested": "A call waits for approval",
    "access.requested": "A team asks for a bundle or a route",
    "quota.reached": "A quota is used up",
}


def every_event() -> list[str]:
    return list(EVENTS)


class Webhook(FileSecretsMixin, FileManaged):
    class Format(models.TextChoices):
        JSON = "json", "Plain JSON"
        SLACK = "slack", "Slack"

    name = models.CharField(max_length=100, unique=True)
    url = EncryptedTextField("URL")
    format = models.CharField(max_length=10, choices=Format, default=Format.JSON)
    events = JsonTextField(default=every_event)
    enabled = models.BooleanField(default=True)

    # The whole URL is a secret, since Slack's has its token in the path.
    secret_fields = (SecretValue("url", sent_to=[], if_missing=None, hide=always_mask),)

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        stored = Webhook.objects.filter(pk=self.pk).first()
        raise_faults(self.take_file_references(stored))
        if unknown := [event for event in self.events if event not in EVENTS]:
            message = f"{unknown[0][:100]!r} is not an event. Use any of: {', '.join(EVENTS)}."
            raise ValidationError({"events": message})
        is_url_kept = stored is not None and self.url == MASK
        if self.url and not is_url_kept and (fault := secret_url_fault(self.url)):
            raise ValidationError({"url": fault})
        raise_faults(self.restore_secrets(stored))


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
    # When to try next, or when a worker's lease ends. Null once it needs no further attempt.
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
    return {
        "event": event,
        "text": text,
        "url": PortalState.last_public_url() + page,
        "time": timezone.now().isoformat(),
        **details,
    }


def announce(event: str, text: str, page: str, **details: object) -> None:
    """Queue a delivery of the event to each webhook that subscribes to it.

    Call it in the transaction of the change, so that a change that is rolled back sends nothing.
    """
    for hook in subscribers(event):
        hook.deliveries.create(event=event, payload=payload_of(event, text, page, details))
