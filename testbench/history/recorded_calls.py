"""Finding recorded calls, and making them again."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db.models import Q

from gateway.callpath.path import CallPath, UnknownName
from gateway.models import Call, CallQuerySet
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Target
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.protocol import as_object
from testbench.calls.calling import params_for
from testbench.models.tabs import SERVER_PREFIX
from testbench.refusals import Refused
from testbench.runtime.service import Bench

NOT_REPLAYABLE = "This call cannot be replayed: its arguments were redacted, cut or not kept."

_COLUMNS = {
    "serverId": "bundle_id",
    "routeKey": "route_key",
    "method": "method",
    "outcome": "outcome",
    "callerId": "caller_id",
}
FILTERS = (*_COLUMNS, "q")


def listed_calls(bench: Bench, access: Access, filters: Mapping[str, Any]) -> CallQuerySet:
    bench.gateway.recorder.flush()
    wanted = {name: storable(filters[name]) for name in FILTERS if filters.get(name)}
    calls = Call.objects.open_to(access)
    for word in wanted.pop("q", "").split()[:10]:
        searched = ("name", "exposed_name", "caller_name", "bundle_id")
        calls = calls.filter(Q.create([(f"{c}__icontains", word) for c in searched], Q.OR))
    return calls.filter(**{_COLUMNS[name]: value for name, value in wanted.items()})


def find_call(bench: Bench, access: Access, call_id: object) -> Call | None:
    bench.gateway.recorder.flush()
    with suppress(ValueError):
        return Call.objects.open_to(access).filter(pk=uuid.UUID(str(call_id))).first()
    return None


def body_of(stored: str) -> Any:
    """The JSON value, the text of one that was cut, or None if none was kept."""
    try:
        return jsontext.parse(stored)
    except jsontext.InvalidJson:
        return stored or None


def reply_member(call: Call) -> str:
    """Whether the stored reply is a result or an error."""
    has_failed = call.outcome in ("failed", "timeout") and call.method != "tools/call"
    return "error" if has_failed or call.outcome == "error" else "result"


@dataclass(frozen=True)
class Replay:
    """With the rights of whoever replays."""

    path: CallPath
    catalog: Catalog
    params: JsonObject

    @classmethod
    def of(cls, bench: Bench, access: Access, call: Call) -> "Replay":
        if not call.replayable:
            raise Refused(NOT_REPLAYABLE)
        path = bench.gateway.path
        if not call.bundle_id.startswith(SERVER_PREFIX):
            catalog = bench.catalogs.get(access.directory, access.caller, Target())
        elif connection := bench.connections.find(access.caller, call.bundle_id):
            path, catalog = connection.path, connection.catalog_for(access.caller)
        else:
            catalog = None
        if catalog is None:
            raise UnknownName("This call was made on a connection that you do not have open.")
        arguments = as_object(body_of(call.arguments))
        params = params_for(catalog, call.method, call.name, arguments, call.bundle_id)
        return cls(path, catalog, params)
