"""An OIDC provider made with django-oauth-toolkit. Arguments: PORT FOLDER REDIRECT_URI."""

import sys
from pathlib import Path

import django
from django.conf import settings
from django.core.management import call_command
from jwcrypto.jwk import JWK

PORT, FOLDER, REDIRECT_URI = sys.argv[1:]
FORM = """<link rel="icon" href="data:,"><form method="post">
<label>Name <input name="name"></label><label>Groups <input name="groups"></label>
<button>Continue</button></form>"""
groups = {}

settings.configure(
    SECRET_KEY="a provider for tests",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    LOGIN_URL="/who",
    # Cookies do not tell ports apart.
    SESSION_COOKIE_NAME="provider",
    PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"],
    INSTALLED_APPS=[
        *(f"django.contrib.{app}" for app in ("auth", "contenttypes", "sessions")),
        "oauth2_provider",
    ],
    MIDDLEWARE=[
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": Path(FOLDER) / "oidc"}},
    OAUTH2_PROVIDER={
        "OIDC_ENABLED": True,
        "OIDC_RSA_PRIVATE_KEY": JWK.generate(kty="RSA", size=2048)
        .export_to_pem(True, None)
        .decode(),
        "OAUTH2_VALIDATOR_CLASS": f"{__name__}.Validator",
        "SCOPES": dict.fromkeys(("openid", "profile", "email"), ""),
    },
)
django.setup()

from django.contrib.auth import login  # noqa: E402
from django.contrib.auth.models import User  # noqa: E402
from django.http import HttpResponse, HttpResponseRedirect  # noqa: E402
from django.urls import include, path  # noqa: E402
from oauth2_provider.models import Application  # noqa: E402
from oauth2_provider.oauth2_validators import OAuth2Validator  # noqa: E402


class Validator(OAuth2Validator):
    oidc_claim_scope = None

    def get_additional_claims(self, request):
        name = request.user.username
        return {"preferred_username": name, "email": "all@example.com", "groups": groups[name]}


def who(request):
    if request.method == "GET":
        return HttpResponse(FORM)
    groups[request.POST["name"]] = request.POST["groups"].split()
    login(request, User.objects.get_or_create(username=request.POST["name"])[0])
    return HttpResponseRedirect(request.GET["next"])


urlpatterns = [path("who", who), path("o/", include("oauth2_provider.urls"))]

call_command("migrate", verbosity=0)
Application.objects.create(
    client_id="portal",
    client_secret="the portal's secret",
    client_type="confidential",
    authorization_grant_type="authorization-code",
    redirect_uris=REDIRECT_URI,
    algorithm="RS256",
    skip_authorization=True,
)
call_command("runserver", f"127.0.0.1:{PORT}", "--noreload", "--skip-checks")
