"""W3C trace context, on its way from a caller to an upstream."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

PARENT, STATE = "traceparent", "tracestate"

_PARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_STATE = re.compile(r"[ -~]{1,512}")

# The headers that the requests of the present call carry.
passed_on: ContextVar[Mapping[str, str] | None] = ContextVar("trace context", default=None)


def context_in(carrier: Mapping[str, Any]) -> dict[str, str]:
    """From headers or from _meta, and only if it is well-formed."""
    parent, state = carrier.get(PARENT), carrier.get(STATE)
    if not (isinstance(parent, str) and _PARENT.fullmatch(parent)):
        return {}
    return {PARENT: parent} | (
        {STATE: state} if isinstance(state, str) and _STATE.fullmatch(state) else {}
    )
