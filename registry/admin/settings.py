"""The admin's page for the portal's settings."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from registry.admin.base import PortalAdmin
from registry.forms.reply_settings import ReplySettingsForm
from registry.models import PortalSettings

_ABOUT_MCP_URL = (
    "At the URL /mcp, a caller finds all the tools that it may use. These settings are for that "
    "URL, and each route has its own."
)


@admin.register(PortalSettings)
class PortalSettingsAdmin(PortalAdmin):
    """There is one row, so its list is its form."""

    form = ReplySettingsForm
    fieldsets = [
        (
            None,
            {
                "fields": [
                    "call_timeout_seconds",
                    "call_retention_days",
                    "audit_retention_days",
                    "access_contact",
                ]
            },
        ),
        (
            "At /mcp",
            {
                "fields": ["learning", "search_detail", "max_result_characters"],
                "description": _ABOUT_MCP_URL,
            },
        ),
    ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        row, _ = PortalSettings.objects.get_or_create(pk=1)
        return redirect("admin:registry_portalsettings_change", row.pk)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(
        self, request: HttpRequest, obj: PortalSettings | None = None
    ) -> bool:
        return False
