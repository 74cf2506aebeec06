"""Where a user's browser may be sent with an authorization code."""

from urllib.parse import urlsplit

from django.core.exceptions import ValidationError
from oauth2_provider.models import Application, redirect_to_uri_allowed
from oauth2_provider.settings import oauth2_settings
from oauth2_provider.validators import AllowedURIValidator

from registry.lib import addresses


def redirect_problem(uri: str) -> str | None:
    """Say why no client may have this redirect URI. Returns None if one may."""
    schemes = oauth2_settings.ALLOWED_REDIRECT_URI_SCHEMES
    malformed = "it is not an absolute URI, or it has a user name or a fragment"
    try:
        parts = urlsplit(uri)
        if parts.scheme and parts.scheme not in schemes:
            return "its scheme is not in PORTAL_REDIRECT_SCHEMES"
        if not uri.isprintable() or " " in uri or "@" in parts.netloc or parts.port == 0:
            return malformed
        AllowedURIValidator(schemes, "redirect", allow_path=True, allow_query=True)(uri)
    except (ValueError, ValidationError):
        return malformed
    if parts.scheme == "http" and not addresses.is_private_channel(uri):
        return "it must use https, unless it is on loopback"
    return None


def mismatch_of(client: Application, uri: str) -> str | None:
    """Say why this client may not use the URI. On loopback, any port will do."""
    if problem := redirect_problem(uri):
        return problem
    usable = [each for each in client.redirect_uris.split() if not redirect_problem(each)]
    if redirect_to_uri_allowed(_with_path(uri), list(map(_with_path, usable))):
        return None
    return "the client has not registered it"


def _with_path(uri: str) -> str:
    """Clients spell the root of a host with a slash or without."""
    parts = urlsplit(uri)
    return uri if parts.path else parts._replace(path="/").geturl()
