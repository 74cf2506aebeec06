"""The admin's pages for what search has learned, and for searches that led to no call."""

from typing import Any

from django.contrib import admin
from django.db import transaction
from django.db.models import F, Model, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from registry.admin.base import ReadOnlyAdmin
from registry.admin.long_lists import RouteFilter
from registry.models import DirectoryChange, LearnedQuery, UnusedSearch
from registry.models.search import Query


class QueryAdmin(ReadOnlyAdmin):
    actions = []
    list_filter = [RouteFilter, "created_at"]
    search_fields = ["query", "caller_name"]

    def has_delete_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return True

    @admin.display(description="route", ordering="route")
    def place(self, query: Query) -> str:
        return str(query.route or "/mcp")


@admin.register(UnusedSearch)
class UnusedSearchAdmin(QueryAdmin):
    list_display = ["query", "best_matches", "place", "caller_name", "created_at"]
    list_select_related = ["route"]
    fields = ["query", "best_matches", "place", "caller_name", "created_at"]


@admin.register(LearnedQuery)
class LearnedQueryAdmin(QueryAdmin):
    list_display = ["query", "tool", "place", "caller_name", "created_at", "as_test"]
    search_fields = ["query", "caller_name", "tool__exposed_name"]
    fields = ["query", "tool", "place", "caller_name", "created_at", "as_test"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[LearnedQuery]:
        queries = LearnedQuery.objects.select_related("route", "tool")
        with_bundles = queries.annotate(bundle_name=F("tool__bundle__bundle_id"))
        return with_bundles.defer("vector", "tool__definition")

    @admin.display(description="test")
    def as_test(self, learned: Any) -> str:
        place = {"route": learned.route.route_key} if learned.route else {}
        search = {"query": learned.query, "test": learned.tool.name, "of": learned.bundle_name}
        url = reverse("bench:router", query=place | search)
        return format_html('<a href="{}">Save as test</a>', url)

    def delete_model(self, request: HttpRequest, obj: LearnedQuery) -> None:
        self.delete_queryset(request, LearnedQuery.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        # Each process holds what was learned in memory, and must hear of this.
        DirectoryChange.objects.note(DirectoryChange.Kind.CACHES)
        queryset.delete()
