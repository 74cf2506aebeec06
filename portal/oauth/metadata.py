"""The documents that lead a client from a 401 to the consent page."""

import json
from typing import Any

from django.conf import settings
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe
from oauth2_provider.views import OAuthProtectedResourceMetadataView, OAuthServerMetadataView

from registry.catalog.catalogs import Target
from registry.directory.live import live


def portal_url(request: HttpRequest) -> str:
    """Return the portal's URL, which a token's resource must match.

    Loopback has several names, so there it is spelled as the client spelled it.
    """
    sub_path = request.META.get("SCRIPT_NAME", "")
    return request.build_absolute_uri(f"{sub_path}/").rstrip("/")


def issuer(request: HttpRequest) -> str:
    return str(settings.OAUTH2_PROVIDER["OIDC_ISS_ENDPOINT"] or portal_url(request))


class OpenIdConfigurationView(OAuthServerMetadataView):  # type: ignore[misc]
    """The server's metadata, with the members that OpenID Discovery requires.

    Clients check for them, although the portal has no scope `openid` and issues no ID token.
    """

    def get(self, request: HttpRequest) -> HttpResponse:
        response: HttpResponse = super().get(request)
        required = {
            "issuer": issuer(request),
            "jwks_uri": f"{issuer(request)}/.well-known/jwks.json",
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["RS256"],
        }
        response.content = json.dumps(json.loads(response.content) | required)
        return response


@require_safe
def signing_keys(request: HttpRequest) -> HttpResponse:
    """Serve the public keys of identity tokens. OAuth tokens are random, and not signed."""
    return JsonResponse({"keys": live.refresh_or_keep().issuer.public_keys()})


class ResourceMetadataView(OAuthProtectedResourceMetadataView):  # type: ignore[misc]
    """Describes any MCP URL as a protected resource, and so does not tell which routes exist."""

    def get_resource(self, request: HttpRequest) -> str:
        # At the root of the host, RFC 9728 has the portal's sub-path after the well-known part.
        requested = self.kwargs.get("path") or "/mcp"
        for path in (requested.removeprefix(request.META.get("SCRIPT_NAME", "")), requested):
            if Target.at(path):
                return portal_url(request) + path
        raise Http404

    def get_authorization_servers(self, request: HttpRequest) -> Any:
        return [issuer(request)]

    def get_resource_name(self) -> str:
        return "Toolwharf"
