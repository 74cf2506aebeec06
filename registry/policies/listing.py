"""What `hide`, `pin`, `mask` and `approve` make of the tools that a caller's rights would list."""

from typing import NamedTuple

from registry.access.decisions import Access
from registry.directory.published import Directory, PublishedBundle
from registry.policies.checks import PolicyCheck
from registry.policies.published import LISTING_ACTIONS, PublishedPolicy


class Redefinition(NamedTuple):
    """How policies change the definition that is listed for a tool."""

    original_name: str
    pinned: frozenset[str]
    # A client would refuse a result with a mark where its schema has a number or a format.
    drops_output_schema: bool
    # A legacy client asks for a task only where the list offers one.
    may_need_approval: bool


def after_policies(
    access: Access, bundle: PublishedBundle, tool_names: frozenset[str]
) -> tuple[frozenset[str], frozenset[Redefinition]]:
    """Give the tools that are not hidden, and what is changed of them. It may block."""
    directory = access.directory
    owners = bundle.owners_at(access.via)
    policies = [
        policy
        for policy in directory.policies.for_listings
        if policy.fits_bundle(bundle.id, owners) and policy.match.fits_caller(access.caller)
    ]
    if not policies:
        return tool_names, frozenset()
    hidden = set()
    redefinitions = set()
    for item in bundle.tools:
        if item.name not in tool_names:
            continue
        check = PolicyCheck(access.caller, directory, access.via, bundle, item)
        applying = [each for each in policies if check.fits(each) and may_apply(each, check)]
        if any(policy.action == "hide" for policy in applying):
            hidden.add(item.name)
            continue
        pinned = frozenset(check.pins_of(applying))
        drops_schema = "outputSchema" in item.definition and any(each.mask for each in applying)
        may_need_approval = any(policy.action == "approve" for policy in applying)
        if pinned or drops_schema or may_need_approval:
            redefinitions.add(Redefinition(item.name, pinned, drops_schema, may_need_approval))
    return tool_names - hidden, frozenset(redefinitions)


def may_apply(policy: PublishedPolicy, check: PolicyCheck) -> bool:
    """Whether it can apply to some call of the tool, whatever the arguments and the time."""
    if policy.action in LISTING_ACTIONS:
        return check.verdict(policy).applies
    verdict = None if policy.variables & {"args", "now"} else check.quick_verdict(policy)
    return verdict is None or verdict.applies


def bundles_touched(old: Directory, new: Directory) -> set[str]:
    """Find the bundles whose listings a change of the policies may have altered."""
    changed = set(old.policies.for_listings) ^ set(new.policies.for_listings)
    return {bundle.id for policy in changed for bundle in new.bundles_bound_by(policy)}
