import hashlib
from datetime import timedelta
from typing import Any, Self

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models, transaction
from django.db.models import Count, OuterRef, Q, Subquery
from django.db.models.functions import Coalesce
from django.utils import timezone

from registry.access.decisions import Access
from registry.lib import addresses
from registry.models import bundle_rules
from registry.models.claims import claim_faults
from registry.models.credentials import AUTH_FIELDS, AuthSettings, UpstreamCredential
from registry.models.fields import EncryptedJsonField, EncryptedTextField, JsonTextField
from registry.models.jobs import SyncJob
from registry.models.portal import (
    Configuration,
    PortalSettings,
    PortalState,
    validate_id,
    validate_timeout,
)
from registry.models.teams import TeamOwnedQuerySet
from registry.models.tools import Tool
from registry.secrets import masks
from registry.sources.spec import BundleSpec

# After a failed sync, the wait doubles from here up to an hour.
FIRST_RETRY_SECONDS = 15
MAX_BACK_OFF_SECONDS = 3600

_READ_BY_SYNC = (
    *("kind", "enabled", "url", "base_url", "endpoints", "transport", "command", "env", "era"),
    *("isolation", "api_key", "api_key_header", "headers", "tool_name_prefix", "timeout_seconds"),
    *("custom_tools", "custom_prompts", "custom_resources", "publish"),
    *AUTH_FIELDS,
)


class BundleQuerySet(TeamOwnedQuerySet["Bundle"]):
    def for_reading(self) -> Self:
        """With the last sync, and `embedded_count`."""
        embedded = Tool.objects.embedded().filter(bundle=OuterRef("pk")).order_by().values("bundle")
        count = Subquery(embedded.annotate(count=Count("pk")).values("count"))
        return self.select_related("last_sync__bundle", "team").annotate(
            embedded_count=Coalesce(count, 0)
        )


class Bundle(Configuration, AuthSettings):
    class Kind(models.TextChoices):
        MANIFEST = "manifest", "HTTP tool server with a manifest"
        MCP = "mcp", "MCP server"
        OPENAPI = "openapi", "HTTP API with an OpenAPI document"
        CUSTOM = "custom", "Custom: defined here"

    class Transport(models.TextChoices):
        AUTO = "auto", "Detect"
        STREAMABLE_HTTP = "streamable-http", "Streamable HTTP"
        SSE = "sse", "Legacy HTTP+SSE"
        STDIO = "stdio", "stdio"

    class Era(models.TextChoices):
        AUTO = "auto", "The caller's, where the server has it"
        LEGACY = "legacy", "Legacy (up to 2025-11-25)"
        MODERN = "modern", "Modern (2026-07-28)"

    class Isolation(models.TextChoices):
        CALLER = "caller", "A session or process for each caller"
        SHARED = "shared", "One for all callers"

    class Publish(models.TextChoices):
        AUTO = "auto", "At once"
        REVIEW = "review", "After review"
        TESTED = "tested", "If nothing breaks and its suites pass, else after review"

    class Health(models.TextChoices):
        UNKNOWN = "unknown"
        HEALTHY = "healthy"
        SLOW = "slow"
        DEGRADED = "degraded"
        DOWN = "down"

    bundle_id = models.CharField(
        "bundle ID",
        max_length=64,
        unique=True,
        validators=[validate_id],
        help_text="Starts each exposed name, and never changes. A manifest must state the same ID.",
    )
    display_name = models.CharField(max_length=200, blank=True)
    kind = models.CharField(max_length=20, choices=Kind, default=Kind.MANIFEST)
    enabled = models.BooleanField(
        default=True, help_text="Agents see nothing of a disabled bundle."
    )
    team = models.ForeignKey(
        "Team",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="own_bundles",
        verbose_name="owning team",
        help_text="Its members use the bundle, and its maintainers edit, sync and review it.",
    )

    url = EncryptedTextField("URL", blank=True, default="")
    base_url = EncryptedTextField("base URL", blank=True, default="")
    endpoints = EncryptedJsonField(default=dict, blank=True)
    transport = models.CharField(max_length=20, choices=Transport, default=Transport.AUTO)
    command = EncryptedJsonField(default=list, blank=True)
    env = EncryptedJsonField("environment", default=dict, blank=True)
    era = models.CharField("protocol era", max_length=20, choices=Era, default=Era.AUTO)
    isolation = models.CharField(max_length=20, choices=Isolation, default=Isolation.CALLER)
    custom_tools = EncryptedJsonField("tools", default=list, blank=True)
    custom_prompts = JsonTextField("prompts", default=list, blank=True)
    custom_resources = JsonTextField("resources", default=list, blank=True)

    api_key = EncryptedTextField("API key", blank=True, default="")
    api_key_header = models.CharField(
        "API key header",
        max_length=100,
        blank=True,
        help_text="By default X-Tool-Server-API-Key for a manifest, else a Bearer Authorization.",
    )
    headers = EncryptedJsonField(default=dict, blank=True)

    tool_name_prefix = models.CharField(
        max_length=64,
        blank=True,
        validators=[
            RegexValidator(
                r"\A[A-Za-z][A-Za-z0-9_.:/-]*\Z",
                "Start with a letter, and go on with letters, digits and . _ - : /",
            )
        ],
        help_text="Starts exposed names in place of the ID. A manifest's tools must all have it.",
    )
    timeout_seconds = models.FloatField(
        "time-out (seconds)",
        null=True,
        blank=True,
        validators=validate_timeout,
        help_text="Leave empty for the portal's.",
    )
    max_concurrency = models.PositiveIntegerField(
        "concurrency limit",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(100_000)],
        help_text="The most calls at once from each portal process. Others wait their turn.",
    )
    sync_interval_seconds = models.PositiveIntegerField(
        "sync every (seconds)",
        null=True,
        blank=True,
        default=300,
        validators=[MaxValueValidator(365 * 86_400)],
        help_text="Empty or 0 syncs only on request.",
    )
    publish = models.CharField(
        "publish a change", max_length=20, choices=Publish, default=Publish.AUTO
    )
    record_bodies = models.BooleanField(
        default=True, help_text="Keep each call's arguments and result, redacted and size-capped."
    )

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
        """Queues a sync if the edit could change what a sync finds."""
        with transaction.atomic():
            PortalState.lock()
            stored = self.stored()
            self.version = stored.version + 1 if stored else 1
            super().save(*args, **kwargs)
            if stored and stored._account != self._account:
                UpstreamCredential.objects.filter(bundle=self).delete()
            if stored is None or stored.sync_interval_seconds != self.sync_interval_seconds:
                self.schedule_next_sync(failed_syncs=0)
            if stored is None or any(getattr(stored, f) != getattr(self, f) for f in _READ_BY_SYNC):
                self.set_state(etag="")
                if self.enabled:
                    SyncJob.objects.request(self, "edit" if stored else "create")

    def clean(self) -> None:
        stored = self.stored()
        errors = bundle_rules.check(self, stored) or masks.unmask(self, stored)
        if self.is_by_maintainer and not errors:
            errors = bundle_rules.collect(claim_faults(self, stored))
        if errors:
            raise ValidationError(errors)

    def mask_secrets(self) -> None:
        """Put a mask in each secret's place. clean() restores the masks that are still there."""
        self.url, self.base_url = addresses.masked(self.url), addresses.masked(self.base_url)
        self.endpoints = {tool: addresses.masked(url) for tool, url in self.endpoints.items()}
        self.custom_tools = [
            tool | {"endpoint": addresses.masked(tool["endpoint"])} for tool in self.custom_tools
        ]
        self.api_key = self.api_key and addresses.MASK
        self.oauth_client_secret = self.oauth_client_secret and addresses.MASK
        self.headers = dict.fromkeys(self.headers, addresses.MASK)
        self.env = dict.fromkeys(self.env, addresses.MASK)

    @property
    def title(self) -> str:
        return self.display_name or self.bundle_id

    @property
    def shown_health(self) -> str:
        return self.health if self.enabled else "disabled"

    def spec(self, portal_timeout: float | None = None) -> BundleSpec:
        if portal_timeout is None:
            portal_timeout = PortalSettings.current().call_timeout_seconds
        return BundleSpec(
            bundle_id=self.bundle_id,
            kind=self.kind,
            url=self.url,
            base_url=self.base_url,
            prefix=self.tool_name_prefix,
            endpoints=self.endpoints,
            api_key=self.api_key,
            api_key_header=self.api_key_header,
            headers=self.headers,
            command=tuple(self.command),
            env=self.env,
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
            auth=self.auth_spec(self._account, self.connect_url, self._lister_id),
        )

    @property
    def connect_url(self) -> str:
        return f"{PortalState.address()}/connect/{self.bundle_id}" if self.auth != "key" else ""

    @property
    def _account(self) -> str:
        urls = (url.partition("?")[0] for url in (self.url, self.base_url))
        origins = " ".join([self.auth, *urls, *sorted(masks.origins_of(self))])
        return f"bundle:{self.pk}:{hashlib.sha256(origins.encode()).hexdigest()[:16]}"

    @property
    def _lister_id(self) -> int | None:
        """Only for as long as that user may still manage the bundle."""
        may_manage = Q(is_superuser=True) | Q(
            memberships__team=self.team_id or 0, memberships__role="maintainer"
        )
        users = User.objects.filter(may_manage, pk=self.lister_id or 0, is_active=True)
        return self.lister_id if self.lister_id and users.exists() else None

    def is_known_to(self, access: Access) -> bool:
        return bool(access.has_role(self.team_id) or access.may_see_bundle(self.bundle_id))

    def set_state(self, **state: Any) -> None:
        """Write state fields, which is no edit."""
        Bundle.objects.filter(pk=self.pk).update(**state)
        for name, value in state.items():
            setattr(self, name, value)

    def schedule_next_sync(self, *, failed_syncs: int) -> None:
        seconds = self.sync_interval_seconds
        if seconds and failed_syncs:
            back_off = min(seconds, FIRST_RETRY_SECONDS) * 2 ** min(failed_syncs, 20)
            seconds = min(back_off, max(seconds, MAX_BACK_OFF_SECONDS))
        due = timezone.now() + timedelta(seconds=seconds) if seconds else None
        self.set_state(failed_syncs=failed_syncs, next_sync_at=due)
