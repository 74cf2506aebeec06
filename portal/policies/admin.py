"""The admin's pages for policies."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.views.decorators.http import require_POST

from gateway.policies.observed import observed_counts
from portal.pages.base import access_of, author
from portal.policies.findings import check_policy, observed_context
from portal.policies.forms import SECTIONS, PolicyForm
from portal.policies.starters import initial_values, starters_context
from portal.policies.switching import STATES, switch
from registry.admin.base import PortalAdmin, badge
from registry.models import Policy

_ACTION_LABELS = {
    "enforce": "Enforce selected policies",
    "observe": "Only observe with selected policies",
    "off": "Switch off selected policies",
}


def _switching_action(state: str) -> Any:
    @admin.action(description=_ACTION_LABELS[state])
    def action(model_admin: PortalAdmin, request: HttpRequest, policies: QuerySet[Policy]) -> None:
        for policy in policies:
            switch(policy, state, author(request, "in the admin"))
        model_admin.message_user(request, f"Switched to {state}: {', '.join(map(str, policies))}.")

    action.__name__ = state
    return action


class PolicyAdmin(PortalAdmin):
    form = PolicyForm
    change_form_template = "portal/policies/admin_form.html"
    list_display = ["name", "action", "shown_state", "fits", "team", "observed"]
    list_filter = ["action", "mode", "enabled"]
    list_select_related = ["team"]
    search_fields = ["name"]
    searched_if_long = ["team"]
    actions = list(map(_switching_action, STATES))

    def get_fieldsets(self, request: HttpRequest, obj: Policy | None = None) -> Any:
        return [(title or None, {"fields": names}) for title, names in SECTIONS.items()]

    def get_urls(self) -> list[URLPattern]:
        check = self.admin_site.admin_view(require_POST(self.check_view))
        return [
            path("check/", check, name="registry_policy_check"),
            path("<int:pk>/check/", check, name="registry_policy_check"),
            *super().get_urls(),
        ]

    def check_view(self, request: HttpRequest, pk: int | None = None) -> HttpResponse:
        policy = Policy() if pk is None else self.object_or_404(request, pk)
        return check_policy(request.POST, policy, access_of(request))

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        changelist = super().get_changelist_instance(request)
        counts = observed_counts(changelist.result_list)
        for policy in changelist.result_list:
            policy.observed_count = counts.get(policy.pk)
        return changelist

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return initial_values(request.GET, None)

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        if policy := kwargs.get("obj"):
            # The form has masked and edited its own copy.
            stored = policy.stored()
            context["observed"] = stored and observed_context(stored, access_of(request))
        elif request.method == "GET":
            context |= starters_context(request.GET, None)
        return super().render_change_form(request, context, *args, **kwargs)

    @admin.display(description="state")
    def shown_state(self, policy: Policy) -> str:
        return badge(policy.state)

    def fits(self, policy: Policy) -> str:
        return policy.scope

    @admin.display(description="observed")
    def observed(self, policy: Any) -> str | None:
        count = policy.observed_count
        return None if count is None else f"{count:,} call{'' if count == 1 else 's'}"
