"""The page on which a user lets a client use one MCP URL."""

from typing import Any
from urllib.parse import urlencode, urlsplit

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from oauth2_provider.models import Application
from oauth2_provider.views import AuthorizationView

from portal.oauth.metadata import issuer, portal_url
from portal.oauth.redirects import mismatch_of
from portal.oauth.refusals import log_oauth_refusal, quoted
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
    if not is_own_url or not access.has_role_in_any_team("member"):
        return None
    target = audience_of(resources)
    return build_catalog(access.directory, access.caller, target) if target else None


def _destination_of(redirect_uri: str) -> str | None:
    """Say where the user will be sent: a web address's host, or the whole URI of an app."""
    parts = urlsplit(redirect_uri)
    return parts.hostname if parts.scheme in ("http", "https") else parts.geturl()


def _publisher_of(client_id: str) -> str | None:
    """Find the host that publishes a client's document, if its ID is the URL of one."""
    return urlsplit(client_id).hostname if client_id.startswith("https://") else None


def _log_refusal(request: HttpRequest, cause: str) -> None:
    client_id = request.POST.get("client_id") or request.GET.get("client_id", "")
    cause = f"{cause.rstrip('.')}. The user is '{request.user}'."
    log_oauth_refusal(request, "the consent page", client_id, cause)


def _error_page(request: HttpRequest, cause: str) -> HttpResponse:
    _log_refusal(request, cause)
    return render(
        request, "portal/oauth/consent.html", {"error": {"description": cause}}, status=400
    )


class _ConsentView(AuthorizationView):  # type: ignore[misc]
    template_name = "portal/oauth/consent.html"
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
        if client is None or mismatch_of(client, form.cleaned_data["redirect_uri"]):
            return self.form_invalid(form)
        response = super().form_valid(form)
        if self.catalog and "code=" in response.get("Location", ""):
            detail = f"Authorized it for {self.catalog.target.path}."
            AuditEvent.objects.note(Topic.KEY, self.access.caller.name, f"client {client}", detail)
        return response

    def form_invalid(self, form: Any) -> Any:
        return _error_page(self.request, "The form does not belong to a known client.")

    def error_response(self, error: Any, application: Any, **kwargs: Any) -> Any:
        refusal = error.oauthlib_error
        if refusal.error == "access_denied":
            refusal.description = "The user has denied the request."
        _log_refusal(self.request, f"{refusal.error}. {refusal.description}".strip())
        response = super().error_response(error, application, **kwargs)
        # RFC 9207 wants the issuer in errors too. A client that checks it would hide the cause.
        if "Location" in response:
            response["Location"] += f"&{urlencode({'iss': issuer(self.request)})}"
        return response


@for_users
def authorize(request: HttpRequest, access: Access) -> HttpResponse:
    # With these, a client that was allowed one route could have another without being asked.
    query: Any = request.GET.copy()
    for name in ("approval_prompt", "prompt"):
        query.pop(name, None)
    request.GET = query
    request.META["QUERY_STRING"] = query.urlencode()
    if not all(value.isprintable() for value in query.values()):
        return _error_page(request, "A parameter has a control character.")
    is_post = request.method == "POST"
    resources = request.POST.get("resource", "").split() if is_post else query.getlist("resource")
    catalog = _catalog_at(request, access, resources)
    # An older client names no resource, and its user chooses one.
    may_choose = not resources and not is_post and access.has_role_in_any_team("member")
    if catalog is None and not may_choose:
        resource = " ".join(resources)
        if access.has_role_in_any_team("member"):
            _log_refusal(request, f"The resource {quoted(resource)} is no MCP URL open to the user")
        else:
            _log_refusal(request, "Only members of a team can allow a client")
        context = {"resource": resource, **whom_to_ask()}
        return render(request, "portal/oauth/consent_refused.html", context, status=404)
    response: HttpResponse = _ConsentView.as_view(access=access, catalog=catalog)(request)
    return allow_external_redirect(request, response)
