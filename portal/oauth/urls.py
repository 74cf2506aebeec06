"""The URLs of the authorization server, and of the documents by which clients discover it."""

from django.urls import path, re_path
from oauth2_provider.views import OAuthServerMetadataView, RevokeTokenView, TokenView

from portal.oauth import consent, registration
from portal.oauth.metadata import ResourceMetadataView

# The toolkit finds its endpoints under these names.
app_name = "oauth2_provider"

_server_metadata = OAuthServerMetadataView.as_view()

urlpatterns = [
    path(".well-known/oauth-authorization-server", _server_metadata, name="oauth-server-metadata"),
    # Under a sub-path, clients look in these two places.
    path(".well-known/oauth-authorization-server/<path:issuer>", _server_metadata),
    path(".well-known/openid-configuration", _server_metadata),
    re_path(
        r"^\.well-known/oauth-protected-resource(?P<path>/.*)?$", ResourceMetadataView.as_view()
    ),
    path("oauth/authorize", consent.authorize, name="authorize"),
    path("oauth/token", TokenView.as_view(), name="token"),
    path("oauth/revoke", RevokeTokenView.as_view(), name="revoke-token"),
    path("oauth/register", registration.RegistrationView.as_view(), name="dcr-register"),
    path(
        "oauth/register/<str:client_id>",
        registration.ManagementView.as_view(),
        name="dcr-register-management",
    ),
]
