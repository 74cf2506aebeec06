"""What a tool's, prompt's or resource's form can ask for."""

from django.conf import settings
from django.http import HttpResponse, JsonResponse

from gateway.callpath.path import find, locate
from registry import protocol
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.protocol import RpcError, as_object
from registry.sources.base import Peer
from testbench.calls.arguments import prepare
from testbench.calls.calling import CALL, READ, perform
from testbench.calls.curl import Script
from testbench.calls.primitives import Subject
from testbench.console import payloads
from testbench.forms.editor import Editor
from testbench.pages.runs import start_run
from testbench.pages.tools_resources_prompts import address_of, chosen_subject
from testbench.pages.visits import Visit, bench_view
from testbench.refusals import Missing, Refused
from testbench.runtime.runs import Run
from testbench.variables import Variables, escaped

MAX_COMPLETIONS = 100


def posted_subject(visit: Visit) -> tuple[Subject, Editor]:
    visit.needed_catalog()
    if (subject := chosen_subject(visit, visit.query.get("panel", ""))) is None:
        raise Missing("The server no longer lists this. Reload the page.")
    is_rerun = bool(visit.query.get("from"))
    return subject, Editor.posted(subject.shape, dict(visit.form.lists()), is_rerun=is_rerun)


@bench_view("POST", "viewer")
def edit(visit: Visit) -> HttpResponse:
    """Draws a draft again, or switches between the form and raw JSON."""
    subject, editor = posted_subject(visit)
    context = {
        "subject": subject,
        "editor": editor.switched() if "switch" in visit.form else editor,
        "address": address_of(visit, visit.query["panel"]),
    }
    return visit.render("editor", context)


@bench_view("POST")
def send(visit: Visit) -> HttpResponse:
    subject, editor = posted_subject(visit)
    arguments = prepare(editor, subject.schema, visit.variables)
    # "Send anyway" agrees to no more than was shown.
    doubts = {"violations": bool(arguments.violations), "destructive": subject.is_destructive}
    asked = [name for name, applies in doubts.items() if applies]
    if arguments.faults or not set(asked) <= set(visit.form.get("confirmed", "").split()):
        context = {"subject": subject, "arguments": arguments, "asked": " ".join(asked)}
        return visit.render("verdict", context)
    path, catalog, params = visit.path, visit.needed_catalog(), subject.params(arguments.value)

    async def work(run: Run) -> None:
        with_progress = params | {"_meta": {"progressToken": str(run.id)}}
        run.answer = await perform(path, catalog, subject.method, with_progress, run.peer)

    return start_run(visit, params.get("uri", subject.name), work)


@bench_view("POST", "viewer")
def complete(visit: Visit) -> HttpResponse:
    """No suggestion is no error: the user is in the middle of typing."""
    subject, editor = posted_subject(visit)
    typed = {key: text for key, text in as_object(editor.value).items() if isinstance(text, str)}
    name = visit.form.get("argument", "")
    params = {
        "ref": subject.reference,
        "argument": {"name": name, "value": typed.pop(name, "")},
        "context": {"arguments": {key: text for key, text in typed.items() if text}},
    }
    peer = Run(visit.caller.id, "", {}, frozenset()).peer
    try:
        result = visit.bench.wait(visit.path.complete(visit.needed_catalog(), params, peer))
    except RpcError:
        result = {}
    values = as_object(result.get("completion")).get("values")
    texts = [each for each in values if isinstance(each, str)] if isinstance(values, list) else []
    return JsonResponse({"values": texts[:MAX_COMPLETIONS]})


@bench_view("POST")
def curl(visit: Visit) -> HttpResponse:
    subject, editor = posted_subject(visit)
    script = Script()
    variables = script.without_secrets(visit.variables)
    arguments = prepare(editor, {}, variables)
    if arguments.faults:
        return visit.render("verdict", {"subject": subject, "arguments": arguments})
    params = subject.params(arguments.value)
    try:
        if visit.tab:
            command = _direct(visit, script, variables, subject.method, params)
        else:
            body = _api_body(visit, subject.method, params)
            command = script.for_api(settings.PUBLIC_URL, subject.method, body)
    except RpcError as error:
        raise Refused(str(error)) from None
    return visit.render("snippet", {"snippet": command, "needed": script.needed(command)})


def _api_body(visit: Visit, method: str, params: JsonObject) -> JsonObject:
    """By server and original name, which mean the same whatever a route calls them."""
    catalog = visit.needed_catalog()
    if method != READ:
        names, kind = (catalog.tools, "tool") if method == CALL else (catalog.prompts, "prompt")
        entry = find(names, kind, params["name"])
        named = {"serverId": entry.bundle.id, f"{kind}Name": entry.item.name}
        return named | {"arguments": params["arguments"]}
    if visit.path.system_resource(catalog, params["uri"]):
        return params
    located = locate(catalog, params["uri"], Peer())
    return {"serverId": located.bundle.id, "uri": located.uri}


def _direct(
    visit: Visit, script: Script, variables: Variables, method: str, params: JsonObject
) -> str:
    tab, connection = visit.tab, visit.connection
    if not (tab and connection and connection.source.transport == "streamable-http"):
        raise Refused("cURL cannot speak this transport. Register the server to get a command.")
    text = jsontext.to_text(escaped(protocol.request(1, method, params)))
    payload = payloads.completed(text, connection.source.revision, Variables())
    url, headers = (variables.in_json(tab.masked[name]) for name in ("url", "headers"))
    return script.for_server(url, headers, payload, payload.headers(visit.catalog))
