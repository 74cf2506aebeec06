"""The admin's pages for teams, their members and their grants."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse

from registry.admin.base import PortalAdmin
from registry.admin.form_fields import RowsField
from registry.events.audit_trail import SYSTEM_USERNAME
from registry.models import Membership, Team


class TeamForm(forms.ModelForm[Team]):
    groups = RowsField(
        ["Group", "Role"],
        label="OIDC groups",
        help_text="At each sign-in, a group's members get its role: viewer, tester or maintainer.",
    )


class MemberForm(forms.ModelForm[Membership]):
    user = forms.ModelChoiceField(
        User.objects.exclude(username=SYSTEM_USERNAME).order_by("username")
    )

    def save(self, commit: bool = True) -> Membership:
        self.instance.is_from_group = False
        return super().save(commit)


class MemberInline(admin.TabularInline[Membership, Team]):
    model = Membership
    form = MemberForm
    extra = 1
    fields = ["user", "role", "is_from_group"]
    readonly_fields = ["is_from_group"]


@admin.register(Team)
class TeamAdmin(PortalAdmin):
    form = TeamForm
    inlines = [MemberInline]
    fields = ["name", "routes", "bundles", "groups"]
    filter_horizontal = ["routes", "bundles"]
    list_display = ["name", "granted", "members"]
    search_fields = ["name"]

    def view_on_site(self, team: Any) -> str:
        return reverse("team", args=[team.name])

    def get_queryset(self, request: HttpRequest) -> QuerySet[Team]:
        return super().get_queryset(request).prefetch_related("routes", "bundles", "memberships")

    def granted(self, team: Team) -> str:
        return ", ".join(map(str, [*team.routes.all(), *team.bundles.all()]))

    def members(self, team: Team) -> int:
        return len(team.memberships.all())
