"""What is left of the quotas that a caller's calls may be charged to."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from gateway.policies import quota_counts
from registry.access.decisions import Access
from registry.policies.published import PublishedPolicy
from registry.policies.quotas import Quota, quotas_of


class QuotaUse(NamedTuple):
    quota: Quota
    used: int

    @property
    def left(self) -> int:
        return max(self.quota.policy.calls - self.used, 0)


def use_of(quotas: Iterable[Quota]) -> list[QuotaUse]:
    distinct = list(dict.fromkeys(quotas))
    return list(map(QuotaUse, distinct, quota_counts.used(distinct))) if distinct else []


def quotas_binding(access: Access) -> list[Quota]:
    """The enforced quotas that fit the caller, on a tool that it has."""
    now = datetime.now(UTC)
    return [
        quota
        for policy in access.directory.policies.all
        if policy.action == "limit" and not policy.is_observed and _binds(policy, access)
        for quota in quotas_of(policy, access.caller, now)
    ]


def _binds(policy: PublishedPolicy, access: Access) -> bool:
    match = policy.match
    directory = access.directory
    if not match.fits_caller(access.caller):
        return False
    if match.routes and not any(
        match.routes.fit(key) and access.may_see_route(route)
        for key, route in directory.routes.items()
    ):
        return False
    return any(
        any(map(policy.fits_tool, access.visible_tools(bundle)))
        for bundle in directory.bundles_bound_by(policy)
        if bundle.team_id == policy.team_id or _sees_a_route_of(policy.team_id, bundle.id, access)
    )


def _sees_a_route_of(team_id: int | None, bundle_id: str, access: Access) -> bool:
    """A team's policy binds another's bundle only at the team's routes. An admin's always does."""
    routes = access.directory.routes_by_bundle.get(bundle_id, ())
    return team_id is None or any(
        route.team_id == team_id and access.is_granted(route) for route in routes
    )
