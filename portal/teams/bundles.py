"""A team's own bundles, which are always reached by URL."""

from typing import Any

from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from portal.pages.base import author, for_users, page
from portal.teams.overview import find_team
from registry.access.decisions import Access
from registry.admin.bundle_form import BundleForm
from registry.models import Bundle, PortalState, SyncJob
from registry.models.credentials import AUTH_FIELDS

SECTIONS = {
    "": ["bundle_id", "display_name", "kind", "enabled"],
    "Connection": ["transport", "url", "base_url", "endpoints", "era", "isolation"],
    "Credentials": [*AUTH_FIELDS, "api_key", "api_key_header", "headers"],
    "Options": [
        *("tool_name_prefix", "timeout_seconds", "max_concurrency", "sync_interval_seconds"),
        *("publish", "record_bodies"),
    ],
}
_OFFERED = [name for names in SECTIONS.values() for name in names]
_MEANS = "on the team's page"


class TeamBundleForm(BundleForm):
    class Meta:
        model = Bundle
        fields = _OFFERED

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, label_suffix="", **kwargs)
        fields: Any = {name: self.fields[name] for name in _OFFERED}
        self.fields = fields
        for name, left_out in (("kind", "custom"), ("transport", "stdio")):
            fields[name].choices = [each for each in fields[name].choices if each[0] != left_out]
        fields["transport"].help_text = ""
        fields["bundle_id"].disabled = self.instance.pk is not None

    @property
    def sections(self) -> list[tuple[str, list[Any]]]:
        return [(title, [self[name] for name in names]) for title, names in SECTIONS.items()]


def _own(access: Access, name: str, bundle_id: str) -> Bundle:
    return get_object_or_404(find_team(access, name, "maintainer").own_bundles, bundle_id=bundle_id)


@for_users
def edit(request: HttpRequest, access: Access, name: str, bundle_id: str = "") -> HttpResponse:
    team = find_team(access, name, "maintainer")
    with transaction.atomic():
        if request.method == "POST":
            PortalState.lock()
        row = (
            _own(access, name, bundle_id) if bundle_id else Bundle(team=team, kind=Bundle.Kind.MCP)
        )
        row.is_by_maintainer = not access.caller.is_admin
        form = TeamBundleForm(request.POST or None, instance=row)
        if form.is_valid():
            form.save()
            if bundle_id:
                author(request, _MEANS).changed(
                    row, f"Set {', '.join(form.changed_data) or 'nothing'}"
                )
            else:
                author(request, _MEANS).added(row)
            messages.success(request, "Saved.")
            return redirect("team-bundle", name, row.bundle_id)
    stored = Bundle.objects.for_reading().filter(pk=row.pk).first()
    is_syncing = stored and stored.jobs.filter(finished_at=None).exists()
    context = {"team": team, "form": form, "bundle": stored, "is_syncing": is_syncing}
    return page(request, "team_bundle", context)


@require_POST
@for_users
def sync(request: HttpRequest, access: Access, name: str, bundle_id: str) -> HttpResponse:
    SyncJob.objects.request(_own(access, name, bundle_id), "request")
    return redirect("team-bundle", name, bundle_id)


@require_POST
@for_users
def delete(request: HttpRequest, access: Access, name: str, bundle_id: str) -> HttpResponse:
    with transaction.atomic():
        PortalState.lock()
        author(request, _MEANS).deleted(bundle := _own(access, name, bundle_id))
        bundle.delete()
    messages.success(request, f"The bundle {bundle_id} is deleted.")
    return redirect("team", name)
