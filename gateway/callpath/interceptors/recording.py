"""Recording each call, and telling the live log of its start and its end."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from gateway.callpath import call_log
from gateway.callpath.interceptors import CallRequest, Handler, Reply
from gateway.callpath.records import CallRecord


@dataclass
class RecordCall:
    store: Callable[[CallRecord], None]

    async def __call__(self, request: CallRequest, proceed: Handler) -> Reply:
        record = request.record
        call_log.log_start(record)
        started = time.perf_counter()
        try:
            record.reply = await proceed(request)
            return record.reply
        finally:
            # A cancelled call is recorded too, with no reply.
            record.duration_ms += (time.perf_counter() - started) * 1000
            self.store(record)
            call_log.log_end(record)
