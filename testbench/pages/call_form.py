"""What the form of a tool, resource or prompt can do: redraw, send, complete, and Copy as cURL."""

from django.conf import settings
from django.http import HttpResponse, JsonResponse

from gateway.callpath.path import find, locate
from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_list, as_object
from registry.sources.base import Peer
from testbench.calls.arguments import prepare_arguments
from testbench.calls.calling import CALL_TOOL, READ_RESOURCE, names_for, noun_for
from testbench.calls.curl import CurlBuilder
from testbench.calls.primitives import Primitive
from testbench.console import payloads
from testbench.forms.editor import Editor
from testbench.pages.decorators import bench_view
from testbench.pages.runs import call_work, start_run
from testbench.pages.tools_resources_prompts import chosen_primitive, form_query
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused
from testbench.runtime.runs import Run
from testbench.variables import Variables, escaped

MAX_COMPLETIONS = 100


def read_posted_form(visit: Visit) -> tuple[Primitive, Editor]:
    """Return the primitive that the query names, and the editor that was posted for it."""
    visit.require_catalog()
    primitive = chosen_primitive(visit, visit.query.get("panel", ""))
    if primitive is None:
        raise NotFound("The server no longer lists this. Reload the page.")
    is_rerun = bool(visit.query.get("from"))
    return primitive, Editor.posted(primitive.shape, dict(visit.form.lists()), is_rerun=is_rerun)


@bench_view("POST", "viewer")
def redraw(visit: Visit) -> HttpResponse:
    """Draw a draft again, or switch between the form and raw JSON."""
    primitive, editor = read_posted_form(visit)
    context = {
        "primitive": primitive,
        "editor": editor.switched() if "switch" in visit.form else editor,
        "form_query": form_query(visit, visit.query["panel"]),
    }
    return visit.render("editor", context)


@bench_view("POST")
def send(visit: Visit) -> HttpResponse:
    """Start the call, or first show its errors or the warnings that the user must confirm."""
    primitive, editor = read_posted_form(visit)
    arguments = prepare_arguments(editor, primitive.schema, visit.variables)
    warnings = []
    if arguments.violations:
        warnings.append("violations")
    if primitive.is_destructive:
        warnings.append("destructive")
    # "Send anyway" confirms only the warnings that were shown.
    confirmed = visit.form.get("confirmed", "").split()
    if arguments.errors or any(warning not in confirmed for warning in warnings):
        return visit.render("verdict", {"arguments": arguments, "warnings": warnings})
    params = primitive.params(arguments.value)
    template = primitive.call_template(editor.value, visit.variables)
    work = call_work(visit.call_path, visit.require_catalog(), primitive.method, params, template)
    return start_run(visit, params.get("uri", primitive.name), work)


@bench_view("POST", "viewer")
def complete(visit: Visit) -> HttpResponse:
    """Ask the server to suggest values for the field that the user is typing in."""
    primitive, editor = read_posted_form(visit)
    typed = {key: text for key, text in as_object(editor.value).items() if isinstance(text, str)}
    name = visit.form.get("argument", "")
    other_arguments = {key: text for key, text in typed.items() if text and key != name}
    params = {
        "ref": primitive.completion_reference,
        "argument": {"name": name, "value": typed.get(name, "")},
        "context": {"arguments": other_arguments},
    }
    # A run's peer, so that the server meets the same client as in a call.
    peer = Run(visit.caller.id, "", {}, frozenset()).peer
    catalog = visit.require_catalog()
    try:
        result = visit.bench.run_on_loop(visit.call_path.complete(catalog, params, peer))
    except RpcError:
        # An error would only disturb someone who is in the middle of typing.
        result = {}
    values = as_list(as_object(result.get("completion")).get("values"))
    suggestions = [value for value in values if isinstance(value, str)]
    return JsonResponse({"values": suggestions[:MAX_COMPLETIONS]})


@bench_view("POST")
def copy_as_curl(visit: Visit) -> HttpResponse:
    primitive, editor = read_posted_form(visit)
    builder = CurlBuilder()
    variables = builder.without_secrets(visit.variables)
    arguments = prepare_arguments(editor, {}, variables)
    if arguments.errors:
        return visit.render("verdict", {"arguments": arguments})
    params = primitive.params(arguments.value)
    try:
        if visit.tab:
            command = _command_for_tab(visit, builder, variables, primitive.method, params)
        else:
            body = _api_body(visit, primitive.method, params)
            command = builder.for_api(settings.PUBLIC_URL, primitive.method, body)
    except RpcError as error:
        raise Refused(str(error)) from None
    context = {"snippet": command, "shell_variables": builder.variables_to_set(command)}
    return visit.render("snippet", context)


def _api_body(visit: Visit, method: str, params: JsonObject) -> JsonObject:
    """Build the test API's request, by server and original name, which no route changes."""
    catalog = visit.require_catalog()
    if method == READ_RESOURCE:
        if visit.call_path.system_resource(catalog, params["uri"]):
            return params
        resource = locate(catalog, params["uri"], Peer())
        return {"serverId": resource.bundle.id, "uri": resource.uri}
    entry = find(names_for(catalog, method), noun_for(method), params["name"])
    name_member = "toolName" if method == CALL_TOOL else "promptName"
    return {
        "serverId": entry.bundle.id,
        name_member: entry.item.name,
        "arguments": params["arguments"],
    }


def _command_for_tab(
    visit: Visit, builder: CurlBuilder, variables: Variables, method: str, params: JsonObject
) -> str:
    """Build a command that goes straight to the tab's server, which the test API cannot reach."""
    connection = visit.connection
    if not (visit.tab and connection and connection.source.transport == "streamable-http"):
        raise Refused("cURL cannot speak this transport. Register the server to get a command.")
    # Escaped, since the variables in the params have been resolved already.
    request_text = jsontext.to_text(escaped(protocol.request(1, method, params)))
    payload = payloads.completed(request_text, connection.source.revision, Variables())
    url = variables.in_json(visit.tab.masked["url"])
    headers = variables.in_json(visit.tab.masked["headers"])
    return builder.for_server(url, headers, payload, payload.headers(visit.catalog))
