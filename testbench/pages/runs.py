"""Starting a run from a page, watching it, cancelling it, and answering its questions."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django_htmx.http import reswap, retarget

from gateway.callpath.path import CallPath
from gateway.callpath.records import Template
from registry.catalog.catalogs import Catalog
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject
from registry.lib.lifecycle import release_connection
from registry.protocol import RpcError
from registry.sources.base import ScriptCall
from testbench.calls.arguments import prepare_arguments
from testbench.calls.calling import GET_PROMPT, CompletedCall, make_call
from testbench.calls.questions import ACTIONS, Question
from testbench.calls.rendering import render_result
from testbench.forms.editor import Editor
from testbench.forms.values import untouched
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.visits import Visit
from testbench.refusals import NotFound, Refused
from testbench.runtime.runs import Run, Work
from testbench.suites.reports import Report

# How long the request that starts a run waits. Most calls end by then, and never show as running.
AT_ONCE_SECONDS = 0.25
# How long a poll waits for a change. It is short, since a shutdown waits for it.
POLL_SECONDS = 2

NO_LONGER_KEPT = "This result is no longer kept. History has the call."


def start_run(
    visit: Visit, title: str, work: Work, secrets: frozenset[str] = frozenset()
) -> HttpResponse:
    """Start the work as a run, and show it at the top of the panel's results.

    The caller's secrets are redacted from it, and so are those that are given.
    """
    # A connection's catalog has a caller with that connection's secrets too.
    caller = visit.catalog.caller if visit.tab and visit.catalog else visit.caller
    run = Run(caller.id, title, visit.server_query, caller.secrets | secrets)
    visit.bench.run_on_loop(visit.bench.runs.start(run, work))
    run.wait(lambda: run.questions.unanswered, AT_ONCE_SECONDS)
    response = visit.render("runs/run", run_context(run))
    retarget(response, "next .outcome")
    reswap(response, "afterbegin")
    return response


def call_work(
    path: CallPath, catalog: Catalog, method: str, params: JsonObject, template: Template | None
) -> Work:
    """Return the work of a run that makes one call, and asks the server for its progress."""

    async def work(run: Run) -> None:
        with_progress = params | {"_meta": {"progressToken": str(run.id)}}
        run.call = await make_call(path, catalog, method, with_progress, run.peer, template)

    return work


@bench_view("GET")
def watch(visit: Visit, run_id: UUID) -> HttpResponse:
    """Show a run. If the query has the version that the page has `seen`, wait for a newer one."""
    run = require_run(visit, run_id)
    if "seen" in visit.query:
        seen_version = number_or_zero(visit.query["seen"])
        release_connection()
        run.wait(lambda: run.version != seen_version, POLL_SECONDS)
    return visit.render("playground/run" if run.turn else "runs/run", run_context(run))


@bench_view("POST")
def cancel(visit: Visit, run_id: UUID) -> HttpResponse:
    run = require_run(visit, run_id)
    visit.bench.run_on_loop(visit.bench.runs.cancel(run))
    return HttpResponse(status=204)


@bench_view("POST")
def redraw_question(visit: Visit, run_id: UUID) -> HttpResponse:
    """Draw the draft of an answer again."""
    question = _require_question(visit, require_run(visit, run_id))
    editor = Editor.posted(question.shape, dict(visit.form.lists()))
    return visit.render("editor", {"editor": editor})


@bench_view("POST")
def answer_question(visit: Visit, run_id: UUID) -> HttpResponse:
    run = require_run(visit, run_id)
    question = _require_question(visit, run)
    action = visit.form.get("action", "accept")
    if action not in ACTIONS or (action == "always" and not question.is_approval):
        raise Refused("That is not a valid answer to this question. Reload the page.")
    content = {}
    if action == "accept" and question.has_form:
        editor = Editor.posted(question.shape, dict(visit.form.lists()))
        arguments = prepare_arguments(editor, question.schema, visit.variables)
        if arguments.errors or (arguments.violations and "confirmed" not in visit.form):
            return visit.render("verdict", {"arguments": arguments, "warnings": ["violations"]})
        content = arguments.value
    visit.bench.run_on_loop(visit.bench.runs.answer(run, question, action, content))
    return HttpResponse(status=204)


@bench_view("GET")
def download_response(visit: Visit, run_id: UUID) -> HttpResponse:
    run = visit.bench.runs.find(visit.caller.id, run_id)
    if run is None or run.call is None:
        return HttpResponse(NO_LONGER_KEPT, status=404, content_type="text/plain")
    body = jsontext.encode(run.redactor.for_pages(run.call.response))
    headers = {"Content-Disposition": 'attachment; filename="response.json"'}
    return HttpResponse(body, content_type="application/json", headers=headers)


def require_run(visit: Visit, run_id: UUID) -> Run:
    if run := visit.bench.runs.find(visit.caller.id, run_id):
        return run
    raise NotFound(NO_LONGER_KEPT)


def _require_question(visit: Visit, run: Run) -> Question:
    for question in run.questions.unanswered:
        if question.id == visit.query.get("question"):
            return question
    raise Refused("The server no longer waits for this answer.")


def run_context(run: Run) -> dict[str, Any]:
    """Take a snapshot of a run for its template."""
    # The run goes on meanwhile. With the version read first, the page's next poll misses nothing.
    version = run.version
    has_ended = run.has_ended
    questions = run.questions.unanswered
    context = {
        "run": run,
        "server_query": run.server_query,
        "version": version,
        "has_ended": has_ended,
        "report": Report(run.results) if run.results else None,
        "findings": run.findings,
        "log_messages": list(run.log_messages.copy()),
        "script_calls": run.redactor.for_pages(list(map(_script_call_row, run.script_calls))),
        "progress": _progress_context(run.progress),
    }
    # When the phase changes, the page draws the whole run anew.
    if has_ended:
        context["phase"] = "ended"
        if run.call:
            context |= _response_context(run, run.call)
    elif questions:
        context["phase"] = questions[0].id
        context |= _question_context(questions[0])
    else:
        context["phase"] = "running"
    return context


def _script_call_row(call: ScriptCall) -> JsonObject:
    return vars(call) | {"record_id": str(call.record_id or "")}


def _progress_context(params: JsonObject) -> dict[str, Any]:
    progress = {"message": str(params.get("message") or "")[:500]}
    for name in ("progress", "total"):
        if type(params.get(name)) in (int, float):
            progress[name] = params[name]
    return progress


def _question_context(question: Question) -> dict[str, Any]:
    value = untouched(question.shape, with_defaults=True)
    context = {"question": question, "editor": Editor(question.shape, value)}
    if question.is_sampling:
        # A sampling request lists its messages as a prompt does.
        context["sampling_messages"] = render_result(GET_PROMPT, question.params)
    return context


def _response_context(run: Run, call: CompletedCall) -> dict[str, Any]:
    response = run.redactor.for_pages(call.response)
    if isinstance(call.reply, RpcError):
        return {"response": response, "error": response.get("error")}
    return {"response": response, "rendering": render_result(call.method, response.get("result"))}
