"""Replay: making a recorded call again, with the rights of whoever replays it."""

from dataclasses import dataclass

from gateway.callpath.path import CallPath, UnknownName
from gateway.models import Call
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Target
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.calls.calling import params_for
from testbench.history.recorded_calls import is_on_connection, parse_body
from testbench.refusals import Refused
from testbench.runtime.service import Bench


@dataclass(frozen=True)
class Replay:
    """What it takes to make the call again."""

    path: CallPath
    catalog: Catalog
    params: JsonObject


def prepare_replay(bench: Bench, access: Access, call: Call) -> Replay:
    """Raises Refused if the record is incomplete, and RpcError if its target is out of reach."""
    if not call.replayable:
        raise Refused("This call cannot be replayed: its arguments were redacted, cut or not kept.")
    path = bench.gateway.path
    catalog = None
    if not is_on_connection(call):
        catalog = bench.catalogs.get(access.caller, Target())
    elif connection := bench.connections.find(access.caller, call.bundle_id):
        path = connection.path
        catalog = connection.catalog_for(access.caller)
    if catalog is None:
        raise UnknownName("This call was made on a connection that you do not have open.")
    arguments = as_object(parse_body(call.arguments))
    params = params_for(catalog, call.method, call.name, arguments, call.bundle_id)
    return Replay(path, catalog, params)
