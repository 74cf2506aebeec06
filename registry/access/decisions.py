"""The one place that decides what a caller may do. Every decision carries its reason."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Concatenate, ParamSpec

from registry.access.callers import ADMIN, ROLES, Caller, Role
from registry.directory.published import Directory, PublishedBundle, PublishedRoute

P = ParamSpec("P")


@dataclass(frozen=True)
class Decision:
    allowed: bool
    reason: str

    def __bool__(self) -> bool:
        return self.allowed


def _refused_by(ceiling: Caller, refusal: Decision) -> Decision:
    return Decision(
        False, f"The caller acts for {ceiling.phrase}, who may not do this. {refusal.reason}"
    )


def has_scope(caller: Caller, scope: str) -> Decision:
    """Whether the caller has the scope, and so does everyone for whom it acts."""
    held = caller.covering_scope(scope)
    if not held:
        return Decision(False, f"This needs the scope {scope}.")
    for ceiling in caller.ceilings:
        decision = has_scope(ceiling, scope)
        if not decision:
            return _refused_by(ceiling, decision)
    return Decision(True, f"The caller has the scope {held}.")


def _within_ceilings(
    decide: "Callable[Concatenate[Access, P], Decision]",
) -> "Callable[Concatenate[Access, P], Decision]":
    """Hold a key or a token to the rights of the user or team for whom it acts."""

    @wraps(decide)
    def decide_within_ceilings(access: "Access", /, *args: P.args, **kwargs: P.kwargs) -> Decision:
        if decision := decide(access, *args, **kwargs):
            for ceiling in access.ceilings:
                ceiling_decision = decide_within_ceilings(ceiling, *args, **kwargs)
                if not ceiling_decision:
                    return _refused_by(ceiling.caller, ceiling_decision)
        return decision

    return decide_within_ceilings


class Access:
    """What one caller may see and do.

    `via` is the route whose URL the request came to. With `to_use`, what the caller may only look
    at as a viewer does not count.
    """

    def __init__(
        self,
        caller: Caller,
        directory: Directory,
        via: PublishedRoute | None = None,
        *,
        to_use: bool = False,
    ) -> None:
        self.caller = caller
        self.directory = directory
        self.via = via
        self.ceilings = [Access(each, directory, via, to_use=to_use) for each in caller.ceilings]
        self._to_use = to_use

    def _has_route(self, route: PublishedRoute) -> bool:
        return self._is_open_to_all(route) or bool(self._has_scope_of(route))

    def _has_scope_of(self, route: PublishedRoute) -> Decision:
        scope = f"route:{route.key}"
        is_by_glob = "*" in (self.caller.covering_scope(scope) or "")
        # Otherwise a maintainer could hand tools to every platform key with route:*.
        if route.team_id and is_by_glob and not self.caller.ceilings:
            return Decision(
                False,
                f"This needs the scope {scope}. No scope with a * covers a team's route.",
            )
        return self._has(scope)

    def _is_open_to_all(self, route: PublishedRoute) -> bool:
        return route.is_anonymous and self.via is not None and route.key == self.via.key

    def _routes_with(self, bundle_id: str) -> Iterator[PublishedRoute]:
        """The caller's routes that hold the bundle."""
        return filter(self._has_route, self.directory.routes_by_bundle.get(bundle_id, ()))

    def _has(self, scope: str) -> Decision:
        if held := self.caller.covering_scope(scope):
            return Decision(True, f"The caller has the scope {held}.")
        if scope in self.caller.viewed and not self._to_use:
            return Decision(True, f"The caller is a viewer in a team that has {scope}.")
        return Decision(False, f"This needs the scope {scope}.")

    @_within_ceilings
    def may_see_tool(self, bundle_id: str, name: str) -> Decision:
        """Whether the tool is in the caller's catalog."""
        if bundle_id not in self.directory.bundles:
            return Decision(False, f"The bundle {bundle_id} is disabled or does not exist.")
        for scope in (f"bundle:{bundle_id}", f"tool:{bundle_id}/{name}"):
            if decision := self._has(scope):
                return decision
        reasons = []
        for route in self._routes_with(bundle_id):
            exclusion = route.selections[bundle_id].exclusion(name)
            if exclusion is None:
                return Decision(True, f"The route {route.key} exposes it.")
            reasons.append(f"The route {route.key} leaves it out: {exclusion}.")
        return Decision(False, " ".join(reasons) or "No scope or route of the caller covers it.")

    def visible_tools(self, bundle: PublishedBundle) -> frozenset[str]:
        """The names of all tools of the bundle for which may_see_tool() is true."""
        names = self._own_visible_tools(bundle)
        for ceiling in self.ceilings:
            names &= ceiling.visible_tools(bundle)
        return bundle.whole.tool_names if names == bundle.whole.tool_names else names

    def _own_visible_tools(self, bundle: PublishedBundle) -> frozenset[str]:
        every_tool = bundle.whole.tool_names
        if self._has(f"bundle:{bundle.id}"):
            return every_tool
        names: set[str] = set()
        for route in self._routes_with(bundle.id):
            names |= route.selections[bundle.id].tool_names
            if len(names) == len(every_tool):
                return every_tool
        if self.caller.has_tool_scopes:
            names.update(name for name in every_tool if self._has(f"tool:{bundle.id}/{name}"))
        return frozenset(names)

    @_within_ceilings
    def may_see_prompts_and_resources(self, bundle_id: str) -> Decision:
        if bundle_id not in self.directory.bundles:
            return Decision(False, f"The bundle {bundle_id} is disabled or does not exist.")
        if route := next(self._routes_with(bundle_id), None):
            return Decision(True, f"The route {route.key} exposes the bundle.")
        return self._has(f"bundle:{bundle_id}")

    def may_use(self, bundle_id: str, tool: str | None = None) -> Decision:
        """Whether the caller may call a tool of its catalog, or else a prompt or a resource."""
        if tool is None:
            decision = self._for_use.may_see_prompts_and_resources(bundle_id)
        else:
            decision = self._for_use.may_see_tool(bundle_id, tool)
        if decision:
            return Decision(True, "The caller may use it.")
        return Decision(
            False,
            "A viewer sees this, but may not use it. Using it needs another role, such as tester.",
        )

    @cached_property
    def _for_use(self) -> "Access":
        return Access(self.caller, self.directory, self.via, to_use=True)

    def may_see_bundle(self, bundle_id: str) -> Decision:
        """Whether the caller may know that the bundle exists."""
        decision = self.may_see_prompts_and_resources(bundle_id)
        bundle = self.directory.bundles.get(bundle_id)
        if not decision and bundle and self.caller.has_tool_scopes:
            for tool in bundle.tools:
                if tool_decision := self.may_see_tool(bundle_id, tool.name):
                    return tool_decision
        return decision

    @_within_ceilings
    def is_granted(self, route: PublishedRoute) -> Decision:
        """Whether the route itself is granted, and not just another with its bundle."""
        return self._has_scope_of(route)

    def holds(self, route: PublishedRoute) -> bool:
        """Whether the route is granted to the caller, or to the member or team for whom it acts.

        So a key that names only a bundle does not escape the policies of its holder's route.
        """
        holders = [self, *(each for each in self.ceilings if not each.caller.is_admin)]
        return any(holder.is_granted(route) for holder in holders)

    @_within_ceilings
    def may_see_route(self, route: PublishedRoute) -> Decision:
        """Whether the caller may know that the route exists."""
        if self._has_route(route):
            return Decision(True, f"The caller may use the route {route.key}.")
        for bundle_id, selection in route.selections.items():
            if self.may_see_prompts_and_resources(bundle_id) or (
                self.caller.has_tool_scopes
                and selection.tool_names & self.visible_tools(selection.bundle)
            ):
                return Decision(True, f"The caller may use part of its bundle {bundle_id}.")
        return Decision(False, "The caller may use nothing that the route exposes.")

    @_within_ceilings
    def has_role(self, team_id: int | None, role: Role = "viewer") -> Decision:
        """Whether the caller has that role or a higher one. What has no team is the admins'."""
        if ADMIN in self.caller.scopes:
            return Decision(True, "The caller is an admin.")
        held = dict(self.caller.roles).get(team_id or 0)
        if held and ROLES.index(held) >= ROLES.index(role):
            return Decision(True, f"The caller is a {held} in the team.")
        if not team_id:
            return Decision(False, "Only an admin may do this.")
        return self.role_refusal(f"This needs at least the role {role} in the team.")

    def role_refusal(self, reason: str) -> Decision:
        """A user's key has the user's roles only with the scope admin, which nobody would guess."""
        caller = self.caller
        if caller.user_id is not None and not caller.is_user and ADMIN not in caller.scopes:
            reason += (
                " This key or token does not have its user's roles. On /account, make a key with "
                "'Do all that I may do in the API'."
            )
        return Decision(False, reason)

    def team_ids(self, role: Role = "viewer") -> list[int]:
        team_ids = set(self.directory.teams)
        for caller in (self.caller, *self.caller.ceilings):
            if ADMIN not in caller.scopes:
                team_ids &= dict(caller.roles).keys()
        return [team_id for team_id in sorted(team_ids) if self.has_role(team_id, role)]

    def has_role_in_any_team(self, role: Role = "viewer") -> Decision:
        if self.caller.is_admin or self.team_ids(role):
            return Decision(True, f"The caller is an admin, or at least a {role} in a team.")
        return self.role_refusal(f"This needs at least the role {role} in a team.")

    @_within_ceilings
    def may_test(self) -> Decision:
        """Whether the caller may run anything in the bench, a model included."""
        if self.caller.is_user:
            return self.has_role_in_any_team("tester")
        return Decision(True, "Only users need a role for this.")

    def may_call_any_tools(self) -> Decision:
        """Whether a user has a role that calls tools."""
        if self.caller.is_admin or any(role != "viewer" for _, role in self.caller.roles):
            return Decision(True, "The caller is an admin, or more than a viewer in a team.")
        return Decision(False, "This needs the role member, tester or maintainer in a team.")

    @_within_ceilings
    def may_call_outside_mcp(self) -> Decision:
        """Whether the caller may call its tools through the test API too."""
        roles = {role for _, role in self.caller.roles}
        if roles == {"member"} and ADMIN not in self.caller.scopes:
            return Decision(
                False, "A member calls tools only through MCP. This needs the role tester."
            )
        return Decision(True, "The caller is not limited to the role member.")

    @_within_ceilings
    def may_use_suite(self, suite_id: int, team_id: int | None, role: Role) -> Decision:
        """Whether the caller has that role for a suite. Viewers read runs; testers start them."""
        if self.caller.is_user:
            return self.has_role(team_id, role)
        return self._has(f"suite:{suite_id}") or self.has_role(team_id, role)

    def may_read_all_calls(self) -> Decision:
        """Whether the caller's history has other callers' calls too."""
        return has_scope(self.caller, ADMIN)

    def may_audit(self) -> Decision:
        """Whether the caller may read the audit trail, and every call without its bodies."""
        return has_scope(self.caller, "audit")

    def may_connect(self) -> Decision:
        """Whether the caller may connect the bench to HTTP servers that are not registered."""
        return self.has_role_in_any_team("tester")

    def may_run_commands(self) -> Decision:
        if self.caller.is_admin:
            return Decision(True, "The caller is an admin.")
        return Decision(False, "Only admins may run a command. Connect to a URL instead.")

    def may_use_all_of(self, *, bundle_id: str = "", route_key: str = "") -> Decision:
        """Whether the caller may use a whole bundle or route, as checks and suites do."""
        if not route_key:
            return has_scope(self.caller, f"bundle:{bundle_id}")
        if route := self.directory.routes.get(route_key):
            return self._for_use.is_granted(route)
        return has_scope(self.caller, f"route:{route_key}")

    def may_read_document(self, route: PublishedRoute) -> Decision:
        if route.has_public_registry:
            return Decision(True, "The route's document is public.")
        return has_scope(self.caller, f"registry:{route.key}")
