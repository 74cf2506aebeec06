"""The Playground panel: a conversation, and the controls below it."""

from typing import Any

from django.http import HttpResponse

from registry.models import PortalSettings
from testbench.models import Conversation, SystemPrompt
from testbench.pages.console import MODES
from testbench.pages.panes import go_to, render_panel
from testbench.pages.runs import run_context
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.playground import chat_setup
from testbench.playground.agent.turns import RULES, Spending
from testbench.playground.outside_server import outside_server
from testbench.playground.pages import system_prompts
from testbench.templatetags.bench import bench_url

MAX_LISTED = 200


def named_conversation(visit: Visit) -> Conversation | None:
    number = row_number(visit.query.get("conversation"))
    return Conversation.objects.filter(user=visit.user, pk=number).first()


@bench_view("GET")
def playground(visit: Visit) -> HttpResponse:
    models, found = chat_setup.all_models(), named_conversation(visit)
    conversation = found or Conversation(model_names=[chat_setup.default_model(models)])
    context = {
        "conversations": Conversation.objects.filter(user=visit.user)[:MAX_LISTED],
        "conversation": conversation,
        "models": [RULES, *map(str, models)],
        "system_prompts": visit.owned(SystemPrompt),
        "modes": MODES,
        "is_outside": outside_server(visit.catalog) is not None,
        "timeout": PortalSettings.current().call_timeout_seconds,
        **(_transcript(visit, found) if found else {}),
        **(system_prompts.editing(visit) if "system" in visit.query else {}),
    }
    is_new = not visit.query.get("conversation") and (visit.tab or visit.catalog)
    is_found = bool(found or is_new) and "is_missing" not in context
    return render_panel(visit, "playground", context, is_found=is_found)


def _transcript(visit: Visit, conversation: Conversation) -> dict[str, Any]:
    rows = list(conversation.turns.all())
    turns = [row.turn for row in rows]
    replies = [reply for turn in turns for answer in turn.answers for reply in answer.replies]
    context: dict[str, Any] = {"turns": turns, "spending": Spending.of(replies)}
    run = visit.bench.runs.find(visit.caller.id, rows[-1].run_id) if rows else None
    # One that ends while the page is drawn has not stored its last words yet.
    if run and (not run.has_ended or any(each.duration_ms is None for each in turns[-1].answers)):
        context |= run_context(run) | {"turns": turns[:-1]}
    return context


@bench_view("GET")
def switches(visit: Visit) -> HttpResponse:
    conversation = named_conversation(visit) or Conversation()
    switched_off = set(conversation.switched_off)
    names = visit.needed_catalog().tools.exposed
    return visit.render(
        "playground/tool_switches", {"tools": [(n, n not in switched_off) for n in names]}
    )


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    if conversation := named_conversation(visit):
        for run_id in list(conversation.turns.values_list("run_id", flat=True))[-1:]:
            if run := visit.bench.runs.find(visit.caller.id, run_id):
                visit.bench.wait(visit.bench.runs.cancel(run))
        conversation.delete()
    return go_to(bench_url("playground", visit.place), "Deleted.")
