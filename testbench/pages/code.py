"""The Code panel, which runs a script as run_code would, and shows each of its calls."""

from django.http import HttpResponse

from gateway.scripts.tools import DEFINITION, RUN_CODE
from registry.lib import jsontext
from registry.lib.newlines import with_unix_newlines
from registry.protocol import as_object
from testbench.calls.calling import CALL_TOOL
from testbench.history.recorded_calls import find_call, parse_body
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import json_object_in
from testbench.pages.panes import render_panel
from testbench.pages.runs import call_work, start_run
from testbench.pages.visits import Visit
from testbench.refusals import Refused


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    """With `from` in the query, the form has the script of that recorded call."""
    call_id = visit.query.get("from")
    call = find_call(visit.bench, visit.access, call_id) if call_id else None
    recorded = as_object(parse_body(call.arguments)) if call and call.is_script else {}
    context = {
        "description": DEFINITION["description"],
        "call": call,
        "code": recorded.get("code", ""),
        "arguments": jsontext.to_indented_text(recorded["args"]) if "args" in recorded else "",
    }
    return render_panel(visit, "code", context, is_found=bool(visit.tab or visit.catalog))


@bench_view("POST")
def run(visit: Visit) -> HttpResponse:
    catalog = visit.require_catalog()
    code = with_unix_newlines(visit.form.get("code", ""))
    if not code.strip():
        raise Refused("Type a script.")
    arguments = json_object_in(visit.form.get("args", ""), "The text of the arguments")
    given = {"code": code} | ({"args": arguments} if arguments else {})
    in_code_mode = catalog.at(catalog.target._replace(mode="code"))
    params = {"name": RUN_CODE, "arguments": given}
    return start_run(
        visit, "Script", call_work(visit.call_path, in_code_mode, CALL_TOOL, params, None)
    )
