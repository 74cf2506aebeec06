"""The portal's OAuth rules, where they are stricter or more lenient than the toolkit's."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction
from oauth2_provider.models import RefreshToken
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2 import InvalidGrantError
from oauthlib.oauth2.rfc6749.errors import CustomOAuth2Error

from registry.directory.caller_loading import live_grants
from registry.directory.published import hash_key
from registry.lib import addresses
from registry.models import AuditEvent
from registry.models.audit_trail import Topic
from registry.models.teams import lock_user

GRANT_TYPES = ("authorization_code", "refresh_token")


def is_safe_redirect(uri: str) -> bool:
    """Allow plain HTTP only to the user's own machine."""
    return not uri.lower().startswith("http:") or addresses.is_private_channel(uri)


@contextmanager
def _auditing_revocation(token: str, detail: str) -> Iterator[None]:
    """Lock the token's user, and write an audit event if the block revokes the token's grant."""
    digest = hash_key(token)
    families = []
    # Two queries, since one with OR could use neither index.
    for column in ("token_checksum", "access_token__token_checksum"):
        matching = RefreshToken.objects.filter(**{column: digest})
        for user_id, family in matching.values_list("user", "token_family"):
            lock_user(user_id)
            families.append(family)
    grants = live_grants().filter(token_family__in=families)
    grant = grants.first()
    yield
    if grant and not grants.exists():
        subject = f"client {grant.application}"
        AuditEvent.objects.note(Topic.KEY, grant.user.username, subject, detail)


class Validator(OAuth2Validator):  # type: ignore[misc]
    """The toolkit's validator, with the portal's rules.

    Each method that may change tokens takes their user's lock, before the toolkit takes any of
    its own. So a refresh and a revocation cannot cross, and users do not wait for each other.
    """

    def validate_scopes(
        self, client_id: str, scopes: Any, client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        # Clients ask for all sorts. What a token may do follows from its resource and its user.
        request.scopes = ["mcp"]
        return True

    def is_within_original_scope(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def validate_redirect_uri(
        self, client_id: str, redirect_uri: str, *args: Any, **kwargs: Any
    ) -> bool:
        is_registered = super().validate_redirect_uri(client_id, redirect_uri, *args, **kwargs)
        return bool(is_registered) and is_safe_redirect(redirect_uri)

    def validate_grant_type(
        self, client_id: str, grant_type: str, *args: Any, **kwargs: Any
    ) -> bool:
        if grant_type not in GRANT_TYPES:
            return False
        return bool(super().validate_grant_type(client_id, grant_type, *args, **kwargs))

    @transaction.atomic
    def validate_refresh_token(
        self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        detail = "A refresh token was used twice, so its tokens are revoked."
        with _auditing_revocation(refresh_token, detail):
            is_valid = super().validate_refresh_token(
                refresh_token, client, request, *args, **kwargs
            )
        return bool(is_valid and request.user.is_active)

    @transaction.atomic
    def save_bearer_token(self, token: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if request.user:
            lock_user(request.user.pk)
        used = getattr(request, "refresh_token_instance", None)
        # Another request, or its user, may have revoked it since it was validated.
        if used and not RefreshToken.objects.filter(pk=used.pk, revoked=None).exists():
            raise InvalidGrantError(request=request)
        try:
            return super().save_bearer_token(token, request, *args, **kwargs)
        except ValueError:
            raise CustomOAuth2Error(
                "invalid_target", "The resource is no URL.", request=request
            ) from None

    @transaction.atomic
    def revoke_token(self, token: str, *args: Any, **kwargs: Any) -> Any:
        with _auditing_revocation(token, "The client has revoked its tokens."):
            return super().revoke_token(token, *args, **kwargs)
