"""The one access decision. Every answer carries its reason."""

from dataclasses import dataclass

from registry.callers import ADMIN, Caller
from registry.directory import Directory, PublishedRoute


@dataclass(frozen=True)
class Decision:
    allowed: bool
    reason: str

    def __bool__(self) -> bool:
        return self.allowed


def holds(caller: Caller, scope: str) -> Decision:
    if held := caller.scope_for(scope):
        return Decision(True, f"The caller has the scope {held}.")
    return Decision(False, f"This needs the scope {scope}.")


class Access:
    """What one caller may see and use. `via` is the route whose URL the request came to."""

    def __init__(
        self, caller: Caller, directory: Directory, via: PublishedRoute | None = None
    ) -> None:
        self.caller = caller
        self.directory = directory
        self._routes = [
            route
            for route in directory.routes.values()
            if caller.scope_for(f"route:{route.key}") or (route is via and route.is_anonymous)
        ]

    def tool(self, bundle_id: str, name: str) -> Decision:
        if bundle_id not in self.directory.bundles:
            return Decision(False, f"The bundle {bundle_id} is disabled or does not exist.")
        for scope in (f"bundle:{bundle_id}", f"tool:{bundle_id}/{name}"):
            if decision := holds(self.caller, scope):
                return decision
        reasons = []
        for route in self._routes:
            if selection := route.selections.get(bundle_id):
                exclusion = selection.exclusion(name)
                if exclusion is None:
                    return Decision(True, f"The route {route.key} exposes it.")
                reasons.append(f"The route {route.key} leaves it out: {exclusion}.")
        return Decision(False, " ".join(reasons) or "No scope or route of the caller covers it.")

    def prompts_and_resources(self, bundle_id: str) -> Decision:
        if bundle_id not in self.directory.bundles:
            return Decision(False, f"The bundle {bundle_id} is disabled or does not exist.")
        for route in self._routes:
            if bundle_id in route.selections:
                return Decision(True, f"The route {route.key} exposes the bundle.")
        return holds(self.caller, f"bundle:{bundle_id}")

    def bundle(self, bundle_id: str) -> Decision:
        """Whether the caller may know that the bundle exists."""
        decision = self.prompts_and_resources(bundle_id)
        if not decision and (bundle := self.directory.bundles.get(bundle_id)):
            return next(
                filter(None, (self.tool(bundle_id, t.name) for t in bundle.tools)), decision
            )
        return decision

    def route(self, route: PublishedRoute) -> Decision:
        """Whether the caller may know that the route exists."""
        if any(granted is route for granted in self._routes):
            return Decision(True, f"The caller may use the route {route.key}.")
        for bundle_id, selection in route.selections.items():
            if self.prompts_and_resources(bundle_id) or any(
                selection.exclusion(tool.name) is None and self.tool(bundle_id, tool.name)
                for tool in selection.bundle.tools
            ):
                return Decision(True, f"The caller may use part of its bundle {bundle_id}.")
        return Decision(False, "The caller may use nothing that the route exposes.")

    def every_call(self) -> Decision:
        """Whether the caller's history has other callers' calls too."""
        return holds(self.caller, ADMIN)

    def shared_calls(self) -> Decision:
        if self.caller.id.startswith("user:"):
            return Decision(True, "A shared call opens for every signed-in user.")
        return Decision(False, "A shared call opens only for signed-in users.")

    def connections(self) -> Decision:
        """Whether the caller may connect the bench to servers that are not registered."""
        if self.caller.is_admin:
            return Decision(True, "The caller is an admin.")
        return Decision(False, "Only admins may connect to servers that are not registered.")

    def whole(self, *, bundle_id: str = "", route_key: str = "") -> Decision:
        """For checks, suites and outside servers, which reach all of a bundle or a route."""
        return holds(self.caller, f"route:{route_key}" if route_key else f"bundle:{bundle_id}")

    def registry_document(self, route: PublishedRoute) -> Decision:
        if route.has_public_registry:
            return Decision(True, "The route's registry document is public.")
        return holds(self.caller, f"registry:{route.key}")
