"""+ Prompt and + Resource: fetching one from the server into a message of the Playground."""

from typing import Any

from django.http import HttpResponse

from registry.protocol import RpcError
from registry.secrets.redaction import Redactor
from registry.sources.base import Peer
from testbench.calls.arguments import prepare_arguments
from testbench.calls.calling import GET_PROMPT, make_call
from testbench.forms.editor import Editor
from testbench.forms.values import untouched
from testbench.pages.call_form import read_posted_form
from testbench.pages.decorators import bench_view
from testbench.pages.navigation import mark_saved
from testbench.pages.tools_resources_prompts import chosen_primitive, form_query, listed_primitives
from testbench.pages.visits import Visit
from testbench.playground.agent.result_text import result_as_text
from testbench.playground.agent.turns import Insertion
from testbench.refusals import Refused

MAX_INSERTION_LENGTH = 200_000


@bench_view("GET")
def choose(visit: Visit) -> HttpResponse:
    """Show the prompts or the resources to choose from, and the form of the chosen one."""
    panel = "prompts" if visit.query.get("panel") == "prompts" else "resources"
    context: dict[str, Any] = {
        "panel": panel,
        "names": [primitive.name for primitive in listed_primitives(visit, panel)],
        "form_query": form_query(visit, panel),
    }
    chosen = chosen_primitive(visit, panel) if visit.query.get("name") else None
    if chosen:
        value = {"uri": chosen.name} if chosen.takes_uri else untouched(chosen.shape)
        context |= {"chosen": chosen, "editor": Editor(chosen.shape, value)}
    return visit.render("playground/insertion_form", context)


@bench_view("POST")
def insert(visit: Visit) -> HttpResponse:
    """Fetch the prompt or the resource, and show it as a part of the message being written."""
    primitive, editor = read_posted_form(visit)
    arguments = prepare_arguments(editor, {}, visit.variables)
    if arguments.errors:
        raise Refused(arguments.errors[0].message)
    catalog = visit.require_catalog()
    params = primitive.params(arguments.value)
    peer = Peer(owner=visit.caller.id)
    try:
        call = visit.bench.run_on_loop(
            make_call(visit.call_path, catalog, primitive.method, params, peer)
        )
        if isinstance(call.reply, RpcError):
            raise call.reply
    except RpcError as error:
        raise Refused(catalog.redactor.for_pages(str(error))) from None

    redactor = Redactor(catalog.caller.secrets)
    text = redactor.for_pages(result_as_text(call.reply))
    if len(text) > MAX_INSERTION_LENGTH:
        raise Refused(
            f"Nothing was inserted. It has {len(text):,} characters, and the limit is "
            f"{MAX_INSERTION_LENGTH:,}."
        )
    kind = "prompt" if primitive.method == GET_PROMPT else "resource"
    title = redactor.for_pages(params.get("uri", primitive.name))
    context = {"insertion": Insertion(kind, title, text), "is_draft": True}
    return mark_saved(visit.render("playground/insertion", context))
