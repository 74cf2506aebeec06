"""The form in which admins, and a team's maintainers, edit a bundle."""

import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from registry.forms.custom_entries import (
    PROMPT_CELLS,
    RESOURCE_CELLS,
    TOOL_CELLS,
    EntriesField,
    definitions_in,
    resource_in,
    upload_field,
)
from registry.forms.documents import DocumentField
from registry.forms.fields import (
    CommandField,
    DescriptionField,
    ListField,
    MaskingForm,
    NamedValuesField,
    RowsField,
    secret_field,
    url_field,
    wide_input,
)
from registry.forms.oauth_options import OAuthOptionsField
from registry.forms.operations import OperationsField
from registry.forms.sandbox import SandboxField
from registry.models import Bundle, bundle_rules
from registry.models.credentials import AUTH_FIELDS, OAUTH_FIELDS
from registry.sources.spec import DEFAULT_MAX_PROCESSES

CREDENTIAL_FIELDS = [*AUTH_FIELDS, "api_key", "api_key_header", "api_key_as_declared", "headers"]
CATALOG_FIELDS = ["description", "tags", "contact", "discoverable"]
_SECRET_OR_PLAIN = (
    "A secret is never shown again, and is removed from the server's replies. A plain value is "
    "shown and exported. To make a secret plain, type its value again. An admin can write "
    "${file:PATH} in a secret to have it read from a file."
)
# The Test Bench's connections share these model fields, so the texts for bundles are set here.
_AUTH_HELP = {
    "auth": "How the portal signs in to the server. If people must connect an account or enter "
    "their own key, they do so after you have saved the bundle.",
    "oauth_issuer": "The URL of the authorization server. If you leave the client ID empty, you "
    "can leave this empty too, and the portal finds it.",
    "oauth_scopes": "Put spaces between the scopes. Leave this empty to ask for those that the "
    "server suggests.",
}
_WIDE_FIELDS = ("oauth_issuer", "oauth_client_id", "oauth_scopes", "contact")
_NAMED_VALUES = ("headers", "env")


class BundleForm(MaskingForm):
    url = url_field(
        "URL",
        "The address of the MCP server, the manifest or the OpenAPI document. A "
        "password or query values in it are kept secret, and are not shown again.",
    )
    base_url = url_field(
        "Base URL",
        "Where calls go if a tool's endpoint is only a path, such as /orders. If you "
        "leave this empty, it follows from the manifest's URL or from the OpenAPI "
        "document.",
    )
    description = DescriptionField()
    tags = ListField(
        required=False,
        help_text="Words by which people find the bundle in the catalog, with commas between them.",
    )
    document = DocumentField()
    operations = OperationsField()
    endpoints = RowsField(
        ["Tool", "URL or path"],
        label="Endpoint mappings",
        help_text="The URL or path at which to call a tool. A row here replaces the endpoint that "
        "the manifest gives for that tool.",
    )
    command = CommandField(
        help_text="For a server that the portal starts itself, give its command in place of a "
        "URL, such as: uvx mcp-server-time. It is run without a shell."
    )
    env = NamedValuesField(label="Environment", help_text=_SECRET_OR_PLAIN)
    cwd = forms.CharField(
        label="Working folder",
        required=False,
        widget=wide_input(),
        help_text="The absolute path of the folder in which the command runs. If you leave this "
        "empty, it runs in the portal's folder, or in its sandbox's home folder.",
    )
    sandbox = SandboxField()
    max_processes = forms.IntegerField(
        label="Process limit",
        required=False,
        min_value=1,
        initial=DEFAULT_MAX_PROCESSES,
        help_text="The most processes of this command that each portal process keeps for callers. "
        "At the limit, the one that has been idle longest is closed to make room.",
    )
    api_key = secret_field("API key")
    oauth_client_secret = secret_field("OAuth client secret")
    oauth_options = OAuthOptionsField()
    headers = NamedValuesField(help_text=_SECRET_OR_PLAIN)
    custom_prompts = EntriesField(
        PROMPT_CELLS,
        label="Prompts",
        help_text="Put a ? after the name of an argument that is optional.",
    )
    custom_prompts_files = upload_field(
        "Upload prompts",
        "Choose JSON files that each have a description, arguments and messages. The "
        "file's name becomes the prompt's name.",
    )
    custom_resources = EntriesField(RESOURCE_CELLS, label="Resources")
    custom_resources_files = upload_field(
        "Upload resources", "Choose any files. Each becomes a resource with the URI file:///NAME."
    )
    custom_tools = EntriesField(TOOL_CELLS, label="Tools")
    custom_tools_files = upload_field(
        "Upload tools", "Choose JSON files that each have one tool, or a whole manifest."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # admin.js shows only the fields of the chosen variant of bundle.
        self.fields["kind"].widget.attrs["data-fields-of"] = json.dumps(bundle_rules.FIELDS_OF)
        self.fields["document"].widget.stored = self.instance.document
        for name in self.fields.keys() & {"auth", "identity"}:
            self.fields[name].required = False
        for name in self.fields.keys() & _AUTH_HELP:
            self.fields[name].help_text = _AUTH_HELP[name]
        for name in self.fields.keys() & _WIDE_FIELDS:
            self.fields[name].widget.attrs |= wide_input().attrs
        for name in _NAMED_VALUES:
            entries = getattr(self.instance, name)
            self.initial[name] = NamedValuesField.rows_of(entries, self.instance.plain_values)

        self._upload_errors: list[tuple[str, ValidationError]] = []
        if self.files and self.data.get("kind") == Bundle.Kind.CUSTOM:
            self.data = self.data.copy()  # type: ignore[attr-defined]
            for member in ("prompts", "resources", "tools"):
                self._take_uploads(member)

    def _take_uploads(self, member: str) -> None:
        """Turn uploaded files into rows, so that they survive an error elsewhere in the form.

        An uploaded entry replaces a row of the same name.
        """
        name = f"custom_{member}"
        field: Any = self.fields[name]
        rows = field.widget.value_from_datadict(self.data, self.files, name)
        for upload in self.files.getlist(f"{name}_files"):
            try:
                if member == "resources":
                    entries = [resource_in(upload)]
                else:
                    entries = definitions_in(upload, member)
            except ValidationError as error:
                self._upload_errors.append((f"{name}_files", error))
                continue
            added = list(map(field.row_of, entries))
            added_names = {row[0] for row in added}
            rows = [row for row in rows if row[0] not in added_names] + added
        for number in range(len(field.cells) + 1):
            self.data.setlist(f"{name}_{number}", [row[number] for row in rows])  # type: ignore[attr-defined]

    def clean_auth(self) -> str:
        return self.cleaned_data["auth"] or Bundle.Auth.KEY

    def clean_identity(self) -> str:
        return self.cleaned_data["identity"] or str(self.instance.identity)

    def clean_document(self) -> dict[str, Any]:
        self.instance.upload = self["document"].data.upload
        return dict(self.cleaned_data["document"])

    def clean_max_processes(self) -> int:
        return self.cleaned_data["max_processes"] or DEFAULT_MAX_PROCESSES

    def clean(self) -> dict[str, Any]:
        """Drop whatever was left in a field that is now hidden."""
        cleaned = self.cleaned_data
        transport = cleaned.get("transport", "")
        has_command = "command" in self.fields and bool(self.data.get("command", "").strip())
        variant = bundle_rules.variant_of(
            cleaned.get("kind", ""), transport, has_command=has_command
        )
        # While the transport is to be detected, both are shown.
        if variant == "stdio" and transport == Bundle.Transport.AUTO and cleaned.get("url"):
            self.add_error("command", "Give a URL or a command, not both.")
        blank = Bundle()
        hidden = set(bundle_rules.VARYING_FIELDS) - set(bundle_rules.FIELDS_OF.get(variant, ()))
        for name in hidden:
            self.errors.pop(name, None)
            cleaned[name] = getattr(blank, name)
            setattr(self.instance, name, cleaned[name])
        if not Bundle(auth=cleaned.get("auth", "")).uses_oauth:
            cleaned |= dict.fromkeys(OAUTH_FIELDS, "")
            self.errors.pop("oauth_options", None)
            cleaned["oauth_options"] = {}
        self.instance.plain_values = []
        for name in _NAMED_VALUES:
            if cleaned.get(name):
                self.instance.plain_values += NamedValuesField.plain_names_in(self[name].data)
        for name, error in self._upload_errors:
            self.add_error(name, error)
        super().clean()
        return cleaned

    def add_error(self, field: str | None, error: Any) -> None:
        # A field that could not be read is not also reported as missing.
        if hasattr(error, "error_dict"):
            error = {
                name: found for name, found in error.error_dict.items() if name not in self.errors
            }
            if "document" in self.errors and not self.data.get("url"):
                error.pop("url", None)
        super().add_error(field, error)
