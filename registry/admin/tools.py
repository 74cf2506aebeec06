from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.text import Truncator

from registry import jsontext
from registry.admin.base import ReadOnlyAdmin, code_block
from registry.models import Tool


@admin.register(Tool)
class ToolAdmin(ReadOnlyAdmin):
    list_display = ["exposed_name", "bundle", "name", "summary", "read_only"]
    list_filter = ["bundle"]
    list_select_related = ["bundle"]
    search_fields = ["exposed_name", "name", "description"]
    fields = ["exposed_name", "bundle", "name", "description", "read_only", "full_definition"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tool]:
        return Tool.objects.published()

    @admin.display(description="description")
    def summary(self, tool: Tool) -> str:
        return Truncator(tool.description).chars(140)

    @admin.display(description="read-only", boolean=True)
    def read_only(self, tool: Tool) -> bool:
        return tool.is_read_only

    @admin.display(description="definition")
    def full_definition(self, tool: Tool) -> str:
        return code_block(jsontext.to_indented_text(tool.definition))
