"""The admin's pages for what search has learned, and for searches that led to no call."""

from typing import Any

from django.contrib import admin
from django.db import transaction
from django.db.models import Model, QuerySet
from django.http import HttpRequest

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
    list_display = ["query", "tool", "place", "caller_name", "created_at"]
    list_select_related = ["route", "tool"]
    search_fields = ["query", "caller_name", "tool__exposed_name"]
    fields = ["query", "tool", "place", "caller_name", "created_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[LearnedQuery]:
        return LearnedQuery.objects.defer("vector", "tool__definition")

    def delete_model(self, request: HttpRequest, obj: LearnedQuery) -> None:
        self.delete_queryset(request, LearnedQuery.objects.filter(pk=obj.pk))

    @transaction.atomic
    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> None:
        # Each process holds what was learned in memory, and must hear of this.
        DirectoryChange.objects.note(DirectoryChange.Kind.CACHES)
        queryset.delete()
