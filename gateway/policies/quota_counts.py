"""Counting calls against quotas in the database, which all replicas share."""

from collections import Counter as Tally
from collections.abc import Mapping, Sequence

from django.db import transaction

from gateway.models import QuotaCount
from registry.models.webhooks import announce
from registry.policies.quotas import Counter, Quota, take_from


@transaction.atomic(savepoint=False)
def charge(
    calls: Sequence[Sequence[Quota]], unstored: Mapping[Counter, int]
) -> tuple[list[list[Quota]], dict[Counter, int]]:
    """Charge each call to its quotas, after adding what is `unstored`.

    Returns each call's full quotas, and the counts as they are stored then.
    """
    # First add all the calls, which locks and reads the rows in one step. Calls that turn out not
    # to fit are then taken off again.
    wanted = Tally(quota.counter for quotas in calls for quota in quotas)
    counters = wanted.keys() | unstored.keys()
    stored = _add({counter: wanted[counter] + unstored.get(counter, 0) for counter in counters})
    counts = {counter: stored[counter] - wanted[counter] for counter in counters}
    full = [take_from(counts, quotas) for quotas in calls]
    _add({each: counts[each] - stored[each] for each in counters if counts[each] != stored[each]})
    for quota in {quota for quotas in calls for quota in quotas}:
        if counts[quota.counter] >= quota.policy.calls and not quota.policy.is_observed:
            _announce_once(quota)
    return full, counts


def used(quotas: Sequence[Quota]) -> list[int]:
    """Read how many calls each quota has counted."""
    rows = QuotaCount.objects.filter(
        policy_id__in={quota.policy.row_id for quota in quotas},
        subject__in={quota.subject.id for quota in quotas},
        ends_at__in={quota.window.end for quota in quotas},
    ).values_list("policy_id", "subject", "starts_at", "ends_at", "calls")
    counts = {(policy, subject, (start, end)): calls for policy, subject, start, end, calls in rows}
    return [max(counts.get(quota.counter, 0), 0) for quota in quotas]


def _add(calls: Mapping[Counter, int]) -> dict[Counter, int]:
    # All replicas lock rows in one order, so that they cannot deadlock.
    return {counter: QuotaCount.objects.add(counter, calls[counter]) for counter in sorted(calls)}


def _announce_once(quota: Quota) -> None:
    policy = quota.policy
    unannounced = QuotaCount.objects.of(quota.counter).exclude(announced_limit=policy.calls)
    if unannounced.update(announced_limit=policy.calls):
        announce(
            "quota.reached",
            f"The quota '{policy.name}' of {quota.phrase} is used up.",
            f"/admin/registry/policy/{policy.row_id}/change/",
            policy=policy.name,
            subject=quota.subject.id,
            subjectName=quota.subject.name,
            resetsAt=quota.window.end.isoformat(),
        )
