from typing import Any

from django.contrib import admin
from django.db.models import Model
from django.http import Http404, HttpRequest
from django.utils.html import format_html


class PortalAdmin(admin.ModelAdmin[Any]):
    def object_or_404(self, request: HttpRequest, pk: int) -> Any:
        if (row := self.get_object(request, str(pk))) is None:
            raise Http404
        return row


class ReadOnlyAdmin(PortalAdmin):
    """For rows that the portal writes. Their pages offer no button that changes anything."""

    actions: Any = None

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return False


def badge(state: str, label: str = "") -> str:
    return format_html('<span class="badge badge-{}">{}</span>', state, label or state)


def code_block(text: str) -> str:
    return format_html('<pre class="code">{}</pre>', text) if text else "-"
