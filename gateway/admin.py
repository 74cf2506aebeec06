"""Call records in the admin."""

from copy import copy
from datetime import datetime
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import ChangeList
from django.db.models import QuerySet
from django.http import HttpRequest

from gateway.models import Call
from registry.admin.base import ReadOnlyAdmin, badge, code_block
from registry.admin.long_lists import BundleFilter, RouteFilter
from registry.lib import jsontext
from registry.lib.jsontext import storable
from registry.models.word_search import stretch_start


class CallBundleFilter(BundleFilter):
    parameter_name = "bundle_id"


class CallRouteFilter(RouteFilter):
    parameter_name = "route_key"

    def with_name(self, rows: Any, name: str) -> Any:
        return rows.having("route_key", name)


class OutcomeFilter(admin.SimpleListFilter):
    title = "outcome"
    parameter_name = "outcome__exact"

    def lookups(self, request: HttpRequest, model_admin: Any) -> Any:
        return Call.Outcome.choices

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        outcome = self.value()
        return queryset.having("outcome", storable(outcome)) if outcome else queryset


class CallChangeList(ChangeList):
    """A search reads only the calls of one period. The list's template links to older ones."""

    searched_back_to: datetime | None = None

    def get_results(self, request: HttpRequest) -> None:
        if self.query.strip():
            unsearched = copy(self)
            unsearched.query = ""
            is_first = "started_at__lt" not in request.GET
            calls = unsearched.get_queryset(request)
            self.searched_back_to = stretch_start([calls], "started_at", is_first=is_first)
        if self.searched_back_to:
            self.queryset = self.queryset.filter(started_at__gte=self.searched_back_to)
        super().get_results(request)


@admin.register(Call)
class CallAdmin(ReadOnlyAdmin):
    list_display = [
        "started_at",
        "exposed_name",
        "state",
        "duration_ms",
        "caller_name",
        "route_key",
        "bundle_id",
    ]
    list_filter = [OutcomeFilter, "started_at", CallBundleFilter, CallRouteFilter]
    search_fields = ["exposed_name", "name", "caller_name"]
    # No index supports sorting by another column.
    sortable_by = ["started_at"]
    fields = [
        "started_at",
        "state",
        "duration_ms",
        "caller_name",
        "caller_id",
        "user",
        "teams",
        "client",
        "route_key",
        "bundle_id",
        "method",
        "name",
        "exposed_name",
        "parent_id",
        "policy",
        "shown_policy_notes",
        "shown_arguments",
        "shown_reply",
    ]

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return CallChangeList

    def get_queryset(self, request: HttpRequest) -> QuerySet[Call]:
        return Call.objects.defer("arguments", "reply", "template")

    @admin.display(description="outcome")
    def state(self, call: Call) -> str:
        return badge(call.outcome, call.get_outcome_display())

    @admin.display(description="what policies did")
    def shown_policy_notes(self, call: Call) -> str:
        return _indented(call.policy_notes or "")

    @admin.display(description="arguments")
    def shown_arguments(self, call: Call) -> str:
        return _indented(call.arguments)

    @admin.display(description="reply")
    def shown_reply(self, call: Call) -> str:
        return _indented(call.reply)


def _indented(body: str) -> str:
    try:
        return code_block(jsontext.to_indented_text(jsontext.parse(body)))
    except jsontext.InvalidJson:
        return code_block(body)
