"""What the portal's admin pages have in common."""

import re
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import PAGE_VAR
from django.db.models import Model
from django.http import Http404, HttpRequest
from django.utils.html import format_html
from django.utils.text import capfirst

from registry.admin.deletions import effects_of_deleting
from registry.admin.long_lists import CountAheadPaginator, SearchesLongChoices
from registry.forms.stale import RefusesStale
from registry.models import AuditEvent


def _audit(request: HttpRequest, row: Model, message: str) -> None:
    AuditEvent.objects.note_change(request.user.get_username(), row, message)


class PortalAdmin(SearchesLongChoices, admin.ModelAdmin[Any]):
    """Refuses edits on a stale page, and writes the admin's history to the audit trail too."""

    list_per_page = 50
    # Both would count the whole table.
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = super().get_form(request, obj, change=change, **kwargs)
        members = {"Meta": form.Meta, "is_by_admin": True}  # type: ignore[attr-defined]
        return type(form.__name__, (RefusesStale, form), members)

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        _audit(request, obj, "Added in the admin.")
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        entry = super().log_change(request, obj, message)
        _audit(request, obj, entry.get_change_message())
        return entry

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for row in queryset:
            _audit(request, row, "Deleted in the admin.")
        return super().log_deletions(request, queryset)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Say what is deleted and what is kept. Django would list every related row as deleted."""
        lines: list[str | list[str]] = []
        refused = set()
        for row in objs:
            lines.append(f"{capfirst(self.opts.verbose_name)}: {row}")
            if effects := effects_of_deleting(row):
                lines.append(effects)
            if not self.has_delete_permission(request, row):
                refused.add(self.opts.verbose_name)
        return lines, {self.opts.verbose_name_plural: len(objs)}, refused, []

    def object_or_404(self, request: HttpRequest, pk: int) -> Any:
        row = self.get_object(request, str(pk))
        if row is None:
            raise Http404
        return row


class ReadOnlyAdmin(PortalAdmin):
    """For rows that the portal writes. Their pages offer no button that changes anything."""

    actions: Any = None

    def get_paginator(
        self, request: HttpRequest, queryset: Any, per_page: int, *args: Any, **kwargs: Any
    ) -> Any:
        if self.actions is not None:
            # "Select all" must say how many rows an action would touch.
            return super().get_paginator(request, queryset, per_page, *args, **kwargs)
        number = request.GET.get(PAGE_VAR, "")
        page_number = int(number) if re.fullmatch("[1-9][0-9]{0,8}", number) else 1
        return CountAheadPaginator(queryset, per_page, page_number)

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
