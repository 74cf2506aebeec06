"""The admin's pages for the keys that sign identity tokens. Adding one is a rotation."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from registry.admin.base import PortalAdmin
from registry.models import SigningKey
from registry.models.signing_keys import DEFAULT_OVERLAP_SECONDS, MAX_ROTATION_SECONDS


class RotationForm(forms.ModelForm[SigningKey]):
    delay_seconds = forms.IntegerField(
        label="Delay (seconds)",
        initial=0,
        min_value=0,
        max_value=MAX_ROTATION_SECONDS,
        help_text="The new key is published at once, and starts to sign callers' identity tokens "
        "after this delay. Set one if a server needs time to fetch the new key.",
    )
    overlap_seconds = forms.IntegerField(
        label="Overlap (seconds)",
        initial=DEFAULT_OVERLAP_SECONDS,
        min_value=0,
        max_value=MAX_ROTATION_SECONDS,
        help_text="How long the old keys stay published after the new one starts to sign, so that "
        "their tokens can still be checked. Choose 0 if a key has leaked.",
    )


@admin.register(SigningKey)
class SigningKeyAdmin(PortalAdmin):
    form = RotationForm
    list_display = ["key_id", "signs_from", "expires_at"]
    actions = None

    def get_queryset(self, request: HttpRequest) -> QuerySet[SigningKey]:
        return SigningKey.unexpired()

    def get_fields(self, request: HttpRequest, obj: SigningKey | None = None) -> Any:
        return self.list_display if obj else list(RotationForm.declared_fields)

    def save_model(self, request: HttpRequest, obj: SigningKey, form: Any, change: bool) -> None:
        obj.replace_others(
            **{name: form.cleaned_data[name] for name in RotationForm.declared_fields}
        )

    def has_change_permission(self, request: HttpRequest, obj: SigningKey | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: SigningKey | None = None) -> bool:
        return False
