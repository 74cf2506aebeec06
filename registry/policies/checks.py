"""What the policies say about one caller's use of one tool, at one URL.

Calls, listings, the dry run and /why all ask here, so that they cannot disagree.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, NamedTuple, cast

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.directory.published import Directory, PublishedBundle, PublishedRoute
from registry.lib.jsontext import JsonObject
from registry.lib.large_json.writing import start_of
from registry.policies.cel import Unevaluable, Values
from registry.policies.conditions import Condition
from registry.policies.published import PublishedPolicy
from registry.policies.separate_process import require_readable
from registry.protocol import as_object
from registry.protocol.hints import is_destructive, is_read_only
from registry.sources.base import Item, TwoSpellings

# Arguments with more JSON than this go to a separate process, whatever the condition.
QUICK_CHARACTERS = 8 * 1024


class Verdict(NamedTuple):
    applies: bool
    # Why the condition could not be evaluated. It may quote the condition or any argument.
    problem: str = ""


APPLIES = Verdict(True)
DOES_NOT_APPLY = Verdict(False)


def stand_in_for(name: str) -> Item:
    """Make what a mask's condition sees as `tool` when the call is for a prompt or a resource."""
    return Item(name, name, {"inputSchema": {}, "annotations": {"readOnlyHint": True}})


class PolicyCheck:
    """Judges one caller's use of one tool.

    `via` is the route whose URL is used. `now` is given only for a call in the past.
    """

    def __init__(
        self,
        caller: Caller,
        directory: Directory,
        via: PublishedRoute | None,
        bundle: PublishedBundle,
        item: Item,
        now: datetime | None = None,
        *,
        is_tool: bool = True,
    ) -> None:
        self.caller = caller
        self.bundle = bundle
        self.item = item
        # In their listed spelling, and after every pin. See set_arguments().
        self.arguments: JsonObject = {}
        self.pinned: JsonObject = {}
        # The names that are pinned by others than guests.
        self._hidden_from_guests: Collection[str] = ()
        self._tool_name = item.name if is_tool else None
        self._directory = directory
        self._via = via
        self._owners = bundle.owners_at(via)
        self._now = now
        self._is_small: bool | None = None
        self._values: list[Values] | None = None

    def fitting(self) -> list[PublishedPolicy]:
        """The directory's policies whose `match` fits, in the order in which they apply."""
        for_tool = self._directory.policies.for_tool(self.bundle.id, self._owners, self._tool_name)
        return [policy for policy in for_tool if self._fits_caller_and_url(policy)]

    def fits(self, policy: PublishedPolicy) -> bool:
        """Whether a policy's `match` fits. The policy need not be stored."""
        return (
            policy.fits_bundle(self.bundle.id, self._owners)
            and policy.fits_tool(self._tool_name)
            and self._fits_caller_and_url(policy)
        )

    def is_guest(self, policy: PublishedPolicy) -> bool:
        """Whether the policy is a *guest*: it is a team's, and the bundle is not that team's."""
        return policy.team_id not in (None, self.bundle.team_id)

    def arguments_for(self, policy: PublishedPolicy) -> JsonObject:
        """The arguments that a policy may see. A guest does not see what others have pinned."""
        if not (self._hidden_from_guests and self.is_guest(policy)):
            return self.arguments
        hidden = self._hidden_from_guests
        return {name: value for name, value in self.arguments.items() if name not in hidden}

    def pins_of(self, policies: Iterable[PublishedPolicy]) -> JsonObject:
        """Merge the arguments that these policies pin. A later one wins, in any spelling.

        Guests come first, then the policies of the bundle's own team, and then the admins'.
        """
        spellings = self.item.body.get("otherSpellings", {})
        listed = self.item.argument_names
        listed_by_case = {name.casefold(): name for name in sorted(listed)}
        merged = {}
        for policy in sorted(policies, key=self.is_guest, reverse=True):
            for written, value in policy.arguments.items():
                name = spellings.get(written, written)
                if name not in listed:
                    name = listed_by_case.get(name.casefold(), name)
                merged[name if name in listed else name.casefold()] = name, value
        return dict(merged.values())

    def set_arguments(self, given: JsonObject, pins: Sequence[PublishedPolicy]) -> None:
        """Take in the caller's arguments, and the pins that apply. Raises TwoSpellings."""
        self.pinned = self.pins_of(pins) if pins else {}
        if pins and self._via and self._via.team_id:
            self._hidden_from_guests = self.pins_of(pin for pin in pins if not self.is_guest(pin))
        arguments = self.item.in_listed_spelling(given)
        self.replace_arguments(arguments)
        if unlisted := self.arguments.keys() - self.item.argument_names:
            self._refuse_other_cases(unlisted)

    def replace_arguments(self, arguments: JsonObject) -> None:
        """Take in arguments in their listed spelling. The pins stay."""
        self.arguments = (arguments | self.pinned) if self.pinned else arguments
        self._is_small = None
        self._values = None

    def verdict(self, policy: PublishedPolicy) -> Verdict:
        """Whether a policy that fits applies. It does if its condition cannot be evaluated."""
        return self.quick_verdict(policy) or self._costly_verdict(policy)

    def quick_verdict(self, policy: PublishedPolicy) -> Verdict | None:
        """As verdict(), but for the event loop. Returns None if that would block."""
        condition = policy.condition
        if condition is None:
            return APPLIES
        try:
            if not condition.is_quick or (
                condition.uses_arguments and not self._has_small_arguments()
            ):
                return None
            for values in self._values_for(policy):
                if condition.holds_on_the_spot(values):
                    return APPLIES
        except Unevaluable as problem:
            return Verdict(True, str(problem))
        return DOES_NOT_APPLY

    @cached_property
    def route_keys(self) -> list[str]:
        """The route whose URL is used, and each other through which the caller has the tool.

        A team's route also stands for the routes through which the team has it.
        """
        access = Access(self.caller, self._directory)
        keys = []
        for route in self._directory.routes_by_bundle.get(self.bundle.id, ()):
            if self._is_via(route) or self._has_tool_through(access, route):
                sources = route.selections[self.bundle.id].sources
                keys += [route.key, *(key for key in sources if self._tool_name in sources[key])]
        return list(dict.fromkeys(keys))

    @property
    def hint_sets(self) -> list[JsonObject]:
        """The upstream's own annotations, and then those of each route that overrides them."""
        own = as_object(self.item.definition.get("annotations"))
        overrides = self._directory.hint_overrides.get((self.bundle.id, self.item.name))
        if not overrides:
            return [own]
        return [own, *(own | overrides[key] for key in self.route_keys if key in overrides)]

    def as_json(self, policy: PublishedPolicy) -> JsonObject:
        """What a policy's hook is told. The hints are the server's own."""
        arguments = self.arguments_for(policy)
        values = self._values_with(self.hint_sets[0], arguments)
        described: JsonObject = {"tool": {}, "caller": {}, "args": arguments}
        for name, value in values.items():
            if "." in name:
                owner, member = name.split(".")
                described[owner][member] = value
        return described

    def has_same_policies_in(self, directory: Directory) -> bool:
        """Whether a later directory has the same policies for the tool."""
        tool = (self.bundle.id, self._owners, self.item.name)
        return directory.policies.for_tool(*tool) == self._directory.policies.for_tool(*tool)

    def _is_via(self, route: PublishedRoute) -> bool:
        return self._via is not None and self._via.key == route.key

    def _has_tool_through(self, access: Access, route: PublishedRoute) -> bool:
        tool_names = route.selections[self.bundle.id].tool_names
        return (self._tool_name is None or self._tool_name in tool_names) and access.holds(route)

    def _fits_caller_and_url(self, policy: PublishedPolicy) -> bool:
        match = policy.match
        if not match.fits_caller(self.caller):
            return False
        return match.routes is None or match.routes.fit_any(self.route_keys)

    def _refuse_other_cases(self, unlisted: set[str]) -> None:
        """Some servers ignore a name's case, and would take `Path` for the checked `path`."""
        listed = self.item.argument_names
        known = {name.casefold(): name for name in (*self.pinned, *listed)}
        for name in sorted(unlisted):
            first = known.setdefault(name.casefold(), name)
            if first != name and name not in self.pinned:
                raise TwoSpellings(
                    f"{name[:100]} is another spelling of {first[:100]}; give only {first[:100]}"
                )

    def _has_small_arguments(self) -> bool:
        """Whether the arguments are small enough for a condition on the event loop.

        Raises Unevaluable for small ones that the library would misread.
        """
        if self._is_small is None:
            text = start_of(self.arguments, QUICK_CHARACTERS + 1)
            if len(text) <= QUICK_CHARACTERS:
                require_readable(text)
            self._is_small = len(text) <= QUICK_CHARACTERS
        return self._is_small

    def _costly_verdict(self, policy: PublishedPolicy) -> Verdict:
        condition = cast("Condition", policy.condition)
        try:
            values = self._make_values(self.arguments_for(policy))
            holds = any(map(condition.holds_in_separate_process, values))
        except Unevaluable as problem:
            return Verdict(True, str(problem))
        return APPLIES if holds else DOES_NOT_APPLY

    def _values_for(self, policy: PublishedPolicy) -> list[Values]:
        arguments = self.arguments_for(policy)
        if arguments is not self.arguments:
            return self._make_values(arguments)
        if self._values is None:
            self._values = self._make_values(arguments)
        return self._values

    def _make_values(self, arguments: JsonObject) -> list[Values]:
        return [Values(self._values_with(hints, arguments)) for hints in self.hint_sets]

    def _values_with(self, hints: JsonObject, arguments: JsonObject) -> dict[str, Any]:
        caller = self.caller
        return {
            "args": arguments,
            "now": self._now or datetime.now(UTC),
            "tool.name": self.item.name,
            "tool.bundleId": self.bundle.id,
            "tool.readOnly": is_read_only(hints),
            "tool.destructive": is_destructive(hints),
            "tool.annotations": hints,
            "caller.id": caller.id,
            "caller.name": caller.name,
            "caller.user": caller.user_name,
            "caller.teams": list(caller.team_names),
        }
