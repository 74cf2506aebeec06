"""Whether a caller may make a call, at its start and for as long as it runs."""

import asyncio
from collections.abc import Callable
from typing import Any

from mcp_types import INVALID_PARAMS

from registry.access.callers import Caller
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog
from registry.protocol import RpcError

LOST = "The caller has lost the right to this."


class Forbidden(RpcError):
    def __init__(self, reason: str) -> None:
        super().__init__(INVALID_PARAMS, reason)


class Rights:
    """A catalog may be an hour old, as in a chat. So the caller is looked up again."""

    def __init__(
        self, caller_now: Callable[[Caller], Caller | None] = lambda caller: caller
    ) -> None:
        self._caller_now = caller_now
        self.in_use: set[ActiveCall] = set()

    def refusal(self, catalog: Catalog, bundle_id: str, tool: str | None = None) -> str | None:
        caller, access = self._caller_now(catalog.caller), catalog.access
        if caller is None:
            return LOST
        if caller is not catalog.caller:
            access = Access(caller, access.directory, access.via)
        elif not caller.has_view_only_scopes:
            return None
        if decision := access.may_use(bundle_id, tool):
            return None
        is_seen = (
            access.may_see_tool(bundle_id, tool)
            if tool
            else access.may_see_prompts_and_resources(bundle_id)
        )
        return decision.reason if is_seen else LOST

    def check(self, catalog: Catalog, bundle_id: str, tool: str | None = None) -> None:
        if reason := self.refusal(catalog, bundle_id, tool):
            raise Forbidden(reason)

    def review(self) -> None:
        for use in self.in_use:
            if not use.is_withdrawn and self.refusal(*use.of):
                use.withdraw()


class ActiveCall:
    """A block that Rights.review() can end with Forbidden."""

    __slots__ = ("_rights", "_task", "is_withdrawn", "of")

    def __init__(self, rights: Rights, catalog: Catalog, bundle_id: str, tool: str | None) -> None:
        rights.check(catalog, bundle_id, tool)
        self._rights = rights
        self.of = catalog, bundle_id, tool
        self.is_withdrawn = False

    def __enter__(self) -> None:
        self._task: Any = asyncio.current_task()
        self._rights.in_use.add(self)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._rights.in_use.discard(self)
        if self.is_withdrawn and self._task.uncancel() == 0 and kind is asyncio.CancelledError:
            raise Forbidden(f"{LOST} The call was cancelled.")

    def withdraw(self) -> None:
        self.is_withdrawn = True
        self._task.cancel()
