"""Keeping long results in the database, encrypted, so that any replica can read them."""

from datetime import timedelta
from functools import partial

from django.db.models import QuerySet, Sum
from django.utils import timezone

from gateway.long_results.kept import KEEP_SECONDS, Kept, StoreDown
from gateway.models import KeptResult
from gateway.policies.database_turns import DatabaseDown, DatabaseTurns

# In characters. Past either, the oldest results go. A result's text and its JSON both count.
MAX_OF_A_CALLER = 128_000_000
MAX_OF_ALL = 1_000_000_000
# Each result counts as at least this large, which limits their number.
MIN_SIZE = 16 * 1024
# The largest result takes seconds to encrypt and write.
ANSWER_SECONDS = 20


class DatabaseResultStore:
    def __init__(self) -> None:
        self._database = DatabaseTurns(
            "The database does not answer, so long results cannot be kept", ANSWER_SECONDS
        )

    async def keep(self, caller_id: str, result_id: str, kept: Kept) -> None:
        try:
            await self._database.run(caller_id, partial(_insert, caller_id, result_id, kept))
        except DatabaseDown:
            raise StoreDown from None

    async def find(self, caller_id: str, result_id: str) -> Kept | None:
        try:
            return await self._database.run(caller_id, partial(_read, caller_id, result_id))
        except DatabaseDown:
            raise StoreDown from None


def _insert(caller_id: str, result_id: str, kept: Kept) -> None:
    size = max(len(kept.text) + len(kept.value_json), MIN_SIZE)
    now = timezone.now()
    KeptResult.objects.filter(expires_at__lte=now).delete()
    _make_room(KeptResult.objects.filter(caller_id=caller_id), MAX_OF_A_CALLER - size)
    _make_room(KeptResult.objects.all(), MAX_OF_ALL - size)
    KeptResult.objects.create(
        id=result_id,
        caller_id=caller_id,
        expires_at=now + timedelta(seconds=KEEP_SECONDS),
        size=size,
        content=list(kept),
    )


def _make_room(results: QuerySet[KeptResult], room: int) -> None:
    surplus = results.aggregate(total=Sum("size", default=0))["total"] - room
    oldest_first = results.order_by("expires_at").values_list("pk", "size")
    while surplus > 0 and (oldest := oldest_first.first()):
        KeptResult.objects.filter(pk=oldest[0]).delete()
        surplus -= oldest[1]


def _read(caller_id: str, result_id: str) -> Kept | None:
    own = KeptResult.objects.filter(caller_id=caller_id, expires_at__gt=timezone.now())
    row = own.filter(pk=result_id).first()
    return Kept(*row.content) if row else None
