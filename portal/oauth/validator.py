"""The portal's OAuth rules, where they are stricter or more lenient than the toolkit's."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone
from oauth2_provider.models import Grant
from oauth2_provider.oauth2_validators import OAuth2Validator
from oauthlib.oauth2.rfc6749 import errors

from portal.oauth import refresh_tokens
from portal.oauth.client_documents import why_unknown
from portal.oauth.redirects import mismatch_of
from portal.oauth.refusals import quoted
from registry.directory.published import hash_key
from registry.models.teams import lock_user

SCOPES = ("mcp",)
BAD_CODE = "This client has no such authorization code. It may have expired, or been used."


class Validator(OAuth2Validator):  # type: ignore[misc]
    """The toolkit's validator, with the portal's rules. It raises errors that name their cause.

    Each method that may change tokens takes their user's lock, before the toolkit takes any of
    its own. So a refresh and a revocation cannot cross, and users do not wait for each other.
    """

    def validate_client_id(self, client_id: str, request: Any, *args: Any, **kwargs: Any) -> bool:
        if not super().validate_client_id(client_id, request, *args, **kwargs):
            raise errors.InvalidClientIdError(why_unknown(client_id), request=request)
        return True

    def authenticate_client(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        if super().authenticate_client(request, *args, **kwargs):
            return True
        if request.client:
            cause = "The client's secret is missing or wrong."
        else:
            cause = "The client_id is missing or unknown. The client must register again."
        raise errors.InvalidClientError(cause, request=request)

    def validate_scopes(
        self, client_id: str, scopes: Any, client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        # Clients ask for all sorts. What a token may do follows from its resource and its user.
        request.scopes = list(SCOPES)
        return True

    def get_original_scopes(self, *args: Any, **kwargs: Any) -> list[str]:
        return list(SCOPES)

    def is_within_original_scope(
        self, scopes: Any, refresh_token: str, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        # Otherwise a refresh could ask for the scope that manages the client's registration.
        request.scopes = list(SCOPES)
        return True

    def validate_redirect_uri(
        self, client_id: str, redirect_uri: str, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        if problem := mismatch_of(request.client, redirect_uri):
            cause = f"Mismatching redirect URI {quoted(redirect_uri)}: {problem}."
            raise errors.MismatchingRedirectURIError(cause, request=request)
        return True

    def validate_code(
        self, client_id: str, code: str, client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        if not super().validate_code(client_id, code, client, request, *args, **kwargs):
            raise errors.InvalidGrantError(BAD_CODE, request=request)
        return True

    def invalidate_authorization_code(self, *args: Any, **kwargs: Any) -> None:
        """save_bearer_token() has done that, in the transaction that stored the tokens."""

    def validate_refresh_token(
        self, refresh_token: str, client: Any, request: Any, *args: Any, **kwargs: Any
    ) -> bool:
        with transaction.atomic():
            token = refresh_tokens.find_locked(client, token_checksum=hash_key(refresh_token))
            cause = refresh_tokens.check(token)
        # Raised outside the transaction, since it would roll a revocation back.
        if cause or token is None:
            raise errors.InvalidGrantError(cause, request=request)
        request.user = token.user
        request.refresh_token_instance = token
        return True

    def save_bearer_token(self, token: Any, request: Any, *args: Any, **kwargs: Any) -> None:
        """Store a new pair of tokens. The toolkit's own way would delete the old access token."""
        try:
            self._check_and_set_request_resource(request)
        except ValueError:
            raise errors.CustomOAuth2Error(
                "invalid_target", "The resource is not a URL.", request=request
            ) from None
        with transaction.atomic():
            # Since the request was validated, another one, or its user, may have got in between.
            if request.grant_type == "refresh_token":
                cause = self._save_refreshed(token, request)
            else:
                cause = self._save_first(token, request)
        if cause:
            raise errors.InvalidGrantError(cause, request=request)

    @transaction.atomic
    def revoke_token(self, token: str, hint: str, request: Any, *args: Any, **kwargs: Any) -> None:
        refresh_tokens.revoke(request.client, token)

    def _load_application(self, client_id: str | None, request: Any) -> Any:
        # PostgreSQL would fail on a NUL. For no ID, the toolkit would forget the client it found.
        if not client_id or not client_id.isprintable():
            return None
        return super()._load_application(client_id, request)

    def _save_first(self, token: Any, request: Any) -> str | None:
        lock_user(request.user.pk)
        deleted, _ = Grant.objects.filter(code=request.code, application=request.client).delete()
        if not deleted:
            return BAD_CODE
        self._create_pair(token, request, None)
        return None

    def _save_refreshed(self, token: Any, request: Any) -> str | None:
        used = refresh_tokens.find_locked(request.client, pk=request.refresh_token_instance.pk)
        if cause := refresh_tokens.check(used):
            return cause
        self._create_pair(token, request, used)
        refresh_tokens.mark_used(used)
        return None

    def _create_pair(self, token: Any, request: Any, replaced: Any) -> None:
        expires = timezone.now() + timedelta(seconds=token["expires_in"])
        access_token = self._create_access_token(expires, request, token)
        self._create_refresh_token(request, token["refresh_token"], access_token, replaced)
