"""Call records in the admin."""

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from gateway.models import Call
from registry.admin.base import ReadOnlyAdmin, badge, code_block
from registry.lib import jsontext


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
    list_filter = ["outcome", "started_at", "bundle_id", "route_key"]
    search_fields = ["exposed_name", "name", "caller_name"]
    show_full_result_count = False
    fields = [
        "started_at",
        "state",
        "duration_ms",
        "caller_name",
        "caller_id",
        "route_key",
        "bundle_id",
        "method",
        "name",
        "exposed_name",
        "shown_arguments",
        "shown_reply",
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Call]:
        return Call.objects.defer("arguments", "reply")

    @admin.display(description="outcome", ordering="outcome")
    def state(self, call: Call) -> str:
        return badge(call.outcome, call.get_outcome_display())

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
