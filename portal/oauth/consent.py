"""The page on which a user lets a client use one MCP URL."""

from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from oauth2_provider.models import Application
from oauth2_provider.views import AuthorizationView

from portal.oauth.metadata import portal_url
from portal.pages.base import allow_external_redirect, for_users, whom_to_ask
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Target, build_catalog
from registry.directory.caller_loading import audience_of
from registry.models import AuditEvent
from registry.models.audit_trail import Topic


def _catalog_at(request: HttpRequest, access: Access, resources: list[str]) -> Catalog | None:
    """Build the catalog that the client asks for.

    Returns None unless the resources are one MCP URL of this portal that is open to the user.
    """
    is_own_url = len(resources) == 1 and resources[0].startswith(f"{portal_url(request)}/")
    if not is_own_url or not access.has_role_in_any_team():
        return None
    target = audience_of(resources)
    return build_catalog(access.directory, access.caller, target) if target else None


def _destination_of(redirect_uri: str) -> str | None:
    """Say where the user will be sent: a web address's host, or the whole URI of an app."""
    parts = urlsplit(redirect_uri)
    return parts.hostname if "http" in parts.scheme else parts.geturl()


def _publisher_of(client_id: str) -> str | None:
    """Find the host that publishes a client's document, if its ID is the URL of one."""
    return urlsplit(client_id).hostname if client_id.startswith("https://") else None


class _ConsentView(AuthorizationView):  # type: ignore[misc]
    template_name = "portal/consent.html"
    access: Any = None
    catalog: Catalog | None = None

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context: dict[str, Any] = super().get_context_data(**kwargs)
        targets = [Target()]
        for route in self.access.directory.routes.values():
            if self.access.is_granted(route):
                targets.append(Target("route", route.key))
        return context | {
            "catalog": self.catalog,
            "choices": [portal_url(self.request) + target.path for target in targets],
            "destination": _destination_of(kwargs.get("redirect_uri", "")),
            "published_by": _publisher_of(kwargs.get("client_id", "")),
        }

    def form_valid(self, form: Any) -> Any:
        client = Application.objects.filter(client_id=form.cleaned_data["client_id"]).first()
        # The toolkit would send a denial to whatever address the form names.
        if not (client and client.redirect_uri_allowed(form.cleaned_data["redirect_uri"])):
            return self.form_invalid(form)
        response = super().form_valid(form)
        if self.catalog and "code=" in response.get("Location", ""):
            detail = f"Authorized it for {self.catalog.target.path}."
            AuditEvent.objects.note(Topic.KEY, self.access.caller.name, f"client {client}", detail)
        return response

    def form_invalid(self, form: Any) -> Any:
        error = {"description": "The form does not belong to a known client."}
        return render(self.request, self.template_name, {"error": error}, status=400)


@for_users
def authorize(request: HttpRequest, access: Access) -> HttpResponse:
    # With these, a client that was allowed one route could have another without being asked.
    query: Any = request.GET.copy()
    for name in ("approval_prompt", "prompt"):
        query.pop(name, None)
    request.GET = query
    request.META["QUERY_STRING"] = query.urlencode()
    is_post = request.method == "POST"
    resources = request.POST.get("resource", "").split() if is_post else query.getlist("resource")
    catalog = _catalog_at(request, access, resources)
    # An older client names no resource, and its user chooses one.
    may_choose = not resources and not is_post and access.has_role_in_any_team()
    if catalog is None and not may_choose:
        context = {"resource": " ".join(resources), **whom_to_ask()}
        return render(request, "portal/consent_refused.html", context, status=404)
    response: HttpResponse = _ConsentView.as_view(access=access, catalog=catalog)(request)
    return allow_external_redirect(request, response)
