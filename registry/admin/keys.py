"""The admin's pages for issuing, rotating and revoking keys."""

from datetime import datetime
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils import timezone

from registry.access.callers import SCOPE_FORMS
from registry.access.key_warnings import warnings_about
from registry.admin.base import PortalAdmin, badge
from registry.events.audit_trail import Author
from registry.forms.fields import ListField
from registry.forms.new_secrets import redirect_with_secret
from registry.models import AppKey
from registry.models.keys import default_scopes

ROTATED_MEANWHILE = (
    "This key was rotated after you opened the page, and now starts with {hint}. "
    "Rotating it again would at once end the older secret, even if that is still in its grace "
    "period. To do that anyway, press Rotate again."
)


class KeyForm(forms.ModelForm[AppKey]):
    scopes = ListField(
        initial=default_scopes,
        help_text="Each scope is one thing that the key may use or do, such as route:support. "
        f"Write one a line, in any of these forms: {SCOPE_FORMS}. A * matches anything.",
    )

    def clean_expires_at(self) -> datetime | None:
        """An existing key may be given a past time, which ends it."""
        expires_at: datetime | None = self.cleaned_data["expires_at"]
        if self.instance.pk is None and expires_at and expires_at <= timezone.now():
            raise forms.ValidationError("This time has passed, so the key would never work.")
        return expires_at


class RotationForm(forms.Form):
    grace_seconds = forms.TypedChoiceField(
        label="The old key stops working",
        coerce=int,
        choices=[
            (0, "at once"),
            (3600, "in an hour"),
            (86_400, "in a day"),
            (604_800, "in a week"),
        ],
    )


def _author(request: Any) -> Author:
    return Author("in the admin", request.user)


@admin.register(AppKey)
class KeyAdmin(PortalAdmin):
    form = KeyForm
    change_form_template = "registry/admin/key_form.html"
    list_display = ["name", "hint", "holder", "scope_list", "state", "expires_at", "last_used_at"]
    search_fields = ["name", "hint"]
    fields = ["name", "scopes", "expires_at", "rate_limit_per_minute", "team"]
    searched_if_long = ["team"]
    list_select_related = ["team", "owner"]

    def get_fields(self, request: HttpRequest, obj: AppKey | None = None) -> Any:
        return [*self.fields, *self.get_readonly_fields(request, obj)]

    def get_readonly_fields(self, request: HttpRequest, obj: AppKey | None = None) -> Any:
        return ["created_by", "rotated_by"] if obj else []

    def holder(self, key: AppKey) -> str:
        if key.owner:
            return f"user {key.owner}"
        if key.team:
            return f"team {key.team}"
        return "platform"

    @admin.display(description="scopes")
    def scope_list(self, key: AppKey) -> str:
        return ", ".join(key.scopes)

    def state(self, key: AppKey) -> str:
        return badge("expired" if key.is_expired else "active")

    def save_model(self, request: HttpRequest, obj: AppKey, form: Any, change: bool) -> None:
        if change:
            obj.save()
            # A new key's warnings are on the page that shows its secret.
            for warning in warnings_about(obj):
                messages.warning(request, warning)
        else:
            obj.new_secret = obj.issue(_author(request))  # type: ignore[attr-defined]

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: str | None = None
    ) -> HttpResponse:
        return redirect_with_secret(request, reverse("key", args=[obj.pk]), obj.new_secret)

    def get_urls(self) -> list[URLPattern]:
        rotate = self.admin_site.admin_view(self.rotate_view)
        return [
            path("<int:pk>/rotate/", rotate, name="registry_appkey_rotate"),
            *super().get_urls(),
        ]

    @transaction.atomic
    def rotate_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        if request.method == "POST":
            AppKey.lock(pk)
        key = self.object_or_404(request, pk)
        form = RotationForm(request.POST or None)
        if form.is_valid() and request.POST.get("hint", key.hint) != key.hint:
            form.add_error(None, ROTATED_MEANWHILE.format(hint=key.hint))
        if form.is_valid():
            secret = key.rotate(form.cleaned_data["grace_seconds"], _author(request))
            self.log_change(request, key, "Rotated.")
            return redirect_with_secret(request, reverse("key", args=[pk]), secret)
        context = {"opts": self.opts, "object": key, "title": "Rotate the key", "form": form}
        context |= self.admin_site.each_context(request)
        return TemplateResponse(request, "registry/admin/key_rotation.html", context)
