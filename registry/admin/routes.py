"""The admin's pages for routes, and the bundles that each selects."""

from typing import Any

from django import forms
from django.conf import settings
from django.contrib import admin
from django.contrib.humanize.templatetags.humanize import naturaltime
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.utils.html import format_html_join

from registry.admin.checks import ChecksAsTyped, Findings
from registry.admin.long_lists import SearchesLongChoices, first_names
from registry.admin.route_preview import check_route, row_id_in
from registry.catalog.exposure import clashes_in
from registry.directory.live import live
from registry.forms.fields import (
    DescriptionField,
    ListField,
    MaskingForm,
    OverridesField,
    secret_field,
    url_field,
)
from registry.forms.reply_settings import ReplySettingsForm
from registry.forms.stale import RestoresDeletedRows
from registry.models import Route, RouteBundle, Tool
from registry.models.prefetches import selections_with_bundle_ids
from registry.models.routes import repeated_override

RECOMMENDATION = "registry/admin/route_recommendation.html"
_INTRODUCTION = (
    "A route is a selection of tools from one or more bundles, with an MCP URL of "
    "its own. Grant it to a team, or give a key its scope, to let them use those "
    "tools."
)


class RouteForm(MaskingForm, ReplySettingsForm):
    description = DescriptionField()
    endpoint_url = url_field(
        "Endpoint URL",
        "Fill this in only if another MCP server, such as toolwharf edge, reads this "
        "route's document from the portal and serves the tools itself. Give that "
        "server's MCP URL.",
    )
    endpoint_key = secret_field("Endpoint key")

    newer_fields = (*ReplySettingsForm.newer_fields, "team", "description")


class SelectionForm(forms.ModelForm[RouteBundle]):
    allow = ListField(
        required=False,
        help_text="The tools to include, one a line, by the names that the server gives them. A * "
        "matches anything, as in get_*. Leave it empty to allow all.",
    )
    deny = ListField(
        required=False,
        help_text="The tools to leave out, written in the same way. A tool that matches both "
        "lists is left out.",
    )
    overrides = OverridesField(
        help_text="Give a tool another name or description, on this route only. You can also "
        "correct its hints, which say whether it only reads or may destroy something."
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in ("allow", "deny"):
            self.fields[name].widget.template_name = "registry/widgets/tool_globs.html"

    def clean_allow(self) -> list[str] | None:
        globs: list[str] = self.cleaned_data["allow"]
        if globs:
            return globs
        # The API can allow nothing at all, which an untouched empty field must not undo.
        return [] if self.instance.allow == [] else None


class SelectionFormSet(RestoresDeletedRows):
    def clean(self) -> None:
        super().clean()
        kept = [
            form for form in self.forms if form.is_valid() and not form.cleaned_data.get("DELETE")
        ]
        if fault := repeated_override([form.instance for form in kept]):
            raise ValidationError(fault)


class SelectionInline(SearchesLongChoices, admin.StackedInline[RouteBundle, Route]):
    model = RouteBundle
    form = SelectionForm
    formset = SelectionFormSet
    fields = ["bundle", "allow", "deny", "read_only", "overrides"]
    searched_if_long = ["bundle"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[RouteBundle]:
        return super().get_queryset(request).select_related("bundle")

    def get_extra(self, request: HttpRequest, obj: Route | None = None, **kwargs: Any) -> int:
        return 0 if obj else 1


@admin.register(Route)
class RouteAdmin(ChecksAsTyped):
    form = RouteForm
    change_form_template = "registry/admin/route_form.html"
    findings_template = "registry/admin/route_preview.html"
    inlines = [SelectionInline]
    list_display = [
        "route_key",
        "bundles",
        "mcp_url",
        "anonymous",
        "public_registry",
        "revision",
        "last_pull",
    ]
    list_per_page = 25
    search_fields = ["route_key"]
    searched_if_long = ["team"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Route]:
        return super().get_queryset(request).prefetch_related(selections_with_bundle_ids())

    def get_fieldsets(self, request: HttpRequest, obj: Route | None = None) -> Any:
        state = ["mcp_url", "revision", "last_pull"] if obj else []
        if obj and self.clashes(obj):
            state.append("clashes")
        return [
            (
                None,
                {
                    "fields": [
                        "route_key",
                        *state,
                        "team",
                        "names",
                        "anonymous",
                        "public_registry",
                    ],
                    "description": _INTRODUCTION,
                },
            ),
            ("Catalog", {"fields": ["description", "discoverable", "listed"]}),
            (
                "The agent's context",
                {
                    "fields": ["mode", "search_detail", "max_result_characters"],
                    "description": "" if obj else render_to_string(RECOMMENDATION),
                },
            ),
            ("Search", {"fields": ["scoring", "learning"]}),
            (
                "Outside MCP server",
                {"fields": ["endpoint_url", "endpoint_key"], "classes": ["collapse"]},
            ),
        ]

    def get_readonly_fields(self, request: HttpRequest, obj: Route | None = None) -> list[str]:
        return ["route_key", "mcp_url", "revision", "last_pull", "clashes"] if obj else []

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        # Loading the directory brings the revisions up to date.
        live.refresh()
        return super().changelist_view(request, extra_context)

    def check_typed(self, typed: QueryDict) -> Findings:
        return check_route(typed)

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.tool_names_view)
        return [path("tool-names/", view, name="registry_route_tool_names"), *super().get_urls()]

    def tool_names_view(self, request: HttpRequest) -> HttpResponse:
        """List a bundle's original tool names, which the form offers."""
        tools = Tool.objects.published().filter(bundle=row_id_in(request.GET.get("bundle", "")))
        return JsonResponse({"names": sorted(tools.values_list("name", flat=True))})

    def bundles(self, route: Route) -> str:
        return first_names(route.selected)

    @admin.display(description="last pull", ordering="last_pulled_at")
    def last_pull(self, route: Route) -> str:
        if route.last_pulled_at is None:
            return "never"
        when = naturaltime(route.last_pulled_at)
        return f"revision {route.last_pulled_revision}, by {route.last_pulled_by}, {when}"

    @admin.display(description="MCP URL")
    def mcp_url(self, route: Route) -> str:
        return f"{settings.PUBLIC_URL}/mcp/{route.route_key}"

    @admin.display(description="Name clashes")
    def clashes(self, route: Route) -> str:
        found = clashes_in(live.current, route.route_key)
        return format_html_join(
            "", '<p class="problem-warning">{}</p>', [(clash,) for clash in found]
        )
