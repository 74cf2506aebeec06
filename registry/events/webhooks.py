"""Sending what webhooks are to be told, until it has arrived."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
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
from registry.models.webhooks import announce, subscribers
from registry.outbound.http import Http
from registry.protocol.failures import UpstreamFailure, as_sentence
from registry.secrets.redaction import Redactor

SEND_SECONDS = 10
# Between the attempts: about an hour and a half in all.
RETRY_SECONDS = (2, 10, 60, 300, 1200, 3600)
AT_ONCE = 50
KEPT = timedelta(days=30)
WARNING_TIME = timedelta(days=7)


def announce_expiring_keys() -> None:
    now = timezone.now()
    soon = AppKey.objects.filter(expires_at__gt=now, expires_at__lte=now + WARNING_TIME)
    untold = soon.exclude(announced_expiry=F("expires_at"))
    if untold.exists() and subscribers("key.expiring"):
        with transaction.atomic():
            PortalState.lock()
            for key in untold:
                AppKey.objects.filter(pk=key.pk).update(announced_expiry=key.expires_at)
                text = f"The key '{key.name}' expires on {key.expires_at:%Y-%m-%d at %H:%M} UTC."
                announce(
                    "key.expiring", text, f"/admin/registry/appkey/{key.pk}/change/", keyId=key.pk
                )


def send_due() -> None:
    due = Delivery.objects.filter(due_at__lte=timezone.now(), webhook__enabled=True)
    # If this worker dies, another tries again after that.
    lease = timezone.now() + timedelta(seconds=3 * SEND_SECONDS)
    claimed = [
        delivery
        for delivery in due.select_related("webhook").order_by("pk")[:AT_ONCE]
        if Delivery.objects.filter(pk=delivery.pk, due_at=delivery.due_at).update(due_at=lease)
    ]
    with suppress(Interrupted):
        letters = [(each.webhook, {"id": each.pk, **each.payload}) for each in claimed]
        for delivery, problem in zip(
            claimed, run_async(send(letters), until_stopping) if claimed else [], strict=True
        ):
            _note(delivery, problem)


def prune() -> None:
    Delivery.objects.filter(created_at__lt=timezone.now() - KEPT).delete()


async def send(letters: Sequence[tuple[Webhook, JsonObject]]) -> list[str]:
    """What went wrong with each, if anything."""
    http = Http(settings.ADDRESS_POLICY)
    try:
        return await asyncio.gather(*(_post(http, *letter) for letter in letters))
    finally:
        await http.close()


async def _post(http: Http, hook: Webhook, payload: JsonObject) -> str:
    if hook.format == Webhook.Format.SLACK:
        # Escaped, since <!channel> in a server's words would ring everyone.
        payload = {"text": f"{escape(payload['text'], quote=False)} <{payload['url']}|Open>"}
    headers = {"content-type": "application/json"}
    try:
        async with (
            asyncio.timeout(SEND_SECONDS),
            http.request("POST", hook.url, headers, jsontext.encode(payload)) as response,
        ):
            # After a redirect that made it a GET, the payload has not arrived.
            is_taken = 200 <= response.status < 300 and response.method == "POST"
            return "" if is_taken else f"It answered HTTP {response.status} to a {response.method}."
    except TimeoutError:
        return f"It did not answer within {SEND_SECONDS} s."
    except UpstreamFailure as failure:
        redactor = Redactor({urlsplit(hook.url).path, *addresses.secrets_in(hook.url)})
        return storable(redactor.text(as_sentence(failure)))


def _note(delivery: Delivery, problem: str) -> None:
    waits = RETRY_SECONDS[delivery.attempts :] if problem else ()
    failed = Delivery.Status.QUEUED if waits else Delivery.Status.FAILED
    Delivery.objects.filter(pk=delivery.pk).update(
        status=failed if problem else Delivery.Status.OK,
        attempts=delivery.attempts + 1,
        problem=problem,
        due_at=timezone.now() + timedelta(seconds=waits[0]) if waits else None,
    )
    if problem and not waits:
        log.write("ERROR", "upstream", f"The delivery of {delivery} was given up. {problem}")
