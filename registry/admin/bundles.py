"""The admin's pages for bundles, with the live status of their syncs and health."""

from typing import Any

from django.contrib import admin
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import Http404, HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.template.loader import render_to_string
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.views.decorators.http import require_POST
from django_htmx.middleware import HtmxDetails

from registry.admin import bundle_warnings
from registry.admin.bundle_operations import asks_for_operations, list_operations
from registry.admin.checks import ChecksAsTyped, Findings
from registry.admin.embedding_progress import ListWithEmbedding
from registry.forms.bundle_finder import FinderForm, preview
from registry.forms.bundle_form import CATALOG_FIELDS, CREDENTIAL_FIELDS, BundleForm
from registry.forms.documents import read_ahead
from registry.models import Bundle, SyncJob

_INTRODUCTION = (
    "A bundle is one server or API as it is registered in the portal, with its "
    "tools, prompts and resources. To give its tools to agents, put it into a route "
    "or grant it to a team."
)
_CONNECTION_FIELDS = [
    "transport",
    "url",
    "document",
    "command",
    "cwd",
    "env",
    "sandbox",
    "base_url",
    "endpoints",
]


@admin.register(Bundle)
class BundleAdmin(ListWithEmbedding, ChecksAsTyped):
    form = BundleForm
    checked_fields = bundle_warnings.READ_FIELDS
    change_form_template = "registry/admin/bundle_form.html"
    list_display = ["name", "state", "tools", "sync_status", "sync"]
    list_filter = ["kind", "health", "enabled"]
    search_fields = ["bundle_id", "display_name"]
    searched_if_long = ["team"]
    actions = ["sync_selected"]
    fieldsets = [
        (
            None,
            {
                "fields": ["bundle_id", "display_name", "kind", "enabled", "team"],
                "description": _INTRODUCTION,
            },
        ),
        ("Connection", {"fields": [*_CONNECTION_FIELDS]}),
        ("Prompts", {"fields": ["custom_prompts", "custom_prompts_files"]}),
        ("Resources", {"fields": ["custom_resources", "custom_resources_files"]}),
        ("Tools: HTTP endpoints and scripts", {"fields": ["custom_tools", "custom_tools_files"]}),
        ("Credentials", {"fields": [*CREDENTIAL_FIELDS, "identity"]}),
        ("Tools", {"fields": ["operations"]}),
        ("Catalog", {"fields": [*CATALOG_FIELDS]}),
        ("Protocol", {"fields": ["era", "isolation", "max_processes"]}),
        (
            "Options",
            {
                "fields": [
                    "tool_name_prefix",
                    "timeout_seconds",
                    "max_concurrency",
                    "sync_interval_seconds",
                    "publish",
                    "record_bodies",
                ]
            },
        ),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Bundle]:
        pending = SyncJob.objects.unfinished().filter(bundle=OuterRef("pk")).order_by("id")
        bundles = Bundle.objects.for_reading()
        return bundles.annotate(pending=Subquery(pending.values("status")[:1]))

    def get_readonly_fields(self, request: HttpRequest, obj: Bundle | None = None) -> list[str]:
        return ["bundle_id"] if obj else []

    def check_typed(self, typed: QueryDict) -> Findings:
        return Findings(list(bundle_warnings.warnings_of(typed)))

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: Any = None,
    ) -> HttpResponse:
        # Both may take seconds, and Django's view is one transaction.
        if asks_for_operations(request):
            stored = self.get_object(request, object_id) if object_id else None
            if object_id and stored is None:
                raise Http404
            return list_operations(request, stored)
        read_ahead(request)
        return super().changeform_view(request, object_id, form_url, extra_context)

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        # A form that comes back with errors, or whose URL fills in a field, is shown at once.
        starts_with_box = request.method == "GET" and "kind" not in request.GET
        context = {"finder": FinderForm(allows_commands=True)} if starts_with_box else {}
        return super().add_view(request, form_url, context)

    @admin.display(description="bundle", ordering="bundle_id")
    def name(self, bundle: Bundle) -> str:
        details = " · ".join(filter(None, [bundle.display_name, bundle.kind]))
        return format_html('{}<span class="details">{}</span>', bundle.bundle_id, details)

    @admin.display(description="health", ordering="health")
    def state(self, bundle: Bundle) -> str:
        return _render_status("health", bundle)

    @admin.display(ordering="tool_count")
    def tools(self, bundle: Bundle) -> str:
        return _render_status("tools", bundle)

    @admin.display(description="last sync", ordering="last_sync__finished_at")
    def sync_status(self, bundle: Bundle) -> str:
        return _render_status("sync", bundle)

    @admin.display(description="action")
    def sync(self, bundle: Bundle) -> str:
        return _render_status("button", bundle)

    @admin.action(description="Sync the selected bundles")
    def sync_selected(self, request: HttpRequest, bundles: QuerySet[Bundle]) -> None:
        jobs = [SyncJob.objects.request(bundle, "admin") for bundle in bundles]
        self.message_user(request, f"Queued {len(jobs)} sync{pluralize(len(jobs))}.")

    def response_add(
        self, request: HttpRequest, obj: Bundle, post_url_continue: str | None = None
    ) -> HttpResponse:
        # The bundle's own page shows how its first sync goes.
        if "_save" in request.POST and "_popup" not in request.POST:
            self.message_user(request, f"Added {obj}. Put it in a route to give it to agents.")
            return redirect("admin:registry_bundle_change", obj.pk)
        return super().response_add(request, obj, post_url_continue)

    def get_urls(self) -> list[URLPattern]:
        admin_view = self.admin_site.admin_view
        return [
            path("find/", admin_view(require_POST(self.find_view)), name="registry_bundle_find"),
            path(
                "<int:pk>/sync/",
                admin_view(require_POST(self.sync_view)),
                name="registry_bundle_sync",
            ),
            path("<int:pk>/status/", admin_view(self.status_view), name="registry_bundle_status"),
            *super().get_urls(),
        ]

    def find_view(self, request: HttpRequest) -> HttpResponse:
        return preview(request, allows_commands=True)

    def sync_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        SyncJob.objects.request(self.object_or_404(request, pk), "admin")
        if HtmxDetails(request):
            return self.status_view(request, pk)
        return redirect("admin:registry_bundle_change", pk)

    def status_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        bundle = self.object_or_404(request, pk)
        if "panel" in request.GET:
            return HttpResponse(_render_status("panel", bundle))
        other_cells = [
            _render_status(name, bundle, out_of_band=True) for name in ("health", "tools")
        ]
        return HttpResponse("".join([_render_status("sync", bundle), *other_cells]))


def _render_status(name: str, bundle: Bundle, *, out_of_band: bool = False) -> str:
    context = {"bundle": bundle, "out_of_band": out_of_band}
    return render_to_string(f"registry/admin/status/{name}.html", context)
