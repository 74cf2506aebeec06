"""Fetching a prompt or a resource into a message of the Playground."""

from django.http import HttpResponse

from registry.protocol import RpcError
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.calls.arguments import prepare
from testbench.calls.calling import GET, perform
from testbench.forms.editor import Editor
from testbench.forms.values import untouched
from testbench.pages.call_form import posted_subject
from testbench.pages.tools_resources_prompts import address_of, chosen_subject, listed_subjects
from testbench.pages.visits import Visit, bench_view
from testbench.playground.agent.tool_use import as_text
from testbench.playground.agent.turns import Insertion
from testbench.refusals import Refused

MAX_INSERTION_LENGTH = 200_000


@bench_view("GET")
def choose(visit: Visit) -> HttpResponse:
    panel = "prompts" if visit.query.get("panel") == "prompts" else "resources"
    names = [subject.name for subject in listed_subjects(visit, panel)]
    subject = chosen_subject(visit, panel) if visit.query.get("name") else None
    context: dict[str, object] = {
        "panel": panel,
        "names": names,
        "address": address_of(visit, panel),
    }
    if subject:
        value = {"uri": subject.name} if subject.has_own_uri else untouched(subject.shape)
        context |= {"chosen": subject, "editor": Editor(subject.shape, value)}
    return visit.render("playground/insertion_form", context)


@bench_view("POST")
def insert(visit: Visit) -> HttpResponse:
    subject, editor = posted_subject(visit)
    arguments, catalog = prepare(editor, {}, visit.variables), visit.needed_catalog()
    if arguments.faults:
        raise Refused(arguments.faults[0].message)
    params, peer = subject.params(arguments.value), Peer(owner=visit.caller.id)
    try:
        answer = visit.bench.wait(perform(visit.path, catalog, subject.method, params, peer))
        if isinstance(answer.reply, RpcError):
            raise answer.reply
    except RpcError as error:
        raise Refused(catalog.redactor.known(str(error))) from None
    title, text = Redactor(catalog.caller.secrets).known(
        [params.get("uri", subject.name), as_text(answer.reply)]
    )
    if len(text) > MAX_INSERTION_LENGTH:
        raise Refused(
            f"It has {len(text):,} characters, and {MAX_INSERTION_LENGTH:,} is the limit."
        )
    insertion = Insertion("prompt" if subject.method == GET else "resource", title, text)
    return visit.render("playground/insertion", {"insertion": insertion, "is_draft": True})
