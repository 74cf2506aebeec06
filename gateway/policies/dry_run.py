"""Trying a policy on recorded calls. It reads them in batches, and stores and sends nothing."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from gateway.models import Call, CallQuerySet
from gateway.policies.past_calls import Judge, PastCall, Verdict
from gateway.policies.past_masking import PastMasking
from gateway.records.recorder import flush_records
from registry.access.decisions import Access
from registry.lib.lifecycle import release_connection, stopping
from registry.policies.published import PublishedPolicy
from registry.policies.quotas import window_of

DEFAULT_PERIOD = timedelta(days=7)
# With 64 KiB of arguments and as much of a reply each, a batch has 64 MiB.
BATCH = 500
MAX_CALL_IDS = 1000
MAX_SECONDS = 300
# Each dry run keeps a core busy.
MAX_AT_ONCE = 2
QUEUE_SECONDS = 10

_running = threading.Semaphore(MAX_AT_ONCE)


class Busy(Exception):
    def __init__(self) -> None:
        super().__init__("Other dry runs are under way. Try again in a minute.")


@dataclass
class DryRun:
    examined: int = 0
    matched: int = 0
    undecided: int = 0
    # Of those matched: the ones for which the condition could not be evaluated.
    unevaluated: int = 0
    # Named as in `match.callers`: by their user, if they have one.
    callers: Counter[str] = field(default_factory=Counter)
    # The newest first.
    call_ids: deque[UUID] = field(default_factory=lambda: deque(maxlen=MAX_CALL_IDS))
    # Set if it ran out of time. Later calls were not examined.
    stopped_at: datetime | None = None
    masking: PastMasking | None = None

    @property
    def marks(self) -> dict[str, int] | None:
        return dict(self.masking.marks.most_common()) if self.masking else None

    @property
    def most_calls_first(self) -> list[dict[str, object]]:
        return [{"name": name, "calls": calls} for name, calls in self.callers.most_common()]

    def count(self, call: PastCall, verdict: Verdict) -> None:
        self.examined += 1
        if verdict is Verdict.UNDECIDED:
            self.undecided += 1
        elif verdict is not Verdict.PASSES:
            self.matched += 1
            if verdict is Verdict.UNEVALUATED:
                self.unevaluated += 1
            self.callers[call.user or call.caller_name] += 1
            self.call_ids.appendleft(call.id)


def try_policy(
    policy: PublishedPolicy,
    access: Access,
    since: datetime | None = None,
    is_wanted: Callable[[], bool] = lambda: True,
) -> DryRun:
    """Try it on the calls that the author may read, oldest first. Raises Busy."""
    release_connection()
    if not _running.acquire(timeout=QUEUE_SECONDS):
        raise Busy
    try:
        return _try(policy, access, since or timezone.now() - DEFAULT_PERIOD, is_wanted)
    finally:
        _running.release()


def _try(
    policy: PublishedPolicy, access: Access, since: datetime, is_wanted: Callable[[], bool]
) -> DryRun:
    flush_records()
    deadline = time.monotonic() + MAX_SECONDS
    now = timezone.now()
    # The calls before `since` have used a part of its window's quota.
    start = window_of(policy.per, min(since, now)).start if policy.action == "limit" else since
    calls = Call.objects.open_to(access).tool_calls().filter(started_at__lte=now)
    judge = Judge(policy, access.directory)
    result = DryRun(masking=judge.masking)
    for call in _oldest_first(calls, start, _columns_for(policy)):
        if time.monotonic() > deadline or stopping.is_set() or not is_wanted():
            result.stopped_at = call.started_at
            break
        verdict = judge.verdict(call)
        if call.started_at >= since:
            result.count(call, verdict)
    return result


def _columns_for(policy: PublishedPolicy) -> tuple[str, ...]:
    """The bodies are large, so they are read only for a policy that looks at them."""
    if policy.mask:
        return PastCall._fields
    unneeded = ("reply",) if "args" in policy.variables else ("arguments", "reply")
    return tuple(name for name in PastCall._fields if name not in unneeded)


def _oldest_first(
    calls: CallQuerySet, start: datetime, columns: tuple[str, ...]
) -> Iterator[PastCall]:
    """Each batch is a query of its own, so that no transaction stays open."""
    rows = calls.order_by("started_at", "id").values_list(*columns)
    # Each query has one lower bound. Of two, SQLite might start from the earlier.
    later = rows.filter(started_at__gte=start)
    while batch := list(later[:BATCH]):
        for row in batch:
            call = PastCall(*row)
            yield call
        later = rows.filter(
            Q(started_at__gt=call.started_at) | Q(id__gt=call.id), started_at__gte=call.started_at
        )
