"""Finding the recorded calls that a caller may see in History, and reading their bodies."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from django.db.models import Q

from gateway.models import Call, CallQuerySet
from registry.access.decisions import Access
from registry.lib import jsontext
from registry.lib.jsontext import storable
from testbench.calls.calling import CALL_TOOL
from testbench.models.tabs import SERVER_PREFIX
from testbench.runtime.service import Bench

MAX_SEARCH_WORDS = 10

_COLUMN_OF_FILTER = {
    "serverId": "bundle_id",
    "routeKey": "route_key",
    "method": "method",
    "outcome": "outcome",
    "callerId": "caller_id",
}
FILTERS = (*_COLUMN_OF_FILTER, "q")


def list_calls(bench: Bench, access: Access, filters: Mapping[str, Any]) -> CallQuerySet:
    """List the calls that match the filters. `q` searches names of tools, servers and callers."""
    # Records are written in batches, and the newest may still be waiting.
    bench.gateway.recorder.flush()
    calls = Call.objects.open_to(access)
    for word in storable(filters.get("q") or "").split()[:MAX_SEARCH_WORDS]:
        calls = calls.filter(
            Q(name__icontains=word)
            | Q(exposed_name__icontains=word)
            | Q(caller_name__icontains=word)
            | Q(bundle_id__icontains=word)
        )
    for name, column in _COLUMN_OF_FILTER.items():
        if value := filters.get(name):
            calls = calls.filter(**{column: storable(value)})
    return calls


def find_call(bench: Bench, access: Access, call_id: object) -> Call | None:
    """Find a call. Returns None if the ID is no UUID, or the caller may not see the call."""
    bench.gateway.recorder.flush()
    with suppress(ValueError):
        return Call.objects.open_to(access).filter(pk=uuid.UUID(str(call_id))).first()
    return None


def parse_body(stored: str) -> Any:
    """Return a stored body's JSON value, its text if it was cut, or None if none was kept."""
    try:
        return jsontext.parse(stored)
    except jsontext.InvalidJson:
        return stored or None


def has_error_reply(call: Call) -> bool:
    """Whether the stored reply is a JSON-RPC error, rather than a result."""
    if call.outcome in ("failed", "timeout"):
        # A tool's caller is told of a failure by a result with isError.
        return call.method != CALL_TOOL
    return call.outcome == "error"


def is_on_connection(call: Call) -> bool:
    """Whether the call was made on a tab's connection, rather than to a registered bundle."""
    return call.bundle_id.startswith(SERVER_PREFIX)
