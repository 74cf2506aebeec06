"""Routes: named selections of bundles and their tools, each with an MCP URL."""

from typing import Any, Self

from django.db import models
from django.utils import timezone

from registry.catalog import names
from registry.lib import addresses
from registry.lib.jsontext import to_text
from registry.models.change_log import DirectoryChange
from registry.models.fields import EncryptedTextField, JsonTextField
from registry.models.file_managed import FileManaged
from registry.models.portal import CatalogEntry, Configuration, RepliesMixin, validate_id
from registry.models.secret_files import FileSecretsMixin
from registry.models.teams import Team, TeamOwnedQuerySet
from registry.models.validation import Faults, header_value_fault, raise_faults
from registry.secrets.masks import Origins, SecretUrl, SecretValue

# /mcp/bundles/ID is the URL of a single bundle.
RESERVED_KEYS = ("bundles",)
# What a route chooses of each of its bundles.
SELECTION_FIELDS = ("allow", "deny", "overrides", "read_only")

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")


class Route(Configuration, FileSecretsMixin, RepliesMixin, CatalogEntry, FileManaged):
    class Mode(models.TextChoices):
        FULL = "full", "Full: list every tool"
        META = "meta", "Meta: list search_tools and execute_tool"
        CODE = "code", "Code: list search_tools and run_code"

    class Names(models.TextChoices):
        PREFIXED = "prefixed", "Prefixed, such as shop__find_order"
        ORIGINAL = "original", "Original, such as find_order"

    class Scoring(models.TextChoices):
        HYBRID = "hybrid"
        CLASSIC = "classic"

    route_key = models.CharField(
        max_length=64,
        unique=True,
        validators=[validate_id],
        help_text="The route's name, which cannot be changed later. With the key support, agents "
        "connect to /mcp/support.",
    )
    # It is deleted with its team, since without one nothing would limit its tools.
    team = models.ForeignKey(
        Team,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="own_routes",
        verbose_name="owning team",
        help_text="The team's maintainers can edit the route. It then gives only those of its "
        "tools that the team itself may use.",
    )
    mode = models.CharField(
        max_length=20,
        choices=Mode,
        default=Mode.FULL,
        help_text="How an agent gets its tools. In meta mode it searches for a tool and then "
        "calls it. In code mode it searches, and then calls tools from a Python script. "
        "Both keep a long list of tools out of its context.",
    )
    names = models.CharField(
        max_length=20,
        choices=Names,
        default=Names.PREFIXED,
        help_text="The tool names that agents see. The prefix keeps apart tools of different "
        "bundles that have the same name.",
    )
    anonymous = models.BooleanField(
        default=False, help_text="Anyone who can reach the portal may call its tools, with no key."
    )
    public_registry = models.BooleanField(
        "public document",
        default=False,
        help_text="Anyone may read the route document, with no key. It lists the route's bundles "
        "and tools for an outside MCP server, and holds no secrets.",
    )
    listed = models.BooleanField(
        default=False,
        help_text="Anyone can find the route's name, description and URL in the portal's MCP "
        "registry, at /v0.1/servers. Listing it gives nobody the right to call its "
        "tools.",
    )
    endpoint_url = EncryptedTextField("endpoint URL", blank=True, default="")
    endpoint_key = EncryptedTextField(blank=True, default="")
    scoring = models.CharField(
        max_length=20,
        choices=Scoring,
        default=Scoring.HYBRID,
        help_text="How search ranks the tools. Hybrid weighs meaning, keywords, example queries "
        "and what search has learned. Classic uses only meaning and matching words.",
    )
    learning = models.BooleanField(
        default=True,
        help_text="When an agent searches and then calls a tool successfully, similar searches on "
        "this route rank that tool higher.",
    )

    revision = models.BigIntegerField(default=1, editable=False)
    # The route document's hash at that revision. Empty until the document is first built.
    document_digest = models.CharField(max_length=64, blank=True, editable=False)

    last_pulled_at = models.DateTimeField(null=True, editable=False)
    last_pulled_by = models.CharField(max_length=300, blank=True, editable=False)
    last_pulled_revision = models.BigIntegerField(null=True, editable=False)

    created_at = models.DateTimeField(default=timezone.now, editable=False)
    # When it was last edited, or got a new revision.
    updated_at = models.DateTimeField(default=timezone.now, editable=False)

    objects = TeamOwnedQuerySet["Route"].as_manager()

    state_fields = (
        "revision",
        "document_digest",
        "last_pulled_at",
        "last_pulled_by",
        "last_pulled_revision",
    )
    secret_fields = (
        SecretUrl("endpoint_url"),
        SecretValue(
            "endpoint_key",
            sent_to=[Origins("endpoint_url")],
            if_moved="Send the key again, or clear it: the URL has a new origin.",
            if_missing=None,
        ),
    )

    class Meta:
        ordering = ["route_key"]

    def __str__(self) -> str:
        return self.route_key

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.updated_at = timezone.now()
        super().save(*args, **kwargs)

    def clean(self) -> None:
        stored = self.stored()
        raise_faults(self.take_file_references(stored))
        raise_faults(self._faults(stored))

    @property
    def summary(self) -> str:
        """For the audit trail: whose it is, and who can find it."""
        sentences = [f"Team: {self.team}."] if self.team_id else []
        if self.discoverable:
            sentences.append("Discoverable.")
        if self.listed:
            sentences.append("Listed.")
        return " ".join(sentences)

    def holds_only_own_bundles(self) -> bool:
        """Whether the route has a team that owns all of its bundles, and so may pass it on."""
        return (
            bool(self.team_id) and not self.selections.exclude(bundle__team=self.team_id).exists()
        )

    def replace_selections(self, selections: list["RouteBundle"]) -> None:
        """Replace every stored selection by a new row, since the rows' IDs give their order."""
        self.selections.all().delete()
        for selection in selections:
            selection.pk = None
            selection.route = self
        RouteBundle.objects.bulk_create(selections)
        self.note_change()

    @property
    def selected(self) -> list["RouteBundle"]:
        return list(self.selections.all())

    @property
    def edited_with_it(self) -> dict[str, Any]:
        """The selections, which the admin's form would overwrite too."""
        columns = ("bundle__bundle_id", *SELECTION_FIELDS)
        selections = []
        for bundle_id, *choices in self.selections.values_list(*columns):
            named = zip(columns[1:], choices, strict=True)
            details = [f"{name} {to_text(value)}" for name, value in named if value]
            selections.append(" ".join([bundle_id, *details]))
        return {"the list of bundles": selections}

    def _faults(self, stored: Self | None) -> Faults:
        if self.route_key in RESERVED_KEYS:
            yield "route_key", f"The route key {self.route_key!r} is reserved."
        if stored and stored.route_key and stored.route_key != self.route_key:
            yield "route_key", "A route's key never changes. To use another key, add a new route."
        if fault := header_value_fault(self.endpoint_key):
            yield "endpoint_key", f"The key {fault}."
        if self.endpoint_url and (fault := addresses.url_problem(self.endpoint_url)):
            yield "endpoint_url", fault
        else:
            yield from self.restore_secrets(stored)


class RouteBundle(Configuration):
    """A route's selection from one bundle: which of its tools, and under what names."""

    route = models.ForeignKey(Route, models.CASCADE, related_name="selections")
    bundle = models.ForeignKey("Bundle", models.CASCADE, related_name="selections")
    # Null allows every tool. An empty list allows none.
    allow = JsonTextField(null=True, blank=True)
    deny = JsonTextField(default=list, blank=True)
    overrides = JsonTextField(default=dict, blank=True)
    read_only = models.BooleanField(
        "read-only",
        default=False,
        help_text="Keep only the tools that are marked read-only. This also holds for tools that "
        "the server adds later.",
    )

    class Meta:
        verbose_name = "bundle"
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["route", "bundle"], name="bundle_once_per_route")
        ]

    def __str__(self) -> str:
        return str(self.bundle)

    @property
    def change_subject(self) -> tuple[str, int]:
        return DirectoryChange.Kind.ROUTE, self.route_id

    def clean(self) -> None:
        faults = [_override_fault(tool, override) for tool, override in self.overrides.items()]
        raise_faults(("overrides", fault) for fault in faults if fault)


def _override_fault(tool: str, override: Any) -> str | None:
    if not tool:
        return "Each override needs the tool's original name."
    if not isinstance(override, dict):
        return f"{tool}: an override is an object with a name, a description or annotations."
    if unknown := override.keys() - {"name", "description", "annotations"}:
        return (
            f"{tool}: {min(unknown)!r} cannot be overridden. Use name, description or annotations."
        )
    if not all(isinstance(value, str) for key, value in override.items() if key != "annotations"):
        return f"{tool}: the name and the description must be strings."
    if "name" in override and not names.is_legal(override["name"]):
        return f"{tool}: {override['name']!r} is not a valid name. {names.ID_RULE}"
    if override.get("name") in names.META_TOOLS:
        return f"{tool}: the name {override['name']!r} is reserved."
    return _annotations_fault(tool, override.get("annotations"))


def _annotations_fault(tool: str, annotations: Any) -> str | None:
    if not isinstance(annotations, dict | None):
        return f"{tool}: annotations must be an object."
    for name, value in (annotations or {}).items():
        if name not in (*_HINTS, "title"):
            known = f"{', '.join(_HINTS)} or title"
            return f"{tool}: {name[:100]!r} is not an annotation. Use {known}."
        if not isinstance(value, str if name == "title" else bool):
            return f"{tool}: {name} must be {'a string' if name == 'title' else 'true or false'}."
    return None


def repeated_override(selections: list[RouteBundle]) -> str | None:
    """Say which name two of a route's overrides both give. Returns None if there is none."""
    seen = set()
    for selection in selections:
        for override in selection.overrides.values():
            name = override.get("name")
            if name and name in seen:
                return f"Two overrides give the name {name!r}. Each tool needs a name of its own."
            seen.add(name)
    return None
