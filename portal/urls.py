from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from gateway.telemetry.live_log.api import LogView
from portal.pages import account, audit_trail, change_review, connect, importing, why
from portal.pages.home import home
from portal.server import views
from portal.signin import invitations, links, oidc
from portal.signin.passwords import SignInView
from registry.api.urls import both

_provider = {"provider_id": oidc.PROVIDER_ID}

urlpatterns = [
    path("", home, name="home"),
    *both("review/<str:bundle_id>", change_review.review, "review"),
    path("review/<str:bundle_id>/<int:snapshot_id>", change_review.review, name="snapshot"),
    *both("import", importing.import_page, "import"),
    *both("why", why.why, "why"),
    *both("health", views.health),
    *both("ready", views.ready),
    *both("metrics", views.metrics),
    *both("audit", audit_trail.audit, "audit"),
    *both("login", SignInView.as_view(), "login"),
    # allauth finds these two under their names.
    path("login/oidc", oidc.start, _provider, name="openid_connect_login"),
    path("login/oidc/callback", oidc.callback, _provider, name="openid_connect_callback"),
    path("login/<str:token>", links.follow_link),
    path("join/<str:token>", invitations.join),
    *both("account", account.account, "account"),
    path("account/password", account.password, name="password"),
    path("account/keys/<number:key_id>/revoke", account.revoke_own_key, name="revoke-key"),
    path("account/clients/<uuid:family>/revoke", account.revoke_grant, name="revoke-grant"),
    path("connect/<id:bundle_id>", connect.connect, name="connect"),
    path("connect/callback/<slug:issuer_hash>", connect.callback),
    path("", include("portal.teams.urls")),
    path("", include("portal.oauth.urls")),
    path("logout", LogoutView.as_view(), name="logout"),
    path("admin/", admin.site.urls),
    path("", include("testbench.pages.urls")),
    path("api/portal/", include("registry.api.urls")),
    *both("api/logs", LogView.as_view()),
    path("api/", include("testbench.api.urls")),
    *both("api/schema", SpectacularJSONAPIView.as_view(), "api-schema"),
    *both("api/docs", views.api_docs, "api-docs"),
    re_path("^api/", views.unknown_api_url),
]

handler500 = views.server_error
