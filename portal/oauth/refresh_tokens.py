"""Rotating refresh tokens, with a grace period for a client that presents one several times.

An authorization is a family of tokens. A token's `revoked` is the time of its first use, or of
the family's end. All of this is in the database, so the replicas agree. Each function here needs
a transaction, in which it takes the user's lock.
"""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application, RefreshToken

from registry.directory.caller_loading import live_grants, unused_refresh_tokens
from registry.directory.published import hash_key
from registry.models import AuditEvent
from registry.models.audit_trail import Topic
from registry.models.teams import lock_user

# Parallel calls that meet an expired token each refresh it. A thief gains only this long.
GRACE = timedelta(seconds=30)
# Each repeat adds a pair of tokens, of which the client mostly keeps just one.
MAX_PAIRS = 100


def find_locked(client: Application, **lookup: object) -> RefreshToken | None:
    """Find one of the client's refresh tokens, as it is once its user's lock is held."""
    matching = RefreshToken.objects.filter(application=client, **lookup)
    user_id = matching.values_list("user", flat=True).first()
    if user_id is None:
        return None
    lock_user(user_id)
    return matching.select_related("user").first()


def check(token: RefreshToken | None) -> str | None:
    """Say why the token is refused, if it is. A reuse after the grace period revokes its family."""
    if token is None:
        return "This client has no such refresh token. It may have expired."
    if not token.user.is_active:
        return "The user is disabled."
    if token.revoked is None:
        is_usable = unused_refresh_tokens().filter(pk=token.pk).exists()
        return None if is_usable else "The refresh token has expired."
    if not live_grants().filter(token_family=token.token_family).exists():
        return "The authorization has been revoked, or has expired."
    if timezone.now() - token.revoked < GRACE:
        return None
    cause = "A refresh token was used twice, so its tokens are revoked."
    _revoke_family(token, cause)
    return cause


def mark_used(token: RefreshToken) -> None:
    """Start the grace period, which a repeat does not extend. The access token stays good."""
    now = timezone.now()
    RefreshToken.objects.filter(pk=token.pk, revoked=None).update(revoked=now, updated=now)
    family = AccessToken.objects.filter(refresh_token__token_family=token.token_family)
    surplus = list(family.order_by("-pk").values_list("pk", flat=True)[MAX_PAIRS:])
    spent = Q(refresh_token__revoked__isnull=False, expires__lt=now)
    family.filter(spent | Q(pk__in=surplus)).delete()


def revoke(client: Application, secret: str) -> None:
    """Revoke at the client's request, by either token of a pair.

    Revoking a current pair ends the whole authorization. A pair that a refresh has replaced is
    revoked alone.
    """
    digest = hash_key(secret)
    # Two queries, since one with OR could use neither index.
    token = find_locked(client, token_checksum=digest) or find_locked(
        client, access_token__token_checksum=digest
    )
    if token is None:
        AccessToken.objects.filter(application=client, token_checksum=digest).delete()
    elif token.revoked is None:
        _revoke_family(token, "The client has revoked its tokens.")
    else:
        RefreshToken.objects.filter(pk=token.pk).update(revoked=token.revoked - GRACE)
        AccessToken.objects.filter(pk=token.access_token_id).delete()


def _revoke_family(token: RefreshToken, detail: str) -> None:
    RefreshToken.revoke_family(token.token_family)
    AuditEvent.objects.note(Topic.KEY, token.user.username, f"client {token.application}", detail)
