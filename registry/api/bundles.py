"""The API for bundles: /api/portal/bundles."""

import shlex
from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry.api.permissions import Maintainers, access_of, caller, managed_bundle
from registry.api.serializing import Choice, ManagedByField, RowSerializer, SecretFilesField, Text
from registry.api.sync_jobs import JobSerializer
from registry.api.teams import TeamField, owning_team
from registry.api.views import ConfigurationViewSet
from registry.lib.documents import InvalidDocument
from registry.lib.jsontext import JsonObject
from registry.models import Bundle
from registry.models.bundle_rules import FIELDS_OF, OPENAPI_FIELDS, variant_of
from registry.protocol import is_list_of_strings
from registry.sources.openapi.selection import LISTS
from registry.sources.openapi.uploads import Upload
from registry.sources.spec import default_key_header


@extend_schema_field(
    {"oneOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}]}
)
class CommandField(serializers.Field[list[str], Any, list[str] | None, Any]):
    """A list, or a string split as a shell would. No shell runs it."""

    def to_internal_value(self, data: Any) -> list[str]:
        if is_list_of_strings(data):
            return list(data)
        if not isinstance(data, str):
            raise serializers.ValidationError("This must be a string, or a list of strings.")
        try:
            return shlex.split(data)
        except ValueError as error:
            raise serializers.ValidationError(f"The command cannot be split: {error}.") from None

    def to_representation(self, value: list[str]) -> list[str] | None:
        return value or None


@extend_schema_field(
    {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "authorizationUrl": {"type": "string"},
            "tokenUrl": {"type": "string"},
            "resource": {"oneOf": [{"type": "string"}, {"type": "boolean", "enum": [False]}]},
            "authorizationParams": {"type": "object", "additionalProperties": {}},
            "assumePkce": {"type": "boolean"},
            "allowIssuerMismatch": {"type": "boolean"},
        },
    }
)
class OAuthOptionsField(serializers.DictField):
    """The model checks the members."""


@extend_schema_field(
    {
        "type": "object",
        "additionalProperties": False,
        "properties": {name: {"type": "array", "items": {"type": "string"}} for name in LISTS},
    }
)
class OperationsField(serializers.DictField):
    """The model checks the members."""


@extend_schema_field(
    {
        "type": "object",
        "additionalProperties": False,
        "properties": {
            "read": {"type": "array", "items": {"type": "string"}},
            "write": {"type": "array", "items": {"type": "string"}},
            "network": {"type": "boolean"},
        },
    }
)
class SandboxField(serializers.DictField):
    """The model checks the members."""


@extend_schema_field({"oneOf": [{"type": "object"}, {"type": "string"}]})
class DocumentField(serializers.Field[Upload, Any, Any, Any]):
    """An OpenAPI document: the object itself, or the text of a JSON or YAML file."""

    def to_internal_value(self, data: Any) -> Upload:
        if isinstance(data, Upload):
            return data
        if not isinstance(data, str | dict):
            raise serializers.ValidationError("This must be an object, or JSON or YAML as text.")
        try:
            return Upload.read(data) if isinstance(data, str) else Upload.of(data)
        except InvalidDocument as error:
            raise serializers.ValidationError(f"The document is {error}.") from None


class DocumentInfoSerializer(serializers.Serializer[Any]):
    title = serializers.CharField()
    version = serializers.CharField()
    origin = serializers.CharField(
        allow_null=True, help_text="The origin of the first server that the document names."
    )
    bytes = serializers.IntegerField(
        help_text="The document's size as compact JSON, which is how it is stored."
    )
    sha256 = serializers.CharField()


def _mapping_field(help_text: str, *, trim: bool = True) -> serializers.DictField:
    values = serializers.CharField(allow_null=True, allow_blank=True, trim_whitespace=trim)
    return serializers.DictField(child=values, required=False, allow_null=True, help_text=help_text)


def _entries_field(source: str, help_text: str) -> serializers.ListField:
    entry = serializers.DictField()
    return serializers.ListField(
        child=entry, source=source, required=False, allow_null=True, help_text=help_text
    )


_WRITE_ONLY = (
    "A read gives a mask in place of each value, unless its name is in plainValues. In a write, "
    "an entry that is left out or still masked is kept, and one that is null is removed."
)
# A program that is older than these members leaves them out, and must not reset them.
_NEWER_COMMAND_FIELDS = ("cwd", "max_processes", "sandbox")


class BundleSerializer(RowSerializer):
    model = Bundle
    kept_on_put = (
        "bundle_id",
        "kind",
        "api_key",
        "headers",
        "env",
        "team",
        "oauth_client_secret",
        "oauth_options",
        "plain_values",
        "identity",
        *_NEWER_COMMAND_FIELDS,
        *OPENAPI_FIELDS,
        "description",
        "tags",
        "contact",
        "discoverable",
    )
    kept_on_apply = ("kind",)

    bundleId = serializers.CharField(source="bundle_id", required=False)
    displayName = Text(source="display_name")
    kind = Choice(Bundle.Kind.values)
    team = TeamField(help_text="The team that owns it.")
    description = Text(help_text="The catalog shows this, along with tags and contact.")
    tags = serializers.ListField(child=serializers.CharField(), required=False, allow_null=True)
    contact = Text()
    discoverable = serializers.BooleanField(required=False)
    url = Text(help_text="A read gives a mask in place of the URL's password and query values.")
    baseUrl = Text(source="base_url")
    document = DocumentField(
        required=False,
        allow_null=True,
        write_only=True,
        help_text="For openapi, in place of url. Setting one of the two clears the other.",
    )
    documentInfo = serializers.SerializerMethodField()
    operations = OperationsField(
        required=False,
        allow_null=True,
        help_text="For openapi: which operations become tools. Replaced as a whole.",
    )
    toolNamePrefix = Text(source="tool_name_prefix")
    endpoints = _mapping_field(
        "Where each tool is called, by its name: a URL, or a path that starts with /."
    )
    tools = _entries_field("custom_tools", "As in a manifest, each with an endpoint or code.")
    prompts = _entries_field("custom_prompts", "Each with a name, messages, and any arguments.")
    resources = _entries_field("custom_resources", "Each with a uri, and text or a blob.")
    transport = Choice(Bundle.Transport.values)
    command = CommandField(required=False, allow_null=True)
    env = _mapping_field(_WRITE_ONLY, trim=False)
    cwd = Text(help_text="The absolute path of the folder in which the command runs.")
    maxProcesses = serializers.IntegerField(
        source="max_processes",
        required=False,
        allow_null=True,
        help_text="The most processes of the command that each portal process keeps.",
    )
    sandbox = SandboxField(
        required=False,
        allow_null=True,
        help_text="For a command: the folders that it may use, and whether it has the network. It "
        "is replaced as a whole. Null means no sandbox.",
    )
    identity = Choice(Bundle.Identity.values)
    isolation = Choice(Bundle.Isolation.values)
    era = Choice(Bundle.Era.values)
    apiKey = Text(source="api_key", write_only=True)
    apiKeyConfigured = serializers.SerializerMethodField()
    apiKeyHeader = Text(source="api_key_header")
    apiKeyAsDeclared = serializers.BooleanField(
        source="api_key_as_declared",
        required=False,
        allow_null=True,
        help_text="For openapi: send the key where the document's security scheme says. If "
        "apiKeyHeader is set, that is used instead.",
    )
    headers = _mapping_field(_WRITE_ONLY)
    plainValues = serializers.ListField(
        child=serializers.CharField(trim_whitespace=False),
        source="plain_values",
        required=False,
        allow_null=True,
        help_text="The names in headers and env whose values are not secret. When you add a name, "
        "send its value too.",
    )
    auth = Choice(Bundle.Auth.values)
    oauthIssuer = Text(source="oauth_issuer")
    oauthClientId = Text(source="oauth_client_id")
    oauthClientSecret = Text(source="oauth_client_secret", write_only=True)
    oauthClientSecretConfigured = serializers.SerializerMethodField()
    oauthScopes = Text(source="oauth_scopes")
    oauthOptions = OAuthOptionsField(
        source="oauth_options",
        required=False,
        allow_null=True,
        help_text="For an authorization server that departs from MCP's rules. Replaced as a whole.",
    )
    enabled = serializers.BooleanField(required=False)
    timeoutSeconds = serializers.FloatField(
        source="timeout_seconds", required=False, allow_null=True
    )
    syncIntervalSeconds = serializers.IntegerField(
        source="sync_interval_seconds", required=False, allow_null=True
    )
    maxConcurrency = serializers.IntegerField(
        source="max_concurrency", required=False, allow_null=True
    )
    publish = Choice(Bundle.Publish.values)
    recordBodies = serializers.BooleanField(source="record_bodies", required=False)
    secretFiles = SecretFilesField()
    managedBy = ManagedByField()
    health = serializers.ChoiceField(
        [*Bundle.Health.values, "disabled"], source="shown_health", read_only=True
    )
    healthDetail = Text(source="health_detail", read_only=True)
    toolCount = serializers.IntegerField(source="tool_count", read_only=True)
    embeddedCount = serializers.IntegerField(source="embedded_count", default=0, read_only=True)
    lastSync = JobSerializer(source="last_sync", read_only=True, allow_null=True)

    def get_apiKeyConfigured(self, bundle: Bundle) -> bool:
        return bool(bundle.api_key)

    @extend_schema_field(DocumentInfoSerializer(allow_null=True))
    def get_documentInfo(self, bundle: Bundle) -> JsonObject | None:
        return bundle.document or None

    def get_oauthClientSecretConfigured(self, bundle: Bundle) -> bool:
        return bool(bundle.oauth_client_secret)

    def to_representation(self, instance: Bundle) -> JsonObject:
        if instance.last_sync:
            # The job names its bundle, and would read it again for that.
            instance.last_sync.bundle = instance
        members = super().to_representation(instance)
        members["apiKeyHeader"] = instance.api_key_header or default_key_header(instance.kind)
        return members

    def assign(self, instance: Bundle, name: str, value: Any) -> None:
        if name == "document":
            instance.upload = value
            instance.document = value.description
            return
        # The names that were left out of these two mappings are kept.
        is_merged = not self.context.get("is_applied")
        if is_merged and name == "headers":
            sent = {header.lower() for header in value}
            kept = {key: mask for key, mask in instance.headers.items() if key.lower() not in sent}
            value = kept | value
        elif is_merged and name == "env":
            kept = {key: mask for key, mask in instance.env.items() if key not in value}
            value = kept | value
        if isinstance(value, dict):
            value = {key: entry for key, entry in value.items() if entry is not None}
        setattr(instance, name, value)

    def complete(self, instance: Bundle, validated_data: JsonObject) -> None:
        if instance.command and instance.pk is None and "kind" not in validated_data:
            instance.kind = Bundle.Kind.MCP
        has_command = bool(instance.command)
        variant = variant_of(instance.kind, instance.transport, has_command=has_command)
        # Settings that were kept for a command or an OpenAPI document end when that is gone.
        for name in (*_NEWER_COMMAND_FIELDS, *OPENAPI_FIELDS):
            if name not in validated_data and name not in FIELDS_OF[variant]:
                setattr(instance, name, getattr(Bundle(), name))
        if "oauth_options" not in validated_data and not instance.uses_oauth:
            instance.oauth_options = {}
        if validated_data.get("url") and "document" not in validated_data:
            instance.document = {}
        if validated_data.get("document") and "url" not in validated_data:
            instance.url = ""
        is_default_header = instance.api_key_header == default_key_header(instance.kind)
        if is_default_header and not self._chooses_header(instance, validated_data):
            instance.api_key_header = ""
        if request := self.context.get("request"):
            instance.team = owning_team(request, instance, validated_data, "maintainer")
            instance.is_by_maintainer = not caller(request).is_admin

    def _chooses_header(self, instance: Bundle, validated_data: JsonObject) -> bool:
        """Whether the client has chosen apiKeyHeader, and is not just sending back what it read."""
        if instance.kind != Bundle.Kind.OPENAPI or "api_key_as_declared" in validated_data:
            return False
        return instance.pk is None or bool(self.partial)


@extend_schema(tags=["bundles"])
class BundleViewSet(ConfigurationViewSet):
    noun = "bundle"
    queryset = Bundle.objects.for_reading()
    serializer_class = BundleSerializer
    lookup_field = "bundle_id"
    lookup_url_kwarg = "bundleId"
    permission_classes = [Maintainers]

    def filter_queryset(self, queryset: Any) -> Any:
        return queryset.open_to(access_of(self.request), "maintainer")

    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        return Response(self.read_back(self.get_object()))

    def update(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        members = request.data
        if isinstance(members, dict) and members.get("document") is not None:
            self.get_object()
            # Large YAML takes seconds to read, which must pass before the portal's lock is taken.
            try:
                members["document"] = DocumentField().to_internal_value(members["document"])
            except serializers.ValidationError as error:
                raise serializers.ValidationError({"document": error.detail}) from None
        return super().update(request, *args, **kwargs)

    def get_object(self) -> Bundle:
        return managed_bundle(self.request, self.kwargs["bundleId"])
