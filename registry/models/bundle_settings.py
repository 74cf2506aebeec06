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
        AUTO = "auto", "The same as the caller, if the server supports it"
        LEGACY = "legacy", "Legacy (up to 2025-11-25)"
        MODERN = "modern", "Modern (2026-07-28)"

    class Isolation(models.TextChoices):
        CALLER = "caller", "A session or process for each caller"
        SHARED = "shared", "One session or process for all callers"

    class Identity(models.TextChoices):
        NONE = "none", "Not sent"
        JWT = "jwt", "Sent as a signed token, with the name and teams"

    class Publish(models.TextChoices):
        AUTO = "auto", "At once"
        REVIEW = "review", "After review"
        TESTED = "tested", "If nothing breaks and its suites pass, else after review"

    bundle_id = models.CharField(
        "bundle ID",
        max_length=64,
        unique=True,
        validators=[validate_id],
        help_text="A short name that cannot be changed later. Agents see it in front of each "
        "tool's name, as in shop__find_order. If the server has a manifest, use the ID "
        "that it states.",
    )
    display_name = models.CharField(max_length=200, blank=True)
    kind = models.CharField(
        max_length=20,
        choices=Kind,
        default=Kind.MANIFEST,
        help_text="Where the tools come from. A manifest is a JSON document in which a plain HTTP "
        "server lists its tools.",
    )
    enabled = models.BooleanField(
        default=True,
        help_text="While a bundle is disabled, agents can neither see nor call its tools.",
    )
    team = models.ForeignKey(
        Team,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="own_bundles",
        verbose_name="owning team",
        help_text="The team's members can use the bundle, and its maintainers edit it and review "
        "its changes. With no team, only admins do that.",
    )

    tags = JsonTextField(default=list, blank=True)
    contact = models.CharField(
        max_length=300,
        blank=True,
        default="",
        help_text="Whom to ask about this bundle, such as a person or a chat channel.",
    )

    url = EncryptedTextField("URL", blank=True, default="")
    base_url = EncryptedTextField("base URL", blank=True, default="")
    endpoints = EncryptedJsonField(default=dict, blank=True)
    # Describes the uploaded document, which is itself in BundleDocument. Empty if there is none.
    document = JsonTextField(default=dict, blank=True)
    operations = JsonTextField(default=dict, blank=True)
    transport = models.CharField(
        max_length=20,
        choices=Transport,
        default=Transport.AUTO,
        help_text="How the portal talks to the server. Detect runs the command if you give one, "
        "and otherwise tries both HTTP transports at the URL.",
    )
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
    era = models.CharField(
        "protocol era",
        max_length=20,
        choices=Era,
        default=Era.AUTO,
        help_text="Which generation of MCP the portal speaks to this server. Legacy MCP has a "
        "handshake and sessions, and modern MCP has neither.",
    )
    isolation = models.CharField(
        max_length=20,
        choices=Isolation,
        default=Isolation.CALLER,
        help_text="A caller is a user, a key or a signed-in client. Let callers share a session "
        "or a process only if the server remembers nothing private between calls.",
    )
    custom_tools = EncryptedJsonField("tools", default=list, blank=True)
    custom_prompts = JsonTextField("prompts", default=list, blank=True)
    custom_resources = JsonTextField("resources", default=list, blank=True)

    api_key = EncryptedTextField("API key", blank=True, default="")
    api_key_header = models.CharField(
        "API key header",
        max_length=100,
        blank=True,
        help_text="The header that carries the API key. If you leave this empty, a manifest's "
        "server gets the key in X-Tool-Server-API-Key, and any other as a Bearer token "
        "in Authorization.",
    )
    api_key_as_declared = models.BooleanField(
        "send the API key as the document declares",
        default=True,
        help_text="The key goes into the header, query parameter or cookie that the OpenAPI "
        "document's security scheme names. If you fill in the API key header, that is "
        "used instead.",
    )
    headers = EncryptedJsonField(default=dict, blank=True)
    # The names of the entries in `headers` and `env` that are no secrets.
    plain_values = JsonTextField(default=list, blank=True)

    identity = models.CharField(
        "caller's identity",
        max_length=20,
        choices=Identity,
        default=Identity.NONE,
        help_text="Tells the server who is calling. The token comes with each call: in the header "
        "X-Toolwharf-Identity, or for a command in the request's _meta.",
    )

    tool_name_prefix = models.CharField(
        max_length=64,
        blank=True,
        validators=[
            RegexValidator(
                r"\A[A-Za-z][A-Za-z0-9_.:/-]*\Z",
                "Start with a letter. After that, use only letters, digits and . _ - : /",
            )
        ],
        help_text="Agents see this in front of each tool's name, in place of the bundle ID. If "
        "the server has a manifest, every tool's name in it must start with this "
        "prefix.",
    )
    timeout_seconds = models.FloatField(
        "time-out (seconds)",
        null=True,
        blank=True,
        validators=validate_timeout,
        help_text="How long the server may take to answer. Leave it empty to use the call "
        "time-out in Portal settings.",
    )
    max_concurrency = models.PositiveIntegerField(
        "concurrency limit",
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(100_000)],
        help_text="The most calls that each portal process sends to this server at once. Further "
        "calls wait their turn. Leave it empty for no limit.",
    )
    sync_interval_seconds = models.PositiveIntegerField(
        "sync every (seconds)",
        null=True,
        blank=True,
        default=300,
        validators=[MaxValueValidator(365 * 86_400)],
        help_text="A sync reads which tools the server offers now. With 0 or an empty field, the "
        "bundle has no scheduled syncs.",
    )
    publish = models.CharField(
        "publish a change",
        max_length=20,
        choices=Publish,
        default=Publish.AUTO,
        help_text="When agents get a change that a sync finds in the server's tools. Until then "
        "the change is held, and they see the earlier tools. Suites are the bundle's "
        "tests in the Test Bench.",
    )
    record_bodies = models.BooleanField(
        default=True,
        help_text="The portal keeps a record of each call. With this on, the record also has the "
        "arguments and the result, up to a size limit and with known secrets removed.",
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
