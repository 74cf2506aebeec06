"""Every URL that Django serves. MCP and websockets are routed in portal.server.application."""

from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from gateway.telemetry.live_log.api import LogView
from portal.apply.api import ApplyView, ExportView
from portal.forms import held_forms
from portal.pages import (
    account,
    approvals,
    audit_trail,
    change_review,
    connect,
    importing,
    keys,
    why,
)
from portal.pages.api_docs import api_docs
from portal.pages.bundle_clients import bundle_clients
from portal.pages.client_document import client_document
from portal.pages.overview import home, overview
from portal.pages.registries import registries
from portal.pages.route_usage import route_usage
from portal.server import errors, probes
from portal.signin import invitations, links, oidc
from portal.signin.passwords import SignInView
from registry.api import mcp_registry
from registry.api.access_requests import AccessRequestViewSet
from registry.api.audit_trail import AuditView
from registry.api.catalog import CatalogView
from registry.api.urls import COLLECTION, with_optional_slash
from registry.credentials.client_document import CLIENT_DOCUMENT_PATH
from registry.models.access_requests import STEPS

_provider = {"provider_id": oidc.PROVIDER_ID}

urlpatterns = [
    path("", home, name="home"),
    *with_optional_slash("overview", overview, "overview"),
    path("", include("portal.catalog.urls")),
    *with_optional_slash("registries", registries, "registries"),
    *with_optional_slash("review/<str:bundle_id>", change_review.review, "review"),
    path("review/<str:bundle_id>/<int:snapshot_id>", change_review.review, name="snapshot"),
    *with_optional_slash("import", importing.import_page, "import"),
    *with_optional_slash("why", why.why, "why"),
    *with_optional_slash("approvals", approvals.inbox, "approvals"),
    path("approvals/<uuid:approval_id>", approvals.one_approval, name="approval"),
    path("approvals/<uuid:approval_id>/decide", approvals.decide, name="decide"),
    path("routes/<id:route_key>/usage", route_usage, name="route-usage"),
    *with_optional_slash("health", probes.health),
    *with_optional_slash("ready", probes.ready),
    *with_optional_slash("metrics", probes.metrics),
    *with_optional_slash("audit", audit_trail.audit, "audit"),
    *with_optional_slash("login", SignInView.as_view(), "login"),
    # allauth finds these two under their names.
    path("login/oidc", oidc.start, _provider, name="openid_connect_login"),
    path("login/oidc/callback", oidc.callback, _provider, name="openid_connect_callback"),
    path("login/<str:token>", links.follow_link),
    path("join/<str:token>", invitations.join),
    *with_optional_slash("account", account.account, "account"),
    path("account/password", account.password, name="password"),
    path("account/keys/<number:key_id>/revoke", account.revoke_own_key, name="revoke-key"),
    path("account/clients/<uuid:family>/revoke", account.revoke_grant, name="revoke-grant"),
    path("keys/<number:key_id>", keys.key_page, name="key"),
    path("bundles/<id:bundle_id>/clients", bundle_clients, name="bundle-clients"),
    path("held-form", held_forms.send_button, name="held-form-button"),
    path("connect/<id:bundle_id>", connect.connect, name="connect"),
    path("connect/callback/<slug:issuer_hash>", connect.callback),
    path(CLIENT_DOCUMENT_PATH, client_document),
    path("", include("portal.teams.urls")),
    path("", include("portal.oauth.urls")),
    path("logout", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    path("", include("testbench.pages.urls")),
    *with_optional_slash("v0.1/servers", mcp_registry.ServerListView.as_view()),
    # The slash in a server's name arrives as %2F, and has been decoded by now.
    path("v0.1/servers/<text:name>/versions", mcp_registry.VersionListView.as_view()),
    path("v0.1/servers/<text:name>/versions/<str:version>", mcp_registry.VersionView.as_view()),
    *with_optional_slash("api/catalog", CatalogView.as_view()),
    *with_optional_slash("api/access-requests", AccessRequestViewSet.as_view(COLLECTION)),
    *with_optional_slash(
        "api/access-requests/<number:id>", AccessRequestViewSet.as_view({"get": "retrieve"})
    ),
    *(
        pattern
        for step in STEPS
        for pattern in with_optional_slash(
            f"api/access-requests/<number:id>/{step}", AccessRequestViewSet.as_view({"post": step})
        )
    ),
    *with_optional_slash("api/portal/apply", ApplyView.as_view()),
    *with_optional_slash("api/portal/export", ExportView.as_view()),
    path("api/portal/", include("registry.api.urls")),
    path("api/", include("gateway.api.urls")),
    *with_optional_slash("api/logs", LogView.as_view()),
    *with_optional_slash("api/audit", AuditView.as_view()),
    path("api/", include("testbench.api.urls")),
    *with_optional_slash("api/schema", SpectacularJSONAPIView.as_view(), "api-schema"),
    *with_optional_slash("api/docs", api_docs, "api-docs"),
    re_path("^api/", errors.unknown_api_url),
]

handler500 = errors.server_error
