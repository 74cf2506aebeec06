"""Holding a call to its caller's rights, at its start and for as long as it runs."""

import asyncio
from dataclasses import dataclass

from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.rights import RIGHT_LOST, ActiveCall, CallForbidden, Rights


@dataclass
class RequireRights:
    """Raises CallForbidden, so that a call that is not allowed leaves no record."""

    rights: Rights

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        self.rights.check(request.catalog, request.record.bundle.id, request.record.tool_name)
        return await proceed(request)


@dataclass
class CancelOnLostRights:
    """Lets Rights.review() find the call, and answers the caller if that cancels it."""

    rights: Rights

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        call = ActiveCall(request.catalog, request.record.bundle.id, request.record.tool_name)
        self.rights.active_calls.add(call)
        try:
            return await proceed(request)
        except asyncio.CancelledError:
            # Any other cancellation, such as the client's own, goes on up.
            if call.is_withdrawn and call.task.uncancel() == 0:
                return CallForbidden(f"{RIGHT_LOST} The call was cancelled.")
            raise
        finally:
            self.rights.active_calls.discard(call)
