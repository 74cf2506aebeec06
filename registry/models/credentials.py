"""How the portal signs in to an upstream, and the credentials that it has stored for that."""

from django.conf import settings
from django.db import models

from registry.models.fields import EncryptedTextField, JsonTextField
from registry.sources.spec import AuthSpec

OAUTH_FIELDS = ("oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scopes")
AUTH_FIELDS = ("auth", *OAUTH_FIELDS, "oauth_options")


class AuthSettings(models.Model):
    class Auth(models.TextChoices):
        KEY = "key", "A fixed key or headers, or nothing"
        PER_USER = "per-user", "OAuth: each user connects"
        SHARED = "shared", "OAuth: one shared authorization"
        CLIENT_CREDENTIALS = "client-credentials", "OAuth: client credentials"
        PER_USER_KEY = "per-user-key", "Each user's own API key"

    auth = models.CharField("authentication", max_length=20, choices=Auth, default=Auth.KEY)
    oauth_issuer = models.CharField(
        "OAuth issuer",
        max_length=500,
        blank=True,
        help_text="The authorization server's URL. Without a client ID, it is found by itself.",
    )
    oauth_client_id = models.CharField(
        "OAuth client ID",
        max_length=500,
        blank=True,
        help_text="Leave it empty to have the portal register itself.",
    )
    oauth_client_secret = EncryptedTextField("OAuth client secret", blank=True, default="")
    oauth_scopes = models.CharField(
        "OAuth scopes",
        max_length=1000,
        blank=True,
        help_text="With spaces between them. Left empty, the server suggests them.",
    )
    oauth_options = JsonTextField("OAuth options", default=dict, blank=True)

    class Meta:
        abstract = True

    @property
    def uses_oauth(self) -> bool:
        return self.auth not in (self.Auth.KEY, self.Auth.PER_USER_KEY)

    @property
    def needs_connecting(self) -> bool:
        return self.auth not in (self.Auth.KEY, self.Auth.CLIENT_CREDENTIALS)

    @property
    def oauth_urls(self) -> list[str]:
        """The endpoints that are named in place of those in the authorization server's metadata."""
        names = ("authorizationUrl", "tokenUrl")
        return [
            f"{name}={self.oauth_options[name]}" for name in names if name in self.oauth_options
        ]

    def auth_spec(self, account: str, link: str, lister_id: int | None = None) -> AuthSpec | None:
        if self.auth == self.Auth.KEY:
            return None
        return AuthSpec(
            kind=self.auth,
            account=account,
            link=link,
            issuer=self.oauth_issuer,
            client_id=self.oauth_client_id,
            client_secret=self.oauth_client_secret,
            scopes=self.oauth_scopes,
            options=self.oauth_options,
            lister_id=lister_id,
        )


class UpstreamCredential(models.Model):
    """Tokens, a client registration, an authorization under way, or a user's API key."""

    key = models.CharField(max_length=200, unique=True)
    value = EncryptedTextField()
    # The value's hash. A compare-and-swap needs it, since each encryption of a value differs.
    digest = models.CharField(max_length=64)
    expires_at = models.DateTimeField(null=True, db_index=True)
    # The credential is deleted along with any of these three.
    bundle = models.ForeignKey("Bundle", models.CASCADE, null=True, related_name="+")
    team = models.ForeignKey("Team", models.CASCADE, null=True, related_name="+")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")

    def __str__(self) -> str:
        return self.key
