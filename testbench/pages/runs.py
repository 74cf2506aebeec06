"""Watching a run, cancelling it, and answering its questions."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse

from registry.lib import jsontext
from registry.lib.lifecycle import release_connection
from registry.protocol import RpcError
from testbench.calls.arguments import prepare
from testbench.calls.calling import GET
from testbench.calls.questions import ACTIONS, Question
from testbench.calls.rendering import render_result
from testbench.forms.editor import Editor
from testbench.forms.values import untouched
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.refusals import Missing, Refused
from testbench.runtime.runs import Run, Work
from testbench.suites.reports import Report

# Most calls end within this, and are never shown as running.
AT_ONCE_SECONDS = 0.25
# Short, since a shutdown waits for it.
POLL_SECONDS = 2

GONE = "This result is no longer kept. History has the call."


def start_run(
    visit: Visit,
    title: str,
    work: Work,
    secrets: frozenset[str] = frozenset(),
) -> HttpResponse:
    caller = visit.catalog.caller if visit.tab and visit.catalog else visit.caller
    run = Run(caller.id, title, visit.place, caller.secrets | secrets)
    visit.bench.wait(visit.bench.runs.start(run, work))
    run.wait(lambda: run.questions.unanswered, AT_ONCE_SECONDS)
    response = visit.render("runs/run", run_context(run))
    response["HX-Retarget"], response["HX-Reswap"] = "next .outcome", "afterbegin"
    return response


def _find(visit: Visit, run_id: UUID) -> Run:
    if run := visit.bench.runs.find(visit.caller.id, run_id):
        return run
    raise Missing(GONE)


@bench_view("GET")
def watch(visit: Visit, run_id: UUID) -> HttpResponse:
    """With `seen`, it first waits for a change."""
    run = _find(visit, run_id)
    if "seen" in visit.query:
        release_connection()
        run.wait(lambda: run.version != row_number(visit.query["seen"]), POLL_SECONDS)
    return visit.render("playground/run" if run.turn else "runs/run", run_context(run))


@bench_view("POST")
def cancel(visit: Visit, run_id: UUID) -> HttpResponse:
    visit.bench.wait(visit.bench.runs.cancel(_find(visit, run_id)))
    return HttpResponse(status=204)


def _question(visit: Visit, run_id: UUID) -> Question:
    for question in _find(visit, run_id).questions.unanswered:
        if question.id == visit.query.get("question"):
            return question
    raise Refused("The server no longer waits for this answer.")


@bench_view("POST")
def redraw(visit: Visit, run_id: UUID) -> HttpResponse:
    editor = Editor.posted(_question(visit, run_id).shape, dict(visit.form.lists()))
    return visit.render("editor", {"editor": editor})


@bench_view("POST")
def answer(visit: Visit, run_id: UUID) -> HttpResponse:
    question, action = _question(visit, run_id), visit.form.get("action", "accept")
    if action not in ACTIONS or (action == "always" and not question.is_approval):
        raise Refused("That is no answer to a question.")
    content = {}
    if action == "accept" and question.has_form:
        editor = Editor.posted(question.shape, dict(visit.form.lists()))
        arguments = prepare(editor, question.schema, visit.variables)
        if arguments.faults or (arguments.violations and "confirmed" not in visit.form):
            return visit.render("verdict", {"arguments": arguments, "asked": "violations"})
        content = arguments.value
    visit.bench.wait(visit.bench.runs.answer(_find(visit, run_id), question, action, content))
    return HttpResponse(status=204)


@bench_view("GET")
def download(visit: Visit, run_id: UUID) -> HttpResponse:
    run = visit.bench.runs.find(visit.caller.id, run_id)
    if run is None or run.answer is None:
        return HttpResponse(GONE, status=404, content_type="text/plain")
    body = jsontext.encode(run.redactor.known(run.answer.response))
    headers = {"Content-Disposition": 'attachment; filename="response.json"'}
    return HttpResponse(body, content_type="application/json", headers=headers)


def run_context(run: Run) -> dict[str, Any]:
    # The loop goes on meanwhile, so what is read first decides what the page asks for next.
    version, has_ended, questions = run.version, run.has_ended, run.questions.unanswered
    context = {
        "run": run,
        "place": run.place,
        "version": version,
        "has_ended": has_ended,
        "phase": "ended" if has_ended else questions[0].id if questions else "running",
        "report": Report(run.results) if run.results else None,
        "notices": list(run.notices.copy()),
        "progress": _progress(run),
    }
    if questions and not has_ended:
        question = questions[0]
        value = untouched(question.shape, with_defaults=True)
        context |= {"question": question, "editor": Editor(question.shape, value)}
        context["asked"] = render_result(GET, question.params) if question.is_sampling else None
    if has_ended and (answer := run.answer):
        response = context["response"] = run.redactor.known(answer.response)
        if isinstance(answer.reply, RpcError):
            context["error"] = response.get("error")
        else:
            context["rendering"] = render_result(answer.method, response.get("result"))
    return context


def _progress(run: Run) -> dict[str, Any]:
    stated = run.progress
    numbers = {k: stated[k] for k in ("progress", "total") if type(stated.get(k)) in (int, float)}
    return numbers | {"message": str(stated.get("message") or "")[:500]}
