"""W3C trace context, on its way from a caller to an upstream."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

PARENT = "traceparent"
STATE = "tracestate"

_PARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_STATE = re.compile(r"[ -~]{1,512}")

# The headers that the requests of the present call carry.
passed_on: ContextVar[Mapping[str, str] | None] = ContextVar("trace context", default=None)


def context_in(carrier: Mapping[str, Any]) -> dict[str, str]:
    """The trace context in headers or in _meta. Empty unless it is well-formed."""
    parent = carrier.get(PARENT)
    state = carrier.get(STATE)
    if not (isinstance(parent, str) and _PARENT.fullmatch(parent)):
        return {}
    if isinstance(state, str) and _STATE.fullmatch(state):
        return {PARENT: parent, STATE: state}
    return {PARENT: parent}
