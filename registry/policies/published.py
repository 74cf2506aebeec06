"""Policies as the directory holds them: compiled, and found by tool."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from registry.access.callers import Caller
from registry.lib.jsontext import JsonObject
from registry.masking.mask import Mask
from registry.policies.conditions import Condition

# In the order in which they apply.
Action = Literal["hide", "pin", "deny", "mask", "hook", "approve", "limit"]
ACTIONS: tuple[Action, ...] = get_args(Action)
# These are decided when a catalog is listed, and so without a call.
LISTING_ACTIONS = ("hide", "pin")
MATCH_LISTS = ("bundles", "tools", "routes", "teams", "callers")

_OWN_TO_ONE_CALLER = frozenset({"caller.id", "caller.name"})

# The IDs of two teams: the owner of a call's bundle, and the owner of the route that it came to.
Owners = tuple[int | None, int | None]


class Globs:
    def __init__(self, globs: Iterable[str]) -> None:
        self._pattern = re.compile("|".join(map(fnmatch.translate, globs)))

    def fit(self, name: str) -> bool:
        return self._pattern.match(name) is not None

    def fit_any(self, names: Iterable[str]) -> bool:
        return any(map(self._pattern.match, names))


class Match:
    """A policy's `match`, compiled. A list that is not given is None, and fits everything."""

    def __init__(self, lists: Mapping[str, Sequence[str]]) -> None:
        globs = {name: Globs(each) for name, each in lists.items()}
        self.bundles = globs.get("bundles")
        self.tools = globs.get("tools")
        self.routes = globs.get("routes")
        self.teams = globs.get("teams")
        self.callers = globs.get("callers")

    def fits_caller(self, caller: Caller) -> bool:
        if self.teams and not self.teams.fit_any(caller.team_names):
            return False
        return self.callers is None or self.callers.fit(caller.user_name or caller.name)


@dataclass(frozen=True, eq=False)
class PublishedPolicy:
    name: str
    action: Action
    match: Match = field(default_factory=lambda: Match({}))
    condition: Condition | None = None
    is_observed: bool = False
    team_id: int | None = None
    row_id: int = 0
    # It differs after any edit, and for a new policy with an old name.
    digest: str = ""
    # Each of the rest belongs to one action.
    arguments: JsonObject = field(default_factory=dict, repr=False)
    message: str = ""
    # Raises an UpstreamFailure if the URL is in a file that cannot be read.
    read_url: Callable[[], str] = field(default=str, repr=False)
    timeout_seconds: float = 0
    approvers: str = ""
    wait_seconds: float = 0
    expires_in_minutes: float = 0
    calls: int = 0
    per: str = ""
    by: str = ""
    mask: Mask | None = None
    places: Sequence[str] = ()

    @cached_property
    def changes_listings(self) -> bool:
        is_by_action = self.action in (*LISTING_ACTIONS, "approve") or "results" in self.places
        return is_by_action and not self.is_observed

    @property
    def reads_arguments(self) -> bool:
        is_by_action = self.action in ("pin", "hook", "approve") or "arguments" in self.places
        return is_by_action or "args" in self.variables

    @property
    def variables(self) -> frozenset[str]:
        return self.condition.variables if self.condition else frozenset()

    def fits_bundle(self, bundle_id: str, owners: Owners) -> bool:
        if self.team_id is not None and self.team_id not in owners:
            return False
        return self.match.bundles is None or self.match.bundles.fit(bundle_id)

    def fits_tool(self, name: str | None) -> bool:
        """Whether `match` fits a tool. None stands for any prompt or resource."""
        if name is None:
            return self.action == "mask" and self.match.tools is None
        return self.match.tools is None or self.match.tools.fit(name)


def masks_of(policies: Iterable[PublishedPolicy]) -> tuple[Mask, ...]:
    """Collect the masks of the policies that are enforced."""
    return tuple(policy.mask for policy in policies if policy.mask and not policy.is_observed)


def _order(policy: PublishedPolicy) -> tuple[int, bool, str]:
    # Of two pins the later wins, so an admin's come last.
    return ACTIONS.index(policy.action), policy.team_id is None, policy.name


class PolicySet:
    """The enabled policies, in the order in which they apply. A change makes a new set."""

    def __init__(self, policies: Iterable[PublishedPolicy] = ()) -> None:
        self.all = tuple(sorted(policies, key=_order))
        self.by_name = {policy.name: policy for policy in self.all}
        self.for_listings = tuple(policy for policy in self.all if policy.changes_listings)
        self.has_masks = any(policy.mask and not policy.is_observed for policy in self.all)
        self._by_tool: dict[tuple[str, Owners, str | None], tuple[PublishedPolicy, ...]] = {}
        self._masks_by_bundle: dict[tuple[str, Owners], tuple[PublishedPolicy, ...]] = {}
        self._telling_callers_apart = [
            policy
            for policy in self.for_listings
            if policy.match.teams
            or policy.match.callers
            or any(name.startswith("caller.") for name in policy.variables)
        ]
        self._views: dict[str, tuple[Caller, tuple[object, ...]]] = {}

    def for_tool(
        self, bundle_id: str, owners: Owners, name: str | None
    ) -> tuple[PublishedPolicy, ...]:
        """The policies that fit a tool, for some caller. See fits_tool() for None."""
        key = (bundle_id, owners, name)
        found = self._by_tool.get(key)
        if found is None:
            found = self._by_tool[key] = tuple(
                policy
                for policy in self.all
                if policy.fits_bundle(bundle_id, owners) and policy.fits_tool(name)
            )
        return found

    def masks_on(self, bundle_id: str, owners: Owners) -> tuple[PublishedPolicy, ...]:
        """The enforced masks that fit some call of a bundle."""
        key = (bundle_id, owners)
        if key not in self._masks_by_bundle:
            self._masks_by_bundle[key] = tuple(
                policy
                for policy in self.all
                if policy.mask and not policy.is_observed and policy.fits_bundle(*key)
            )
        return self._masks_by_bundle[key]

    def enforced_on(self, bundle_id: str, owners: Owners, caller: Caller) -> list[PublishedPolicy]:
        """Find the enforced policies that fit the caller and the bundle, whatever tools they name.

        A server may answer to names that it does not list.
        """
        return [
            policy
            for policy in self.all
            if not policy.is_observed
            and policy.fits_bundle(bundle_id, owners)
            and policy.match.fits_caller(caller)
        ]

    def view_of(self, caller: Caller) -> tuple[object, ...]:
        """A value that is equal for callers whose listings the policies change alike."""
        if not self._telling_callers_apart:
            return ()
        known, view = self._views.get(caller.id, (None, ()))
        if known is not caller:
            view = self._find_view(caller)
            self._views[caller.id] = caller, view
        return view

    def _find_view(self, caller: Caller) -> tuple[object, ...]:
        fitting = [each for each in self._telling_callers_apart if each.match.fits_caller(caller)]
        if not fitting:
            return ()
        used = {name for policy in fitting for name in policy.variables}
        return (
            *(policy.digest for policy in fitting),
            (caller.id, caller.name) if used & _OWN_TO_ONE_CALLER else None,
            caller.user_name if "caller.user" in used else None,
            caller.team_names if "caller.teams" in used else None,
        )
