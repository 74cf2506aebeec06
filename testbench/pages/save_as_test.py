"""Save as test: a call becomes a case of a suite."""

import re
from itertools import count
from typing import Any

from django.db import transaction
from django.http import HttpResponse

from gateway.models import Call
from gateway.records.bodies import has_gap
from registry.catalog.catalogs import Target
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.models import PortalState
from registry.protocol import RpcError, as_object
from testbench.calls.calling import READ
from testbench.history import recorded_calls
from testbench.models import Suite
from testbench.models.tabs import SERVER_PREFIX
from testbench.pages.inputs import posted_rows
from testbench.pages.panes import go_to
from testbench.pages.suites import editable_suite, new_suite, owners, store
from testbench.pages.visits import Visit, bench_view
from testbench.refusals import Missing, Refused
from testbench.suites import files
from testbench.suites.cases import OPERATORS, read_cases
from testbench.suites.proposals import propose
from testbench.templatetags.bench import bench_url
from testbench.variables import escaped


def _bodies(visit: Visit, call: Call) -> tuple[Any, Any]:
    """From the run if it is still there, since a bundle may keep no bodies."""
    run = visit.bench.runs.find_by_call(visit.caller.id, call.pk)
    if call.arguments or not (run and run.answer and (made := run.answer.call)):
        return recorded_calls.body_of(call.arguments), recorded_calls.body_of(call.reply)
    reply = made.reply.error if isinstance(made.reply, RpcError) else made.reply
    return made.redactor.record(made.arguments), made.redactor.record(reply)


def _owners_for(visit: Visit, call: Call) -> list[str]:
    """A connection is no bundle yet, so its call may go to any."""
    if call.bundle_id.startswith(SERVER_PREFIX):
        return [owner for owner in owners(visit) if owner.startswith("bundle:")]
    return [
        owner
        for owner in owners(visit)
        if owner == f"bundle:{call.bundle_id}"
        or (owner.startswith("route:") and _name_on(owner.removeprefix("route:"), visit, call))
    ]


def _name_on(route_key: str, visit: Visit, call: Call) -> str | None:
    """The name or URI of what was called, if that route has it."""
    directory = visit.access.directory
    if call.bundle_id not in directory.routes[route_key].selections:
        return None
    catalog = visit.bench.catalogs.get(directory, visit.caller, Target("route", route_key))
    if catalog is None:
        return None
    if call.method == READ:
        return catalog.resources.naming.expose(call.bundle_id, call.name)
    names = catalog.tools if call.method == "tools/call" else catalog.prompts
    found = names.in_bundle(call.bundle_id, call.name)
    return found.name if found else None


def _owner_of(suite: Suite) -> str:
    return f"{suite.target.kind}:{suite.target.name}"


def proposal(visit: Visit, call: Call) -> dict[str, Any]:
    arguments, reply = map(as_object, _bodies(visit, call))
    possible, has_answer = _owners_for(visit, call), call.outcome in ("ok", "tool_error", "error")
    suites = (
        Suite.objects.open_to(visit.access, "tester")
        .select_related("bundle", "route")
        .defer("source")
    )
    assertions = propose(reply, arguments, is_error=call.outcome == "error") if has_answer else []
    return {
        "name": re.sub(r"\W+", "_", call.name).strip("_")[-60:] or "case",
        "suites": [suite for suite in suites if _owner_of(suite) in possible],
        "owners": possible,
        "arguments": jsontext.to_indented_text(escaped(arguments)),
        "uri": escaped(call.name) if call.method == READ else "",
        "has_gap": not call.replayable,
        "expects_error": call.outcome in ("tool_error", "error"),
        "operators": OPERATORS,
        "rows": [
            (each["path"], operator, jsontext.to_text(each[operator]))
            for each in assertions
            for operator in OPERATORS
            if operator in each
        ],
    }


def _parsed(text: str, what: str) -> Any:
    try:
        return jsontext.parse(text)
    except jsontext.InvalidJson as error:
        raise Refused(f"{what} is {error}. Text needs double quotes.") from None


def _case(visit: Visit, call: Call, route_key: str = "") -> JsonObject:
    """A bundle's suite has the upstream's own names, and so also runs on the bare server."""
    form, name = visit.form, (route_key and _name_on(route_key, visit, call)) or call.name
    if call.method == READ:
        uri = form.get("uri", "")
        params = {"uri": escaped(name) if uri == escaped(call.name) else uri}
    else:
        arguments = _parsed(form.get("arguments", "").strip() or "{}", "The text of the arguments")
        params = {"name": escaped(name), "arguments": arguments}
    if has_gap(jsontext.to_text(params)):
        raise Refused(
            "A value was redacted or cut in the record. Type it again, or a {{variable}}."
        )
    assertions = [
        {"path": path, operator: _parsed(value, f"The value for {path}")}
        for path, value, operator in posted_rows(form, "path", "value", "operator")
    ]
    optional = {
        "expect_error": "expect_error" in form,
        "assert": assertions,
        "max_ms": form.get("max_ms", "").strip() and _parsed(form["max_ms"], "The time limit"),
    }
    request = {"jsonrpc": "2.0", "id": 1, "method": call.method, "params": params}
    return {"request": request} | {key: value for key, value in optional.items() if value}


@bench_view("POST")
def save(visit: Visit) -> HttpResponse:
    if (
        call := recorded_calls.find_call(visit.bench, visit.access, visit.query.get("call"))
    ) is None:
        raise Missing("The call is no longer kept.")
    name, into = visit.form.get("case", "").strip().lstrip("."), visit.form.get("into", "")
    if not name:
        raise Refused("The case needs a name.")
    if "show" in visit.form:
        text = files.with_case("", name, _case(visit, call))
        read_cases(text)
        return visit.render("snippet", {"snippet": text})
    with transaction.atomic():
        PortalState.lock()
        suite = editable_suite(visit, into) if into.isdigit() else new_suite(visit, into)
        if _owner_of(suite) not in _owners_for(visit, call):
            raise Refused("That suite is for another server.")
        suite.name = suite.name or storable(
            visit.form.get("suite", "").strip() or suite.target.name
        )
        taken = files.load(suite.source) or {}
        names = (f"{name}_{number}" if number > 1 else name for number in count(1))
        name = next(each for each in names if each not in taken)
        case = _case(visit, call, suite.target.route_key)
        suite.source = files.with_case(suite.source, name, case)
        store(visit, suite)
    return go_to(bench_url("suites", visit.place, suite=suite.pk), f"Saved as the case {name}.")
