"""The admin site: who may enter it, and the order of its index."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import REDIRECT_FIELD_NAME
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse, reverse_lazy

from registry.access.authentication import caller_of_user

# The admin's index: each model's page and its purpose, grouped by task, most frequent first.
GROUPS = {
    "Offer tools": {
        "Bundle": "The servers and APIs that tools come from",
        "Route": "Selections of tools, each with an MCP URL",
        "Tool": "Every published tool, and its hints for search",
    },
    "Give access": {
        "AppKey": "Keys for agents and scripts",
        "Team": "Who may use which routes and bundles",
        "Policy": "Rules on calls: folders, approvals, quotas and masks",
        "User": "Accounts, and who is an admin",
        "Application": "The OAuth clients that may act for users",
    },
    "See what happened": {
        "Call": "Each call, with its arguments and reply",
        "SyncJob": "Each reading of a bundle's tools, with the problems that it found",
        "Delivery": "What was sent to webhooks",
    },
    "Improve search": {
        "ExampleJob": "Have a model write example requests for tools",
        "UnusedSearch": "Searches that led to no call",
        "LearnedQuery": "Past searches that now help to find a tool",
    },
    "Set up": {
        "PortalSettings": "Time-outs, retention and whom to ask for access",
        "Webhook": "Where to announce held changes and failures",
        "SigningKey": "They sign the tokens that tell servers who is calling. Add one to rotate.",
        "Provider": "The Playground's language models",
        "PlannerRule": "What the Playground does without a model",
    },
}


class PortalAdminSite(admin.AdminSite):
    site_header = site_title = "Toolwharf admin"
    index_title = "Admin"
    site_url = reverse_lazy("home")  # type: ignore[assignment]

    def has_permission(self, request: HttpRequest) -> bool:
        """Let only admins in. Editing a bundle can run a command, so being staff is not enough."""
        caller = caller_of_user(request.user)
        return caller is not None and caller.is_admin

    def login(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        """Send the visitor to the portal's own sign-in page."""
        if request.user.is_authenticated and not self.has_permission(request):
            raise PermissionDenied
        return redirect_to_login(request.GET.get(REDIRECT_FIELD_NAME) or reverse("admin:index"))

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        context = super().each_context(request)
        return context | {"page_groups": _grouped(context["available_apps"])}

    def app_index(
        self, request: HttpRequest, app_label: str, extra_context: dict[str, Any] | None = None
    ) -> Any:
        """The pages are not grouped by Django's apps, so an app has no index of its own."""
        return redirect("admin:index")


def _grouped(apps: list[Any]) -> dict[str, list[Any]]:
    models = {model["object_name"]: model for app in apps for model in app["models"]}
    groups = {
        title: [
            models.pop(name) | {"purpose": purposes[name]} for name in purposes if name in models
        ]
        for title, purposes in GROUPS.items()
    }
    groups["More"] = list(models.values())
    return {title: pages for title, pages in groups.items() if pages}
