"""A bundle: one source of tools, prompts and resources, with the state of its syncs and health."""

import hashlib
import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, Self
from urllib.parse import quote

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models, transaction
from django.db.models import Count, Exists, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.db.models.signals import post_delete
from django.dispatch import receiver
from django.utils import timezone

from registry.access.decisions import Access
from registry.lib import jsontext
from registry.models.bundle_documents import BundleDocument
from registry.models.bundle_names import name_faults
from registry.models.bundle_rules import bundle_faults
from registry.models.bundle_settings import BundleSettings
from registry.models.credentials import AUTH_FIELDS, UpstreamCredential
from registry.models.fields import JsonTextField
from registry.models.file_managed import FileManaged
from registry.models.portal import Configuration, PortalSettings, PortalState
from registry.models.snapshots import Snapshot
from registry.models.sync_jobs import SyncJob
from registry.models.teams import TeamOwnedQuerySet
from registry.models.tools import Tool
from registry.models.validation import raise_faults
from registry.outbound.sandbox.settings import SANDBOX_DEFAULTS, Sandbox, trial_home
from registry.secrets.folders import UnusableSecretFile
from registry.secrets.masks import origins_of
from registry.sources.openapi.uploads import Upload, unpack
from registry.sources.spec import BundleSpec

# Each failed sync doubles the wait, so the first retry comes after twice this time.
BACK_OFF_BASE_SECONDS = 15
MAX_BACK_OFF_SECONDS = 3600

# An edit of any of these could change what a sync finds.
_READ_BY_SYNC = (
    "kind",
    "enabled",
    "url",
    "base_url",
    "endpoints",
    "document",
    "operations",
    "transport",
    "command",
    "env",
    "cwd",
    "sandbox",
    "era",
    "isolation",
    "api_key",
    "api_key_header",
    "api_key_as_declared",
    "headers",
    "plain_values",
    "tool_name_prefix",
    "timeout_seconds",
    "custom_tools",
    "custom_prompts",
    "custom_resources",
    "publish",
    *AUTH_FIELDS,
)


class BundleQuerySet(TeamOwnedQuerySet["Bundle"]):
    def for_reading(self) -> Self:
        """Load each bundle's last sync and team, and add what its status shows."""
        embedded = Tool.objects.embedded().filter(bundle=OuterRef("pk")).order_by().values("bundle")
        count = Subquery(embedded.annotate(count=Count("pk")).values("count"))
        rows = self.select_related("last_sync", "team").with_held_change()
        kept_out = Snapshot.objects.filter(bundle=OuterRef("pk"), stays_out=True).values("pk")
        return rows.annotate(embedded_count=Coalesce(count, 0), kept_out_id=Subquery(kept_out[:1]))

    def with_held_change(self) -> Self:
        """Add `has_held_change`. The last sync still says "held" after a review has decided."""
        held = Snapshot.objects.filter(bundle=OuterRef("pk"), state=Snapshot.State.HELD)
        return self.annotate(has_held_change=Exists(held))


class Bundle(Configuration, BundleSettings, FileManaged):
    """The fields that people edit are in BundleSettings. Those here are the portal's own."""

    class Health(models.TextChoices):
        UNKNOWN = "unknown"
        HEALTHY = "healthy"
        SLOW = "slow"
        DEGRADED = "degraded"
        DOWN = "down"

    # Rises with each edit, so that a sync can tell that it began with older settings.
    version = models.PositiveIntegerField(default=0, editable=False)
    published = models.ForeignKey(
        "Snapshot", models.SET_NULL, null=True, editable=False, related_name="+"
    )
    published_at = models.DateTimeField(null=True, editable=False)
    tool_count = models.PositiveIntegerField("tools", default=0, editable=False)
    last_sync = models.ForeignKey(
        SyncJob, models.SET_NULL, null=True, editable=False, related_name="+"
    )
    next_sync_at = models.DateTimeField(null=True, editable=False, db_index=True)
    failed_syncs = models.PositiveIntegerField(default=0, editable=False)
    etag = models.TextField(blank=True, editable=False)
    # If each user has their own account at the upstream, a sync uses this user's.
    lister = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, editable=False, related_name="+"
    )
    detected_transport = models.CharField(max_length=20, blank=True, editable=False)
    detected_eras = JsonTextField(default=list, blank=True, editable=False)
    health = models.CharField(max_length=20, choices=Health, default=Health.UNKNOWN, editable=False)
    health_detail = models.TextField(blank=True, editable=False)
    next_check_at = models.DateTimeField(null=True, editable=False, db_index=True)

    objects = BundleQuerySet.as_manager()
    # Set by whoever is about to validate an edit that no admin has made.
    is_by_maintainer = False
    # The document that `document` describes, from when it is uploaded until it is saved.
    upload: Upload | None = None

    state_fields = (
        "published",
        "published_at",
        "tool_count",
        "last_sync",
        "next_sync_at",
        "failed_syncs",
        "etag",
        "lister",
        "detected_transport",
        "detected_eras",
        "health",
        "health_detail",
        "next_check_at",
    )

    class Meta:
        ordering = ["bundle_id"]

    def __str__(self) -> str:
        return self.bundle_id

    def save(self, *args: Any, **kwargs: Any) -> None:
        """Save the bundle, and queue a sync if the edit could change what a sync finds."""
        with transaction.atomic():
            PortalState.lock()
            stored = self.stored()
            self.version = stored.version + 1 if stored else 1
            super().save(*args, **kwargs)
            if self.document != (stored.document if stored else {}):
                self._store_document()
            if stored and stored._account != self._account:
                UpstreamCredential.objects.filter(bundle=self).delete()
            if stored is None or stored.sync_interval_seconds != self.sync_interval_seconds:
                self.schedule_next_sync(failed_syncs=0)
            if stored is None or self._needs_sync_since(stored):
                self.set_state(etag="")
                if self.enabled:
                    SyncJob.objects.request(self, "edit" if stored else "create")

    def _store_document(self) -> None:
        BundleDocument.objects.filter(bundle=self).delete()
        if not self.document:
            return
        if self.upload is None:
            raise ValueError("The bundle describes a new document, but has no upload.")
        BundleDocument.objects.create(bundle=self, packed=self.upload.packed())

    def document_json(self) -> str:
        """Read the uploaded document, which may have megabytes. Returns "" if there is none."""
        if self.upload:
            return self.upload.json.decode()
        row = BundleDocument.objects.filter(bundle=self.pk).first()
        return unpack(row.packed).decode() if row else ""

    def clean(self) -> None:
        stored = self.stored()
        self._match_plain_values(stored)
        if self.kind == self.Kind.OPENAPI and self.api_key_header == "Authorization":
            # The API also shows this header when none is set, so the choice is kept in the switch.
            self.api_key_as_declared = False
            self.api_key_header = ""
        raise_faults(self.take_file_references(stored))
        raise_faults(bundle_faults(self, stored))
        if self.sandbox is not None:
            self.sandbox = SANDBOX_DEFAULTS | self.sandbox
        raise_faults(self.restore_secrets(stored))
        if self.is_by_maintainer:
            raise_faults(name_faults(self, stored, _names_in_use()))

    def _match_plain_values(self, stored: Self | None) -> None:
        """Spell each plain name as its entry does, and drop those whose entry has been removed.

        A new name that has no entry stays, for the rules to refuse.
        """
        names = []
        for name in self.plain_values:
            if entry_name := self.entry_name(name):
                names.append(entry_name)
            elif stored is None or name not in stored.plain_values:
                names.append(name)
        self.plain_values = list(dict.fromkeys(names))

    def _needs_sync_since(self, stored: Self) -> bool:
        return any(getattr(stored, name) != getattr(self, name) for name in _READ_BY_SYNC)

    @property
    def title(self) -> str:
        return self.display_name or self.bundle_id

    @property
    def summary(self) -> str:
        """What the audit trail adds to each change: the settings that are no secrets, in short."""
        sentences = ["Discoverable."] if self.discoverable else []
        if self.plain_values:
            sentences.append(f"Plain values: {', '.join(self.plain_values)}.")
        if self.command:
            sentences.append(
                f"Sandbox: {jsontext.to_text(self.sandbox) if self.sandbox else 'none'}."
            )
        if self.identity != self.Identity.NONE:
            sentences.append(f"Identity: {self.identity}.")
        if self.oauth_options:
            sentences.append(f"OAuth options: {jsontext.to_text(self.oauth_options)}.")
        if document := self.document:
            sentences.append(
                f"Document: {document['title']!r}, {document['bytes']:,} bytes, "
                f"SHA-256 {document['sha256']}."
            )
        if self.kind == self.Kind.OPENAPI and not self.api_key_as_declared:
            sentences.append("The API key is not sent as the document declares.")
        # Last, since a long list is cut off.
        if self.operations:
            sentences.append(f"Operations: {jsontext.to_text(self.operations)}.")
        return " ".join(sentences)

    @property
    def shown_health(self) -> str:
        return self.health if self.enabled else "disabled"

    def spec(self, portal_timeout: float | None = None) -> BundleSpec:
        """The settings as plain values, for code that may not use the database."""
        if portal_timeout is None:
            portal_timeout = PortalSettings.current().call_timeout_seconds
        try:
            texts = self.read_secret_files()
            spec = self.with_file_texts(texts)._spec(self._account, portal_timeout)
        except UnusableSecretFile as failure:
            without_files = self.with_file_texts({})._spec(self._account, portal_timeout)
            return replace(without_files, fault=str(failure))
        in_urls = {stand_in: quote(text, safe="") for stand_in, text in texts.items()}
        return replace(spec, file_texts=in_urls) if texts else spec

    def _spec(self, account: str, portal_timeout: float) -> BundleSpec:
        return BundleSpec(
            bundle_id=self.bundle_id,
            kind=self.kind,
            url=self.url,
            base_url=self.base_url,
            prefix=self.tool_name_prefix,
            endpoints=self.endpoints,
            operations=self.operations,
            document_digest=self.document.get("sha256", ""),
            document_origin=self.document.get("origin") or "",
            api_key=self.api_key,
            api_key_as_declared=self.api_key_as_declared,
            api_key_header=self.api_key_header,
            headers=self.headers,
            command=tuple(self.command),
            env=self.env,
            cwd=self.cwd,
            sandbox=None if self.sandbox is None else Sandbox.of(self.sandbox, self.sandbox_home),
            max_processes=self.max_processes,
            plain_names=frozenset(self.plain_values),
            transport=self.transport,
            era=self.era,
            isolation=self.isolation,
            timeout=self.timeout_seconds or portal_timeout,
            max_concurrency=self.max_concurrency,
            custom={
                "tool": self.custom_tools,
                "prompt": self.custom_prompts,
                "resource": self.custom_resources,
            },
            detected_transport=self.detected_transport,
            detected_eras=tuple(self.detected_eras),
            auth=self.auth_spec(account, self.connect_url, self._lister_id),
        )

    @property
    def sandbox_home(self) -> str:
        """The home folder's name. Its row number keeps it from a later bundle with the same ID."""
        return f"{self.bundle_id}-{self.pk}" if self.pk else trial_home(self.command)

    @property
    def connect_url(self) -> str:
        if self.auth == self.Auth.KEY:
            return ""
        return f"{PortalState.address()}/connect/{self.bundle_id}"

    @property
    def _account(self) -> str:
        """The key of its stored credentials. It changes if they could go somewhere new."""
        urls = [url.partition("?")[0] for url in (self.url, self.base_url)]
        destination = " ".join([self.auth, *urls, *sorted(origins_of(self)), *self.oauth_urls])
        return f"bundle:{self.pk}:{hashlib.sha256(destination.encode()).hexdigest()[:16]}"

    @property
    def _lister_id(self) -> int | None:
        """The lister's ID, but only for as long as that user may still manage the bundle."""
        if not self.lister_id:
            return None
        return self.lister_id if self.managers().filter(pk=self.lister_id).exists() else None

    def managers(self) -> models.QuerySet[User]:
        """The active admins, and the maintainers of its team. A user may be listed twice."""
        may_manage = Q(is_superuser=True)
        if self.team_id:
            may_manage |= Q(memberships__team=self.team_id, memberships__role="maintainer")
        return User.objects.filter(may_manage, is_active=True)

    def is_known_to(self, access: Access) -> bool:
        return bool(access.has_role(self.team_id) or access.may_see_bundle(self.bundle_id))

    def set_state(self, **state: Any) -> None:
        """Write state fields. That is no edit, so no process reloads its directory."""
        Bundle.objects.filter(pk=self.pk).update(**state)
        for name, value in state.items():
            setattr(self, name, value)

    def schedule_next_sync(self, *, failed_syncs: int) -> None:
        seconds = self.sync_interval_seconds
        if seconds and failed_syncs:
            back_off = min(seconds, BACK_OFF_BASE_SECONDS) * 2 ** min(failed_syncs, 20)
            seconds = min(back_off, max(seconds, MAX_BACK_OFF_SECONDS))
        due = timezone.now() + timedelta(seconds=seconds) if seconds else None
        self.set_state(failed_syncs=failed_syncs, next_sync_at=due)


def _names_in_use() -> Iterator[str]:
    for bundle_id, prefix in Bundle.objects.values_list("bundle_id", "tool_name_prefix"):
        yield bundle_id
        if prefix:
            yield prefix


@receiver(post_delete, sender=Bundle)
def _remove_sandbox_home(instance: Bundle, **kwargs: Any) -> None:
    if instance.command and (host := settings.STDIO_POLICY.sandbox_host):
        home = host.homes / instance.sandbox_home
        transaction.on_commit(partial(shutil.rmtree, home, ignore_errors=True))
