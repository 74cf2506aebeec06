"""The SDK's store for tokens, in the database and encrypted."""

from datetime import timedelta
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Q
from django.utils import timezone
from mcp.client.oauth import StoreKey

from registry.directory.published import hash_key
from registry.lib.threads import in_thread
from registry.models import UpstreamCredential


class Store:
    """The SDK's lock against two refreshes at once rests on compare_and_set()."""

    def __init__(self, **owners: int) -> None:
        self._owners = owners

    async def get(self, key: StoreKey, /) -> str | None:
        return await in_thread(self._get, str(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await in_thread(self._swap, str(key), expected, value, ttl)

    def _current(self, key: str) -> Any:
        is_current = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
        return UpstreamCredential.objects.filter(is_current, key=key)

    def _get(self, key: str) -> str | None:
        value: str | None = self._current(key).values_list("value", flat=True).first()
        return value

    def _swap(self, key: str, expected: str | None, value: str | None, ttl: int | None) -> bool:
        unchanged = self._current(key).filter(digest=hash_key(expected or ""))
        if value is None:
            return bool(unchanged.delete()[0])
        until = None if ttl is None else timezone.now() + timedelta(seconds=ttl)
        columns = {"value": value, "digest": hash_key(value), "expires_at": until}
        if expected is not None:
            return bool(unchanged.update(**columns))
        try:
            with transaction.atomic():
                UpstreamCredential.objects.filter(key=key, expires_at__lte=timezone.now()).delete()
                UpstreamCredential.objects.create(key=key, **columns, **self._owners)
        except IntegrityError:
            return False
        return True
