"""Encrypted storage in the database for upstreams' tokens and users' own keys."""

from datetime import timedelta

from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone
from mcp.client.oauth import StoreKey

from registry.directory.published import hash_key
from registry.lib.threads import in_thread
from registry.models import UpstreamCredential


class CredentialStore:
    """The store that the SDK's OAuth client uses.

    compare_and_set() is atomic, since the SDK's lock against two refreshes at once relies on it.
    """

    def __init__(self, **owners: int) -> None:
        self._owners = owners

    async def get(self, key: StoreKey, /) -> str | None:
        return await in_thread(self._get, str(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await in_thread(self._compare_and_set, str(key), expected, value, ttl)

    def _unexpired(self, key: str) -> QuerySet[UpstreamCredential]:
        is_unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
        return UpstreamCredential.objects.filter(is_unexpired, key=key)

    def _get(self, key: str) -> str | None:
        value: str | None = self._unexpired(key).values_list("value", flat=True).first()
        return value

    def _compare_and_set(
        self, key: str, expected: str | None, value: str | None, ttl: int | None
    ) -> bool:
        # The encrypted value cannot be compared in SQL, so its digest is.
        unchanged = self._unexpired(key).filter(digest=hash_key(expected or ""))
        if value is None:
            deleted, _ = unchanged.delete()
            return deleted > 0
        expires_at = None if ttl is None else timezone.now() + timedelta(seconds=ttl)
        columns = {"value": value, "digest": hash_key(value), "expires_at": expires_at}
        if expected is not None:
            return unchanged.update(**columns) > 0
        try:
            with transaction.atomic():
                UpstreamCredential.objects.filter(key=key, expires_at__lte=timezone.now()).delete()
                UpstreamCredential.objects.create(key=key, **columns, **self._owners)
        except IntegrityError:
            return False
        return True
