"""Save as test: making a recorded call into a case of a suite."""

from typing import Any

from django.db import transaction
from django.http import HttpResponse

from gateway.models import Call
from gateway.records.bodies import has_gap
from registry.catalog.catalogs import Target
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.masking.stored import with_masks
from registry.models import PortalState
from registry.protocol import RpcError, as_object
from testbench.calls.calling import READ_RESOURCE, names_for
from testbench.history.recorded_calls import find_call, is_on_connection, parse_body
from testbench.history.templates import StoredTemplate, is_replayable, typed_input
from testbench.models import Suite
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import posted_rows
from testbench.pages.saving_cases import (
    add_case,
    chosen_suite,
    name_for,
    posted_name,
    show_case,
    show_suite,
    suite_choices,
)
from testbench.pages.suite_editing import target_choices
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused
from testbench.suites.cases import OPERATORS
from testbench.suites.proposals import propose
from testbench.variables import escaped, variables_in

# A form with more rows could not be reviewed.
MAX_ASSERTIONS = 30


def proposal_context(visit: Visit, call: Call) -> dict[str, Any]:
    """Fill the Save as test form with the call's arguments, and assertions about its result."""
    arguments, reply = _arguments_and_reply(visit, call)
    assertions = []
    if call.outcome in ("ok", "tool_error", "error"):
        assertions = propose(reply, arguments, is_error=call.outcome == "error")
    rows = []
    for assertion in assertions[:MAX_ASSERTIONS]:
        (operator,) = assertion.keys() & OPERATORS
        rows.append((assertion["path"], operator, jsontext.to_text(assertion[operator])))
    is_read = call.method == READ_RESOURCE
    typed = typed_input(call) if call.template or is_read else escaped(arguments)
    return {
        "name": name_for(call.name)[-60:],
        **suite_choices(visit, _targets_with(visit, call)),
        "arguments": "" if is_read else jsontext.to_indented_text(typed),
        "uri": typed if is_read else "",
        "has_gap": not is_replayable(call),
        "expects_error": call.outcome in ("tool_error", "error"),
        "operators": OPERATORS,
        "rows": rows,
        "unchecked": len(assertions[MAX_ASSERTIONS:]),
    }


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    """Add the case to a stored suite or a new one, or only show it for a suite file."""
    call = find_call(visit.bench, visit.access, visit.query.get("call"))
    if call is None:
        raise NotFound("The call is no longer kept.")
    name = posted_name(visit)
    if "show" in visit.form:
        return show_case(visit, name, _posted_case(visit, call))
    with transaction.atomic():
        PortalState.lock()
        suite = chosen_suite(visit, _targets_with(visit, call))
        case = _posted_case(visit, call, suite.target.route_key)
        if variables_in(case):
            _adopt_environment(visit, call, suite)
        return show_suite(visit, *add_case(visit, suite, name, case))


def _adopt_environment(visit: Visit, call: Call, suite: Suite) -> None:
    """Give a suite that has no environment the call's, or else the chosen one, if its team may."""
    template = StoredTemplate.of(call)
    environment = (template.environment(visit.access) if template else None) or visit.environment
    if suite.environment or environment is None:
        return
    if not suite.pk and (environment.team is None or suite.can_belong_to(environment.team)):
        suite.team = environment.team
    if suite.team_id == environment.team_id:
        suite.environment = environment


def _arguments_and_reply(visit: Visit, call: Call) -> tuple[JsonObject, JsonObject]:
    """Read the call's bodies. If its bundle keeps none, the call's run may still have them."""
    record = visit.bench.runs.find_call_record(visit.caller.id, call.pk)
    if call.arguments or record is None:
        return as_object(parse_body(call.arguments)), as_object(parse_body(call.reply))
    reply = record.reply.error if isinstance(record.reply, RpcError) else record.reply
    arguments = with_masks(record.redactor, record.masks).record(record.arguments)
    reply = with_masks(record.redactor, record.masks, of_reply=True).record(reply)
    return as_object(arguments), as_object(reply)


def _targets_with(visit: Visit, call: Call) -> list[str]:
    """List those of the user's `target_choices` that have what was called."""
    targets = []
    for choice in target_choices(visit):
        kind, _, name = choice.partition(":")
        if is_on_connection(call):
            # A connection is no bundle yet, so its call may go to any.
            has_it = kind == "bundle"
        elif kind == "bundle":
            has_it = name == call.bundle_id
        else:
            has_it = bool(_name_on_route(visit, call, name))
        if has_it:
            targets.append(choice)
    return targets


def _name_on_route(visit: Visit, call: Call, route_key: str) -> str | None:
    """Return the route's name or URI for what was called, or None if the route lacks it."""
    if call.bundle_id not in visit.access.directory.routes[route_key].selections:
        return None
    catalog = visit.catalog_at(Target("route", route_key))
    if catalog is None:
        return None
    if call.method == READ_RESOURCE:
        return catalog.resources.naming.expose(call.bundle_id, call.name)
    entry = names_for(catalog, call.method).in_bundle(call.bundle_id, call.name)
    return entry.name if entry else None


def _posted_case(visit: Visit, call: Call, route_key: str = "") -> JsonObject:
    params = _posted_params(visit, call, route_key)
    case: JsonObject = {
        "request": {"jsonrpc": "2.0", "id": 1, "method": call.method, "params": params}
    }
    if "expect_error" in visit.form:
        case["expect_error"] = True
    assertions = [
        {"path": path, operator: _parse_json(value, f"The value for {path}")}
        for path, value, operator in posted_rows(visit.form, "path", "value", "operator")
    ]
    if assertions:
        case["assert"] = assertions
    max_ms_text = visit.form.get("max_ms", "")
    max_ms = _parse_json(max_ms_text, "The time limit") if max_ms_text.strip() else None
    if max_ms:
        case["max_ms"] = max_ms
    return case


def _posted_params(visit: Visit, call: Call, route_key: str) -> JsonObject:
    # A bundle's suite has the upstream's own names, and so also runs against the bare server.
    name = call.name
    if route_key:
        name = _name_on_route(visit, call, route_key) or call.name
    if call.method == READ_RESOURCE:
        typed_uri = visit.form.get("uri", "")
        is_unchanged = typed_uri == escaped(call.name)
        # A route may put a prefix before the URI.
        has_prefix = name.endswith(call.name) and typed_uri == typed_input(call)
        prefix = name.removesuffix(call.name) if has_prefix else ""
        params = {"uri": escaped(name) if is_unchanged else escaped(prefix) + typed_uri}
    else:
        text = visit.form.get("arguments", "").strip() or "{}"
        arguments = _parse_json(text, "The text of the arguments")
        params = {"name": escaped(name), "arguments": arguments}
    if has_gap(jsontext.to_text(params)):
        raise Refused(
            "A value was redacted or cut in the record. Type it again, or use a {{variable}}."
        )
    return params


def _parse_json(text: str, label: str) -> Any:
    try:
        return jsontext.parse(text)
    except jsontext.InvalidJson as error:
        raise Refused(f"{label} is {error}. Text needs double quotes.") from None
