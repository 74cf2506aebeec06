"""The controls for `oauthOptions`, in the admin, on a team's page and in the Test Bench."""

import json
from typing import Any, NamedTuple, Self

from django import forms
from django.core.exceptions import ValidationError

from registry.forms.oauth_presets import PRESETS
from registry.forms.widgets import ControlGroup
from registry.lib.jsontext import JsonObject
from registry.lib.newlines import with_unix_newlines

NAME = "oauth_options"


class Controls(NamedTuple):
    """What the controls hold. Each is posted as `oauth_options_` and its name here."""

    authorization_url: str
    token_url: str
    resource: str
    # One name=value on each line.
    parameters: str
    no_resource: bool
    assume_pkce: bool
    allow_issuer_mismatch: bool

    @classmethod
    def showing(cls, options: JsonObject) -> Self:
        parameters = options.get("authorizationParams", {})
        return cls(
            authorization_url=options.get("authorizationUrl", ""),
            token_url=options.get("tokenUrl", ""),
            resource=options.get("resource") or "",
            parameters="\n".join(f"{name}={value or ''}" for name, value in parameters.items()),
            no_resource="resource" in options and not options["resource"],
            assume_pkce=options.get("assumePkce", False),
            allow_issuer_mismatch=options.get("allowIssuerMismatch", False),
        )

    @classmethod
    def posted_in(cls, form: Any) -> Self:
        values: dict[str, Any] = {}
        for name, kind in cls.__annotations__.items():
            values[name] = kind(with_unix_newlines(form.get(f"{NAME}_{name}", "")).strip())
        return cls(**values)

    def as_options(self) -> JsonObject:
        """Raises a ValidationError if they cannot be read. The model checks the values."""
        if self.resource and self.no_resource:
            raise ValidationError("Name a resource or choose to send none, not both.")
        typed = {
            "authorizationUrl": self.authorization_url,
            "tokenUrl": self.token_url,
            "resource": self.resource,
            "authorizationParams": _read_parameters(self.parameters),
            "assumePkce": self.assume_pkce,
            "allowIssuerMismatch": self.allow_issuer_mismatch,
        }
        options = {name: value for name, value in typed.items() if value}
        return options | {"resource": False} if self.no_resource else options


def _read_parameters(text: str) -> dict[str, str | None]:
    parameters: dict[str, str | None] = {}
    for line in filter(str.strip, text.splitlines()):
        name, equals_sign, value = (part.strip() for part in line.partition("="))
        if not equals_sign:
            raise ValidationError("Write each authorization parameter as name=value.")
        if name in parameters:
            raise ValidationError(f"The authorization parameter {name} has two lines.")
        parameters[name] = value or None
    return parameters


def posted_options(form: Any) -> JsonObject:
    return Controls.posted_in(form).as_options()


class OAuthOptionsWidget(ControlGroup):
    template_name = "registry/widgets/oauth_options.html"

    class Media:
        css = {"all": ["registry/oauth-options.css"]}
        js = ["registry/oauth-options.js"]

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        presets = []
        for preset in PRESETS:
            controls = Controls.showing(preset.options)._asdict()
            values = {f"{NAME}_{control}": held for control, held in controls.items()}
            presets.append((preset, json.dumps(values | {"oauth_issuer": preset.issuer})))
        shown = value if isinstance(value, Controls) else Controls.showing(value or {})
        return {"controls": shown, "presets": presets}

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Controls:
        return Controls.posted_in(data)


class OAuthOptionsField(forms.Field):
    def __init__(self) -> None:
        super().__init__(
            label="OAuth options",
            required=False,
            widget=OAuthOptionsWidget,
            help_text="Most servers need none of these. If one does, the error at sign-in names "
            "the option to set.",
        )

    def to_python(self, value: Any) -> JsonObject:
        options: JsonObject = value.as_options()
        return options

    def has_changed(self, initial: Any, data: Any) -> bool:
        return bool(Controls.showing(initial or {}) != data)
