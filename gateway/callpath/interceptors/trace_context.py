"""Passing the caller's W3C trace context on to the upstream."""

from gateway.callpath.interceptors import CallRequest, Handler, Reply
from registry.lib import tracing


async def pass_on_trace_context(request: CallRequest, proceed: Handler) -> Reply:
    if "_meta" not in request.params:
        return await proceed(request)
    token = tracing.passed_on.set(tracing.context_in(request.params["_meta"]))
    try:
        return await proceed(request)
    finally:
        tracing.passed_on.reset(token)
