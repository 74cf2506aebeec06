from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularJSONAPIView

from gateway.logs.api import LogView
from portal import importing, review, signin, views, why
from portal.home import home
from registry.api.urls import both

urlpatterns = [
    path("", home, name="home"),
    *both("review/<str:bundle_id>", review.review, "review"),
    path("review/<str:bundle_id>/<int:snapshot_id>", review.review, name="snapshot"),
    *both("import", importing.import_page, "import"),
    *both("why", why.why, "why"),
    *both("health", views.health),
    *both("ready", views.ready),
    *both(
        "login",
        LoginView.as_view(template_name="portal/login.html", redirect_authenticated_user=True),
        "login",
    ),
    path("login/<str:token>", signin.follow_link),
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
