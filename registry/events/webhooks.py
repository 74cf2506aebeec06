"""Sending webhook deliveries, with retries, and warning of keys that expire soon."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from html import escape
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from registry.events.live_log import log
from registry.lib import addresses, jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.lib.threads import Interrupted, run_async, until_stopping
from registry.models import AppKey, Delivery, PortalState, Webhook
from registry.models.leases import Lease
from registry.models.webhooks import announce, subscribers
from registry.outbound.http import Http
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.secrets.redaction import Redactor

# A receiver only has to accept the message, so one that takes longer counts as failed.
SEND_SECONDS = 10
# The pauses between the attempts: about an hour and a half in all.
RETRY_SECONDS = (2, 10, 60, 300, 1200, 3600)
# It outlasts any attempt. If the worker dies, another tries again after it.
LEASE = Lease("due_at", timedelta(seconds=3 * SEND_SECONDS))
MAX_CONCURRENT_DELIVERIES = 50
DELIVERIES_KEPT_FOR = timedelta(days=30)
KEY_EXPIRY_NOTICE = timedelta(days=7)


def announce_expiring_keys() -> None:
    now = timezone.now()
    expiring = AppKey.objects.filter(expires_at__gt=now, expires_at__lte=now + KEY_EXPIRY_NOTICE)
    unannounced = expiring.exclude(announced_expiry=F("expires_at"))
    if unannounced.exists() and subscribers("key.expiring"):
        with transaction.atomic():
            PortalState.lock()
            for key in unannounced:
                AppKey.objects.filter(pk=key.pk).update(announced_expiry=key.expires_at)
                text = f"The key '{key.name}' expires on {key.expires_at:%Y-%m-%d at %H:%M} UTC."
                page = f"/admin/registry/appkey/{key.pk}/change/"
                announce("key.expiring", text, page, keyId=key.pk)


def send_due() -> None:
    deliveries = _claim_due_deliveries()
    if not deliveries:
        return
    messages = [(each.webhook, {"id": each.pk, **each.payload}) for each in deliveries]
    try:
        problems = run_async(send(messages), until_stopping)
    except Interrupted:
        return
    for delivery, problem in zip(deliveries, problems, strict=True):
        _record_attempt(delivery, problem)


def _claim_due_deliveries() -> list[Delivery]:
    due = LEASE.expired(Delivery.objects.filter(webhook__enabled=True))
    oldest = due.select_related("webhook").order_by("pk")[:MAX_CONCURRENT_DELIVERIES]
    return [
        delivery
        for delivery in oldest
        if LEASE.claim(Delivery.objects.filter(pk=delivery.pk, due_at=delivery.due_at))
    ]


def prune() -> None:
    Delivery.objects.filter(created_at__lt=timezone.now() - DELIVERIES_KEPT_FOR).delete()


async def send(messages: Sequence[tuple[Webhook, JsonObject]]) -> list[str]:
    """Post each payload to its webhook. Returns the problem with each, or "" if it arrived."""
    async with Http(settings.ADDRESS_POLICY) as http:
        return await asyncio.gather(*(_post(http, hook, payload) for hook, payload in messages))


async def _post(http: Http, hook: Webhook, payload: JsonObject) -> str:
    if hook.format == Webhook.Format.SLACK:
        # Escaped, since <!channel> in a server's error message would notify everyone.
        payload = {"text": f"{escape(payload['text'], quote=False)} <{payload['url']}|Open>"}
    headers = {"content-type": "application/json"}
    try:
        async with (
            asyncio.timeout(SEND_SECONDS),
            http.request("POST", hook.url, headers, jsontext.encode(payload)) as response,
        ):
            # After a redirect that made it a GET, the payload has not arrived.
            if 200 <= response.status < 300 and response.method == "POST":
                return ""
            return f"It answered HTTP {response.status} to a {response.method}."
    except TimeoutError:
        return f"It did not answer within {SEND_SECONDS} s."
    except UpstreamFailure as failure:
        redactor = Redactor({urlsplit(hook.url).path, *addresses.secrets_in(hook.url)})
        return storable(redactor.text(as_sentence(failure)))


def _record_attempt(delivery: Delivery, problem: str) -> None:
    due_at = None
    if not problem:
        status = Delivery.Status.OK
    elif delivery.attempts < len(RETRY_SECONDS):
        status = Delivery.Status.QUEUED
        due_at = timezone.now() + timedelta(seconds=RETRY_SECONDS[delivery.attempts])
    else:
        status = Delivery.Status.FAILED
    Delivery.objects.filter(pk=delivery.pk).update(
        status=status, attempts=delivery.attempts + 1, problem=problem, due_at=due_at
    )
    if status == Delivery.Status.FAILED:
        log.write("ERROR", "upstream", f"The delivery of {delivery} was given up. {problem}")
