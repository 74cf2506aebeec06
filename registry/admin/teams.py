"""The admin's pages for teams, their members and their grants."""

from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.db.models import Count, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from registry.admin.base import PortalAdmin
from registry.admin.long_lists import SearchesLongChoices, first_names, has_more_than
from registry.events.audit_trail import SYSTEM_USERNAME
from registry.forms.fields import RowsField
from registry.forms.stale import RestoresDeletedRows
from registry.models import Membership, Team
from registry.models.prefetches import names_of_grants

# A larger team's members are edited on its own page, which has pages and a search.
MAX_MEMBERS_IN_FORM = 50
# The name of the box with which an admin agrees to remove a team's last maintainer.
WITHOUT_MAINTAINER = "without_maintainer"
_INTRODUCTION = (
    "A team is a group of people who may use the routes and bundles that you choose "
    "here. A member calls the team's tools. A viewer sees its tools and tests, but "
    "calls nothing. A tester does both, and uses the Test Bench. A maintainer also "
    "manages the team's members and keys, and its own bundles and routes."
)


class TeamForm(forms.ModelForm[Team]):
    groups = RowsField(
        ["Group", "Role"],
        label="OIDC groups",
        help_text="Each time that someone signs in through your identity provider, they get the "
        "role that you give their group here: member, viewer, tester or maintainer.",
    )
    domains = RowsField(
        ["Domain", "Role"],
        label="E-mail domains",
        help_text="Whoever signs in through your identity provider with a verified address at one "
        "of these domains, such as example.com, gets that row's role. A subdomain needs "
        "a row of its own.",
    )


class MemberForm(forms.ModelForm[Membership]):
    def save(self, commit: bool = True) -> Membership:
        member = self.instance
        if "user" in self.changed_data:
            member.is_from_group = member.is_from_domain = False
            member.unused_group_role = member.outranked_group_role = member.invited_role = ""
        else:
            # The form has set the role already, but set_role() must see the stored one.
            chosen = member.role
            member.role = self.initial["role"]
            member.set_role(chosen)
        return super().save(commit)


class MemberFormSet(RestoresDeletedRows):
    def clean(self) -> None:
        super().clean()
        if any(self.errors) or WITHOUT_MAINTAINER in self.data:
            return
        had_one = any(form.initial.get("role") == "maintainer" for form in self.initial_forms)
        kept = [form.cleaned_data for form in self.forms if not form.cleaned_data.get("DELETE")]
        if had_one and not any(member.get("role") == "maintainer" for member in kept):
            question = (
                "Nothing was saved, since this would remove the last maintainer, and only admins "
                "could then manage this team. "
                '<label><input type="checkbox" name="{}"> Leave it without a maintainer</label>'
            )
            raise forms.ValidationError(format_html(question, WITHOUT_MAINTAINER))


class MemberInline(SearchesLongChoices, admin.TabularInline[Membership, Team]):
    model = Membership
    form = MemberForm
    formset = MemberFormSet
    extra = 1
    fields = ["user", "role", "origin"]
    readonly_fields = ["origin"]
    searched_if_long = ["user"]

    @admin.display(description="Comes from")
    def origin(self, member: Membership) -> str:
        return member.origin or ("granted" if member.pk else "")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Membership]:
        return super().get_queryset(request).select_related("user", "team")

    def get_field_queryset(self, db: str | None, db_field: Any, request: HttpRequest) -> Any:
        if db_field.name == "user":
            return User.objects.exclude(username=SYSTEM_USERNAME).order_by("username")
        return super().get_field_queryset(db, db_field, request)


@admin.register(Team)
class TeamAdmin(PortalAdmin):
    form = TeamForm
    readonly_fields = ["member_page"]
    searched_if_long = ["routes", "bundles"]
    filter_horizontal = ["routes", "bundles"]
    list_display = ["name", "granted", "members"]
    list_per_page = 25
    search_fields = ["name"]

    def view_on_site(self, team: Any) -> str:
        return reverse("team", args=[team.name])

    def get_queryset(self, request: HttpRequest) -> QuerySet[Team]:
        members = Membership.objects.filter(team=OuterRef("pk")).order_by().values("team")
        member_count = Subquery(members.annotate(count=Count("pk")).values("count"))
        teams: QuerySet[Team] = super().get_queryset(request).prefetch_related(*names_of_grants())
        return teams.annotate(member_count=Coalesce(member_count, 0))

    def get_fields(self, request: HttpRequest, obj: Team | None = None) -> Any:
        fields = ["name", "routes", "bundles", "groups", "domains"]
        return fields if self.get_inlines(request, obj) else [*fields, "member_page"]

    def get_fieldsets(self, request: HttpRequest, obj: Team | None = None) -> Any:
        return [(None, {"fields": self.get_fields(request, obj), "description": _INTRODUCTION})]

    def get_inlines(self, request: HttpRequest, obj: Team | None) -> Any:
        is_large = obj and obj.pk and has_more_than(obj.memberships.all(), MAX_MEMBERS_IN_FORM)
        # The team may have grown since the form that is now sent was shown.
        was_shown = "memberships-TOTAL_FORMS" in request.POST
        return [] if is_large and not was_shown else [MemberInline]

    @admin.display(description="Members")
    def member_page(self, team: Any) -> str:
        link = '<a href="{}">Find and edit the {} members on the team\'s page</a>'
        return format_html(link, self.view_on_site(team), team.member_count)

    def granted(self, team: Team) -> str:
        return first_names([*team.routes.all(), *team.bundles.all()])

    def members(self, team: Any) -> int:
        return int(team.member_count)
