"""The fields of a bundle that people edit. Its rules need only these, and not the whole model."""

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from registry.models.bundle_secrets import BUNDLE_SECRETS
from registry.models.credentials import AuthSettings
from registry.models.fields import EncryptedJsonField, EncryptedTextField, JsonTextField
from registry.models.portal import CatalogEntry, validate_id, validate_timeout
from registry.models.secret_files import FileSecretsMixin
from registry.models.teams import Team
from registry.sources.spec import DEFAULT_MAX_PROCESSES


class BundleSettings(AuthSettings, FileSecretsMixin, CatalogEntry):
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

    class Identity(models.TextChoices):
        NONE = "none", "Nothing"
        JWT = "jwt", "A signed token with their name and teams"

    class Publish(models.TextChoices):
        AUTO = "auto", "At once"
        REVIEW = "review", "After review"
        TESTED = "tested", "If nothing breaks and its suites pass, else after review"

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
        Team,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="own_bundles",
        verbose_name="owning team",
        help_text="Its members use the bundle, and its maintainers edit, sync and review it.",
    )

    tags = JsonTextField(default=list, blank=True)
    contact = models.CharField(
        max_length=300, blank=True, default="", help_text="Whom to ask about it, such as a channel."
    )

    url = EncryptedTextField("URL", blank=True, default="")
    base_url = EncryptedTextField("base URL", blank=True, default="")
    endpoints = EncryptedJsonField(default=dict, blank=True)
    # Describes the uploaded document, which is itself in BundleDocument. Empty if there is none.
    document = JsonTextField(default=dict, blank=True)
    operations = JsonTextField(default=dict, blank=True)
    transport = models.CharField(max_length=20, choices=Transport, default=Transport.AUTO)
    command = EncryptedJsonField(default=list, blank=True)
    env = EncryptedJsonField("environment", default=dict, blank=True)
    cwd = models.TextField("working folder", blank=True, default="")
    # Null runs the command with no sandbox.
    sandbox = JsonTextField(null=True, blank=True)
    max_processes = models.PositiveIntegerField(
        "process limit",
        default=DEFAULT_MAX_PROCESSES,
        validators=[MinValueValidator(1), MaxValueValidator(100_000)],
    )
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
    api_key_as_declared = models.BooleanField(
        "send the API key as the document declares",
        default=True,
        help_text="In the header, query or cookie of its security scheme. An API key header wins.",
    )
    headers = EncryptedJsonField(default=dict, blank=True)
    # The names of the entries in `headers` and `env` that are no secrets.
    plain_values = JsonTextField(default=list, blank=True)

    identity = models.CharField(
        "tell it of the caller",
        max_length=20,
        choices=Identity,
        default=Identity.NONE,
        help_text="Each call carries the token in X-Toolwharf-Identity, or for a command in _meta.",
    )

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

    secret_fields = BUNDLE_SECRETS

    class Meta:
        abstract = True

    def entry_name(self, name: str) -> str | None:
        """Find a name in `env` or `headers`, as it is spelt there. A header's case is ignored."""
        if name in self.env:
            return name
        return next((header for header in self.headers if header.lower() == name.lower()), None)

    @property
    def tool_endpoints(self) -> dict[str, str]:
        """By tool name, the URL or path that is set here for calling it."""
        of_custom_tools = {
            tool["name"]: tool["endpoint"] for tool in self.custom_tools if "endpoint" in tool
        }
        return of_custom_tools | dict(self.endpoints)

    @property
    def urls(self) -> list[str]:
        """Every URL to which the bundle's credentials may go."""
        return [self.url, self.base_url, *self.tool_endpoints.values()]
