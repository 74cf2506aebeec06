"""Whether a caller may make a call, at its start and for as long as it runs."""

import asyncio
from collections.abc import Callable
from typing import Any, cast

from mcp_types import INVALID_PARAMS

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog
from registry.catalog.exposure import Exposed
from registry.directory.published import Directory
from registry.protocol import RpcError

RIGHT_LOST = "The caller has lost the right to use this."


class CallForbidden(RpcError):
    def __init__(self, reason: str) -> None:
        super().__init__(INVALID_PARAMS, reason)


class ActiveCall:
    """A call in flight, in the task that makes it."""

    def __init__(self, catalog: Catalog, bundle_id: str, tool: str | None) -> None:
        self.catalog = catalog
        # A call outlasts an edit of its bundle or route, but not its caller's loss of a right.
        self.directory = catalog.directory
        self.bundle_id = bundle_id
        self.tool = tool
        self.task = cast("asyncio.Task[Any]", asyncio.current_task())
        self.is_withdrawn = False


class Rights:
    """Checks each call against its caller's present rights."""

    def __init__(
        self, caller_now: Callable[[Caller], Caller | None] = lambda caller: caller
    ) -> None:
        self._caller_now = caller_now
        self.active_calls: set[ActiveCall] = set()

    async def renew(self, catalog: Catalog) -> Catalog:
        """Get the catalog as it is now. One that a chat holds may be an hour old."""
        if catalog.is_current:
            return catalog
        caller = self._caller_now(catalog.caller)
        if caller is None:
            raise CallForbidden(RIGHT_LOST)
        renewed = await catalog.renewed(caller.with_secrets(catalog.caller.secrets))
        if renewed is None:
            target = catalog.target
            raise CallForbidden(f"There is no {target.kind} {target.name!r} for this caller now.")
        return renewed

    def refusal(
        self, catalog: Catalog, directory: Directory, bundle_id: str, tool: str | None
    ) -> str | None:
        """Why the caller may not make this call. Returns None if it may."""
        caller = self._caller_now(catalog.caller)
        if caller is None:
            return RIGHT_LOST
        if caller is catalog.caller and not caller.has_view_only_scopes:
            return None
        access = Access(caller, directory, catalog.route)
        if decision := access.may_use(bundle_id, tool):
            return None
        is_seen = (
            access.may_see_tool(bundle_id, tool)
            if tool
            else access.may_see_prompts_and_resources(bundle_id)
        )
        return decision.reason if is_seen else RIGHT_LOST

    def usable_tool(self, catalog: Catalog, bundle_id: str, name: str) -> Exposed | None:
        """Find a tool by its original name, if the caller may still use it at this URL."""
        if self.refusal(catalog, catalog.directory, bundle_id, name):
            return None
        return catalog.tools.original(bundle_id, name)

    def check(self, catalog: Catalog, bundle_id: str, tool: str | None = None) -> None:
        if reason := self.refusal(catalog, catalog.directory, bundle_id, tool):
            raise CallForbidden(reason)

    def review(self) -> None:
        """Cancel the calls whose callers may no longer make them."""
        for call in self.active_calls:
            refusal = self.refusal(call.catalog, call.directory, call.bundle_id, call.tool)
            if refusal and not call.is_withdrawn:
                call.is_withdrawn = True
                call.task.cancel()
