"""Checking a caller's right to a call, at its start and for as long as it runs."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from gateway.callpath import call_log
from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.records import CallRecord
from gateway.callpath.rights import RIGHT_LOST, ActiveCall, CallForbidden, Rights


@dataclass
class RequireRights:
    """Records a call that is not allowed, and raises CallForbidden."""

    rights: Rights
    store: Callable[[CallRecord], None]

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        record = request.record
        try:
            self.rights.check(request.catalog, record.bundle.id, record.tool_name)
        except CallForbidden as refusal:
            record.is_refused = True
            record.reply = refusal
            self.store(record)
            call_log.log_end(record)
            raise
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
