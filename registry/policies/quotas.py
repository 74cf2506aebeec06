"""The rules of a quota: the window in which a call counts, and who is charged for it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from registry.access.callers import Caller
from registry.policies.published import PublishedPolicy

_LENGTHS = {"minute": timedelta(minutes=1), "hour": timedelta(hours=1), "day": timedelta(days=1)}
_EPOCH = datetime.fromtimestamp(0, UTC)


class Window(NamedTuple):
    start: datetime
    end: datetime


class Subject(NamedTuple):
    """Whom a quota counts for."""

    # Such as "user:1", "team:3", "key:7" or "all". A new name does not change it.
    id: str
    name: str

    @property
    def phrase(self) -> str:
        """How a sentence names it, such as `the team 'sales'`."""
        if self == EVERYONE:
            return "all callers together"
        kind, _, number = self.id.partition(":")
        return f"the {kind} '{self.name}'" if number else "anonymous callers"


EVERYONE = Subject("all", "all")


class Counter(NamedTuple):
    """Names one count. It outlasts an edit of its policy."""

    policy_id: int
    subject_id: str
    window: Window


class Quota(NamedTuple):
    """One policy's limit for one subject, in one window."""

    policy: PublishedPolicy
    subject: Subject
    window: Window

    @property
    def counter(self) -> Counter:
        return Counter(self.policy.row_id, self.subject.id, self.window)

    @property
    def phrase(self) -> str:
        """Such as `100 calls a day for the team 'sales'`."""
        calls = "1 call" if self.policy.calls == 1 else f"{self.policy.calls:,} calls"
        article = "an" if self.policy.per == "hour" else "a"
        return f"{calls} {article} {self.policy.per} for {self.subject.phrase}"


def window_of(per: str, time: datetime) -> Window:
    """Find the minute, hour, day or month, in UTC, that the time is in."""
    time = time.astimezone(UTC)
    if per == "month":
        start = datetime(time.year, time.month, 1, tzinfo=UTC)
        return Window(start, (start + timedelta(days=31)).replace(day=1))
    length = _LENGTHS[per]
    start = time - (time - _EPOCH) % length
    return Window(start, start + length)


def quotas_of(policy: PublishedPolicy, caller: Caller, time: datetime) -> list[Quota]:
    window = window_of(policy.per, time)
    return [Quota(policy, subject, window) for subject in subjects_of(policy, caller)]


def subjects_of(policy: PublishedPolicy, caller: Caller) -> list[Subject]:
    """List whom a call is charged to, under a limit that fits it. There is at least one."""
    if policy.by == "all":
        return [EVERYONE]
    named = policy.match.teams
    teams = [
        Subject(f"team:{team_id}", name)
        for team_id, name in caller.teams
        if named is None or named.fit(name)
    ]
    return teams if teams and policy.by == "team" else [holder_of(caller)]


def holder_of(caller: Caller) -> Subject:
    """The caller's user, or else its team, or else itself. So a new key gets no fresh quota."""
    if caller.user_id is not None:
        return Subject(f"user:{caller.user_id}", caller.user_name)
    if caller.teams:
        team_id, name = caller.teams[0]
        return Subject(f"team:{team_id}", name)
    return Subject(caller.id, caller.name)


def take_from(counts: dict[Counter, int], quotas: Sequence[Quota]) -> list[Quota]:
    """Count one call for each of its quotas, unless one refuses it. Returns those that are full."""
    full = [quota for quota in quotas if counts[quota.counter] >= quota.policy.calls]
    if not refusing(full):
        for quota in quotas:
            counts[quota.counter] += 1
    return full


def refusing(full: Sequence[Quota]) -> list[Quota]:
    return [quota for quota in full if not quota.policy.is_observed]
