"""Replay: making a recorded call again, with the rights of whoever replays it.

A replay sends the recorded values. One that the record lacks, such as a secret, comes from its
variable, in the environment that the call was made with. No other environment is tried, or a
shared call could send its reader's secrets to a server of its maker's choice.
"""

from dataclasses import dataclass
from typing import Any

from gateway.callpath.path import CallPath, UnknownName
from gateway.callpath.records import Template
from gateway.models import Call
from registry.access.decisions import Access
from registry.catalog.catalogs import Catalog, Target
from registry.lib.jsontext import JsonObject
from registry.protocol import as_object
from testbench.calls.calling import READ_RESOURCE, params_for
from testbench.history.recorded_calls import is_on_connection, parse_body
from testbench.history.templates import StoredTemplate
from testbench.refusals import Refused
from testbench.runtime.service import Bench
from testbench.variables import Variables

_CANNOT = "This call cannot be replayed:"


@dataclass(frozen=True)
class Replay:
    """What it takes to make the call again."""

    path: CallPath
    catalog: Catalog
    params: JsonObject
    template: Template | None


def prepare_replay(bench: Bench, access: Access, call: Call) -> Replay:
    """Raises Refused if the record is incomplete, and RpcError if its target is out of reach."""
    stored = StoredTemplate.of(call)
    environment = stored.environment(access) if stored else None
    variables = environment.variables if environment else None
    values = _values(call, stored, variables)
    caller = access.caller.with_secrets(variables.secrets) if variables else access.caller
    path = bench.gateway.path
    catalog = None
    if call.is_script:
        target = Target("route" if call.route_key else "all", call.route_key, "code")
        catalog = bench.catalogs.get(caller, target)
        if catalog is None:
            raise UnknownName("This script was run on a route that you do not have.")
    elif not is_on_connection(call):
        catalog = bench.catalogs.get(caller, Target())
    elif connection := bench.connections.find(caller, call.bundle_id):
        path = connection.path
        catalog = connection.catalog_for(caller)
    if catalog is None:
        raise UnknownName("This call was made on a connection that you do not have open.")
    name = values if call.method == READ_RESOURCE else call.name
    params = params_for(catalog, call.method, name, as_object(values), call.bundle_id)
    template = Template(stored.typed, stored.environment_id) if stored and stored.is_whole else None
    return Replay(path, catalog, params, template)


def _values(call: Call, stored: StoredTemplate | None, variables: Variables | None) -> Any:
    """Return the arguments to send, or the URI to read."""
    if call.replayable:
        return call.name if call.method == READ_RESOURCE else parse_body(call.arguments)
    if stored is None or not stored.is_whole:
        raise Refused(f"{_CANNOT} its arguments were redacted, cut or not kept.")
    if variables is None and stored.environment_id is not None:
        raise Refused(
            f"{_CANNOT} its variables are those of an environment that was deleted, or that you "
            "may not use."
        )
    return stored.filled(variables or Variables())
