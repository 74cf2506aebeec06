"""What a file's changes mean: who loses tools, and what new policies would have done."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from gateway.api.policies import DryRunSerializer
from gateway.policies.dry_run import Busy, try_policy
from registry.access.callers import ANONYMOUS, Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import layout_differences
from registry.catalog.listings import bundles_in_reach
from registry.directory.published import Directory, PublishedBundle
from registry.lib.jsontext import JsonObject
from registry.policies.listing import after_policies, bundles_touched
from testbench.models.suites import APPLIED_FILE


def losses(before: Directory, after: Directory) -> list[JsonObject]:
    """Find the callers that lose tools. Those that lose the same tools form one group."""
    touched, _ = layout_differences(before, after)
    touched |= bundles_touched(before, after)
    by_tools: dict[tuple[str, ...], list[str]] = defaultdict(list)
    # Callers with equal rights lose the same.
    by_rights: dict[object, tuple[str, ...]] = {}
    for old, new in _callers(before, after):
        rights = (_rights_of(old, before), new and _rights_of(new, after))
        if rights not in by_rights:
            had = Access(old, before, to_use=True)
            has = Access(new, after, to_use=True) if new else None
            by_rights[rights] = _lost(had, has, touched if new == old else before.bundles)
        by_tools[by_rights[rights]].append(old.phrase)
    for key, route in before.routes.items():
        if route.is_anonymous:
            had = Access(ANONYMOUS, before, via=route)
            has = Access(ANONYMOUS, after, via=after.routes.get(key))
            by_tools[_lost(had, has, route.selections)].append(f"anyone at /mcp/{key}")
    return [
        {"callers": sorted(names), "tools": list(tools)}
        for tools, names in by_tools.items()
        if tools
    ]


def _callers(before: Directory, after: Directory) -> Iterator[tuple[Caller, Caller | None]]:
    """Each user and key, before and after. A token loses what its user does."""
    for caller_id in before.callers:
        old = before.caller_named(caller_id)
        if old and not old.audience:
            yield old, after.caller_named(caller_id)


def _rights_of(caller: Caller, directory: Directory) -> object:
    viewed = tuple(each.viewed for each in (caller, *caller.ceilings))
    return caller.rights_digest, viewed, directory.policies.view_of(caller)


def _lost(had: Access, has: Access | None, bundle_ids: Collection[str]) -> tuple[str, ...]:
    reach = bundles_in_reach(had)
    if reach is not None:
        bundle_ids = [name for name in reach if name in bundle_ids]
    lost = []
    for bundle_id in bundle_ids:
        names = _tools(had, had.directory.bundles.get(bundle_id))
        if has and names:
            names -= _tools(has, has.directory.bundles.get(bundle_id))
        lost += [f"{bundle_id}/{name}" for name in names]
    return tuple(sorted(lost))


def _tools(access: Access, bundle: PublishedBundle | None) -> frozenset[str]:
    if bundle is None:
        return frozenset()
    names, _ = after_policies(access, bundle, access.visible_tools(bundle))
    return names


def policy_trials(names: Iterable[str], directory: Directory) -> list[JsonObject]:
    """Try those of the policies that are enabled on the last week's calls."""
    trials = []
    for name in names:
        if policy := directory.policies.by_name.get(name):
            trial: JsonObject = {"name": name, "action": policy.action}
            try:
                result = try_policy(policy, Access(APPLIED_FILE, directory))
                trials.append(trial | DryRunSerializer(result).data)
            except Busy as busy:
                trials.append(trial | {"problem": str(busy)})
    return trials
