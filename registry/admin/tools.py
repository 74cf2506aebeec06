"""The admin's pages for published tools, where their search hints are edited."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import URLPattern, path
from django.utils.text import Truncator

from registry.admin.base import ReadOnlyAdmin, code_block
from registry.admin.embedding_progress import ListWithEmbedding, embedding_progress
from registry.admin.long_lists import BundleFilter
from registry.forms.fields import ListField
from registry.lib import jsontext
from registry.models import Tool
from registry.search.texts import MAX_HINTS


class HintsForm(forms.ModelForm[Tool]):
    example_queries = ListField(
        required=False,
        splits_at_commas=False,
        help_text="Requests that should find this tool, in the words that a person would use. "
        "Write one a line.",
    )
    tags = ListField(
        required=False, help_text="Words that should find this tool, with commas between them."
    )
    written_examples = ListField(
        label="Model-written examples",
        required=False,
        splits_at_commas=False,
        help_text="Example queries that a language model wrote, one a line. Search uses them in "
        "the same way as yours. Agents are shown neither.",
    )

    def clean(self) -> None:
        for name in ("example_queries", "tags", "written_examples"):
            if len(self.cleaned_data.get(name, [])) > MAX_HINTS:
                self.add_error(name, f"This list can have at most {MAX_HINTS} entries.")


@admin.register(Tool)
class ToolAdmin(ListWithEmbedding, ReadOnlyAdmin):
    """Only the hints for search can be edited. They outlast syncs."""

    form = HintsForm
    list_display = ["exposed_name", "bundle", "name", "summary", "read_only"]
    list_filter = [BundleFilter]
    list_select_related = ["bundle"]
    search_fields = ["exposed_name", "name", "description"]
    readonly_fields = [
        "exposed_name",
        "bundle",
        "name",
        "description",
        "read_only",
        "written_by",
        "full_definition",
    ]
    fieldsets = [
        (None, {"fields": ["exposed_name", "bundle", "name", "description", "read_only"]}),
        ("Search", {"fields": ["example_queries", "tags", "written_examples", "written_by"]}),
        (None, {"fields": ["full_definition"]}),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tool]:
        return Tool.objects.published()

    def has_change_permission(self, request: HttpRequest, obj: Model | None = None) -> bool:
        return True

    def save_model(self, request: HttpRequest, obj: Tool, form: Any, change: bool) -> None:
        obj.save_hints()

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.embedding_view)
        return [path("embedding/", view, name="registry_tool_embedding"), *super().get_urls()]

    def embedding_view(self, request: HttpRequest) -> HttpResponse:
        return render(
            request, "registry/admin/status/embedding.html", {"embedding": embedding_progress()}
        )

    @admin.display(description="description")
    def summary(self, tool: Tool) -> str:
        return Truncator(tool.description).chars(140)

    @admin.display(description="read-only", boolean=True)
    def read_only(self, tool: Tool) -> bool:
        return tool.is_read_only

    @admin.display(description="definition")
    def full_definition(self, tool: Tool) -> str:
        return code_block(jsontext.to_indented_text(tool.definition))
