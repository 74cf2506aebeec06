"""Wording the OAuth client's errors for people: the cause, the server's words, and what to set."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mcp.client import oauth

from registry.protocol.failures import NotAuthorized, Unreachable

GET_REFRESH_TOKEN = (
    "to get one, add offline_access to oauthScopes, or for Google access_type=offline and "
    "prompt=consent to oauthOptions.authorizationParams"
)

_SERVER_SAYS = "; the authorization server says: "
_ALLOW_MISMATCH = "if you trust that server, set oauthOptions.allowIssuerMismatch"
_NAME_ENDPOINTS = (
    "for a server with no metadata, set oauthOptions.tokenUrl and oauthOptions.authorizationUrl"
)
_CHOOSE_RESOURCE = (
    "set oauthOptions.resource to the resource that the server expects, or to false to send none"
)
# By the SDK's reason for a refusal, the setting that lifts it.
_REMEDIES = {
    "issuer_mismatch": _ALLOW_MISMATCH,
    "iss_missing": _ALLOW_MISMATCH,
    "iss_mismatch": f"correct oauthIssuer, or {_ALLOW_MISMATCH}",
    "metadata_not_found": _NAME_ENDPOINTS,
    "no_authorization_endpoint": "name it in oauthOptions.authorizationUrl",
    "resource_mismatch": _CHOOSE_RESOURCE,
}
_ABOUT_RESOURCE = re.compile(r"\bresource\W? (request )?(parameter|indicator)", re.IGNORECASE)


def add_description(error: oauth.OAuthError, description: str) -> None:
    """Put the server's words into the error's message.

    The SDK stores only the message of a failure, and repeats it to every process until it retries.
    """
    error.args = (f"{error}{_SERVER_SAYS}{description}",)


def explain(error: Exception) -> str:
    """Give a clause with the cause, the server's own words if any, and the setting that helps."""
    message, _, description = str(error).partition(_SERVER_SAYS)
    # The sentences after the first are advice for programmers.
    clause = message.partition(". ")[0]
    remedy = ""
    if isinstance(error, oauth.PreRegistrationRequiredError):
        clause = (
            f"the server {error.issuer} does not register clients by itself; register one there "
            f"with the redirect URI {error.redirect_uri} and set oauthIssuer and oauthClientId"
        )
        if error.response is not None and error.response.status_code == 404:
            remedy = _NAME_ENDPOINTS
    elif isinstance(error, oauth.OAuthError):
        remedy = _remedy(error, message, description)
    if description:
        clause += f"{_SERVER_SAYS}“{description}”"
    return f"{clause}; {remedy}" if remedy else clause


def _remedy(error: oauth.OAuthError, message: str, description: str) -> str:
    if error.error_code == "invalid_target" or _ABOUT_RESOURCE.search(description):
        return _CHOOSE_RESOURCE
    # No option helps with a server that lists its methods, and leaves out S256.
    if error.reason == "pkce_not_advertised" and "assume_pkce_support" in message:
        return "if it supports PKCE all the same, set oauthOptions.assumePkce"
    return _REMEDIES.get(error.reason, "")


def why_ended(error: oauth.AuthorizationRequiredError) -> str:
    """Say why an authorization no longer works. Returns "" if there was none."""
    if error.reason == "no_refresh_token":
        return f"the token is no longer valid, and came with no refresh token; {GET_REFRESH_TOKEN}"
    return explain(error) if error.error_code or _SERVER_SAYS in str(error) else ""


@contextmanager
def as_upstream_failures() -> Iterator[None]:
    """Turn the SDK's errors into UpstreamFailures that tell a person what to do."""
    try:
        yield
    except oauth.PreRegistrationRequiredError as error:
        raise NotAuthorized(explain(error)) from None
    except oauth.OAuthUnavailableError as error:
        has_cause = error.reason == "network_error" and error.__cause__
        cause = f" ({error.__cause__})" if has_cause else ""
        message = f"OAuth is unavailable: {explain(error)}{cause}"
        raise Unreachable(message, "authentication") from None
    except (oauth.OAuthError, ValueError) as error:
        raise NotAuthorized(f"OAuth failed: {explain(error)}") from None
