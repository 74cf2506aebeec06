import json
from typing import Any

from registry.admin.widgets import CommandField, MaskingForm, RowsField, secret_field, url_field
from registry.models import Bundle, bundle_rules

_WRITE_ONLY = "Values are write-only."


class BundleForm(MaskingForm):
    url = url_field("URL", "Of the manifest or the MCP endpoint. Query values are write-only.")
    base_url = url_field("Base URL", "Where endpoint paths lead. By default, the manifest's host.")
    endpoints = RowsField(
        ["Tool", "URL or path"],
        label="Endpoint mappings",
        help_text="Where each tool is called. These win over the manifest's own endpoints.",
    )
    command = CommandField(help_text="Such as: uvx mcp-server-time. It is run without a shell.")
    env = RowsField(
        ["Name", "Value"], hides_values=True, label="Environment", help_text=_WRITE_ONLY
    )
    api_key = secret_field("API key")
    headers = RowsField(["Name", "Value"], hides_values=True, help_text=_WRITE_ONLY)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # admin.js shows only the fields of the chosen form of bundle.
        self.fields["kind"].widget.attrs["data-fields-of"] = json.dumps(bundle_rules.FIELDS_OF)
        if self.instance.command:
            self.initial["transport"] = Bundle.Transport.STDIO

    def clean(self) -> dict[str, Any]:
        """Whatever was left in a field that is now hidden is dropped."""
        cleaned = self.cleaned_data
        form = bundle_rules.form_of(cleaned.get("kind", ""), cleaned.get("transport", ""))
        blank = Bundle()
        for name in set(bundle_rules.VARYING_FIELDS) - set(bundle_rules.FIELDS_OF.get(form, ())):
            self.errors.pop(name, None)
            cleaned[name] = getattr(blank, name)
            setattr(self.instance, name, cleaned[name])
        super().clean()
        return cleaned

    def add_error(self, field: str | None, error: Any) -> None:
        # A field that could not be read is not also reported as missing.
        if hasattr(error, "error_dict"):
            error = {
                name: found for name, found in error.error_dict.items() if name not in self.errors
            }
        super().add_error(field, error)
