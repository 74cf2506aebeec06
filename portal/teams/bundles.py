"""The pages on which a maintainer edits a team's own bundles, which are never commands."""

from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from portal.pages.base import author, for_users, page
from portal.teams.base import ON_TEAM_PAGE, find_team
from registry.access.decisions import Access
from registry.admin import bundle_warnings
from registry.admin.bundle_operations import asks_for_operations, list_operations
from registry.admin.checks import Findings
from registry.forms.bundle_finder import FinderForm, preview
from registry.forms.bundle_form import CATALOG_FIELDS, CREDENTIAL_FIELDS, BundleForm
from registry.forms.documents import read_ahead
from registry.forms.stale import RefusesStale
from registry.models import Bundle, PortalState, SyncJob

SECTIONS = {
    "": ["bundle_id", "display_name", "kind", "enabled"],
    "Connection": ["transport", "url", "document", "base_url", "endpoints", "era", "isolation"],
    "Credentials": [*CREDENTIAL_FIELDS, "identity"],
    "Tools": ["operations"],
    "Catalog": CATALOG_FIELDS,
    "Options": [
        "tool_name_prefix",
        "timeout_seconds",
        "max_concurrency",
        "sync_interval_seconds",
        "publish",
        "record_bodies",
    ],
}
_FIELD_NAMES = [name for names in SECTIONS.values() for name in names]


def _remove_choice(field: Any, unwanted: str) -> None:
    field.choices = [(value, label) for value, label in field.choices if value != unwanted]


class TeamBundleForm(RefusesStale, BundleForm):
    """The admin's form for a bundle, with only what a maintainer may set."""

    class Meta:
        model = Bundle
        fields = _FIELD_NAMES

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, label_suffix="", **kwargs)
        fields: Any = {name: self.fields[name] for name in _FIELD_NAMES}
        self.fields = fields
        _remove_choice(fields["kind"], "custom")
        _remove_choice(fields["transport"], "stdio")
        fields["transport"].help_text = ""
        fields["bundle_id"].disabled = self.instance.pk is not None

    @property
    def sections(self) -> list[tuple[str, list[Any]]]:
        return [(title, [self[name] for name in names]) for title, names in SECTIONS.items()]


def _find_own_bundle(access: Access, name: str, bundle_id: str) -> Bundle:
    team = find_team(access, name, "maintainer")
    return get_object_or_404(team.own_bundles, bundle_id=bundle_id)


@for_users
def edit(request: HttpRequest, access: Access, name: str, bundle_id: str = "") -> HttpResponse:
    """Edit a bundle, or add one if there is no ID."""
    team = find_team(access, name, "maintainer")
    if asks_for_operations(request):
        stored = _find_own_bundle(access, name, bundle_id) if bundle_id else None
        return list_operations(request, stored)
    read_ahead(request)
    with transaction.atomic():
        if request.method == "POST":
            PortalState.lock()
        if bundle_id:
            row = _find_own_bundle(access, name, bundle_id)
        else:
            row = Bundle(team=team, kind=Bundle.Kind.MCP)
        row.is_by_maintainer = not access.caller.is_admin
        row.may_name_files = access.caller.is_admin
        form = TeamBundleForm(request.POST or None, request.FILES or None, instance=row)
        if form.is_valid():
            form.save()
            if bundle_id:
                changed_fields = ", ".join(form.changed_data) or "nothing"
                author(request, ON_TEAM_PAGE).changed(row, f"Set {changed_fields}")
            else:
                author(request, ON_TEAM_PAGE).added(row)
            messages.success(request, "Saved.")
            return redirect("team-bundle", name, row.bundle_id)
    stored = Bundle.objects.for_reading().filter(pk=row.pk).first()
    is_syncing = stored is not None and stored.jobs.filter(finished_at=None).exists()
    starts_with_box = request.method == "GET" and not bundle_id
    context: dict[str, Any] = {
        "team": team,
        "form": form,
        "bundle": stored,
        "is_syncing": is_syncing,
        "checked_fields": bundle_warnings.READ_FIELDS,
    }
    context["finder"] = FinderForm(allows_commands=False) if starts_with_box else None
    return page(request, "teams/bundle", context)


@require_POST
@for_users
def find(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    """Preview the server whose URL is in the box."""
    find_team(access, name, "maintainer")
    return preview(request, allows_commands=False)


@require_POST
@for_users
def check(request: HttpRequest, access: Access, name: str) -> HttpResponse:
    """Warn of the typed settings that can have no effect."""
    find_team(access, name, "maintainer")
    return Findings(list(bundle_warnings.warnings_of(request.POST))).as_response()


@require_POST
@for_users
def sync(request: HttpRequest, access: Access, name: str, bundle_id: str) -> HttpResponse:
    SyncJob.objects.request(_find_own_bundle(access, name, bundle_id), "request")
    return redirect("team-bundle", name, bundle_id)


@require_POST
@for_users
def delete(request: HttpRequest, access: Access, name: str, bundle_id: str) -> HttpResponse:
    with transaction.atomic():
        PortalState.lock()
        bundle = _find_own_bundle(access, name, bundle_id)
        author(request, ON_TEAM_PAGE).deleted(bundle)
        bundle.delete()
    messages.success(request, f"The bundle {bundle_id} is deleted.")
    return redirect("team", name)
