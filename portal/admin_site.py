"""The admin site: who may enter it, and the order of its index."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import REDIRECT_FIELD_NAME
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.urls import reverse, reverse_lazy

from registry.access.authentication import caller_of_user

_APP_ORDER = ["registry", "gateway", "testbench", "auth", "oauth2_provider"]
_MODEL_ORDER = ["Bundle", "Route", "Team", "AppKey", "Tool", "SyncJob"]


def _rank(order: list[str], name: str) -> int:
    return order.index(name) if name in order else len(order)


class PortalAdminSite(admin.AdminSite):
    site_header = site_title = "Toolwharf admin"
    index_title = "Administration"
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

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = super().get_app_list(request, app_label)
        for app in apps:
            app["models"].sort(key=lambda model: _rank(_MODEL_ORDER, model["object_name"]))
        return sorted(apps, key=lambda app: _rank(_APP_ORDER, app["app_label"]))
