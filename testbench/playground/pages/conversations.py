"""The Playground panel: the list of conversations, one conversation, and the controls below it."""

from contextlib import suppress
from secrets import token_hex
from typing import Any

from django.http import HttpResponse

from registry.lib.jsontext import storable, to_text
from registry.models import PortalSettings
from testbench.models import Conversation, SystemPrompt
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.modes import MODES
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.panes import render_panel
from testbench.pages.runs import run_context
from testbench.pages.visits import Visit
from testbench.playground import chat_setup
from testbench.playground.agent.turns import PLANNER_NAME, Usage
from testbench.playground.outside_server import outside_server
from testbench.playground.pages import system_prompts
from testbench.refusals import NotFound
from testbench.runtime.runs import Run

MAX_LISTED = 200


def named_conversation(visit: Visit) -> Conversation | None:
    """Find the conversation that the query names, if it is the user's own."""
    conversation_id = number_or_zero(visit.query.get("conversation"))
    return Conversation.objects.filter(user=visit.user, pk=conversation_id).first()


@bench_view("GET")
def show_panel(visit: Visit) -> HttpResponse:
    """Show a conversation, or the library of system prompts if the query has `system`."""
    models = chat_setup.all_models()
    model_names = [PLANNER_NAME, *(str(model) for model in models)]
    context = {
        "conversations": Conversation.objects.filter(user=visit.user)[:MAX_LISTED],
        "models": model_names,
        "system_prompts": visit.team_rows(SystemPrompt),
        "modes": MODES,
        "is_outside": outside_server(visit.catalog) is not None,
        "timeout": PortalSettings.current().call_timeout_seconds,
    }
    if conversation := named_conversation(visit):
        context |= _transcript_context(visit, conversation)
        is_found = True
    else:
        conversation = Conversation(model_names=[chat_setup.default_model_name(models)])
        is_found = not visit.query.get("conversation") and bool(visit.tab or visit.catalog)
    chosen = [chat_setup.present_name(models, name) for name in conversation.model_names]
    context |= {
        "conversation": conversation,
        "chosen_models": chosen,
        # They stay on the screen, so that no other model answers in their place unasked.
        "gone_models": [name for name in chosen if name not in model_names],
        "switched_off": to_text([storable(name) for name in conversation.switched_off]),
        "page_token": token_hex(8),
    }
    if "system" in visit.query:
        try:
            context["edited"] = system_prompts.named_or_new_prompt(visit)
        except NotFound:
            context["edited"] = SystemPrompt()
            is_found = False
    return render_panel(visit, "playground", context, is_found=is_found)


def _transcript_context(visit: Visit, conversation: Conversation) -> dict[str, Any]:
    rows = list(conversation.turns.all())
    turns = [row.turn for row in rows]
    answers = [answer for turn in turns for answer in turn.answers]
    replies = [reply for answer in answers for reply in answer.replies]
    context: dict[str, Any] = {"turns": turns, "turn_count": len(rows), "usage": Usage.of(replies)}
    run = visit.bench.runs.find(visit.caller.id, rows[-1].run_id) if rows else None
    if run is None:
        return context
    # A run that has ended since the rows were read has more than they do.
    is_stored_whole = all(answer.duration_ms is not None for answer in turns[-1].answers)
    if run.has_ended and is_stored_whole:
        # It may have ended since the conversation was read, and turned an option off.
        with suppress(Conversation.DoesNotExist):
            conversation.refresh_from_db()
    else:
        context |= run_context(run)
        context["turns"] = turns[:-1]
    return context


@bench_view("GET")
def tool_switches(visit: Visit) -> HttpResponse:
    """List the tools. The page sets their switches, since it knows which are off by now."""
    names = list(visit.require_catalog().tools.for_models.exposed)
    return visit.render("playground/tool_switches", {"names": names})


@bench_view("POST")
def delete(visit: Visit) -> HttpResponse:
    if conversation := named_conversation(visit):
        if run := _last_run(visit, conversation):
            visit.bench.run_on_loop(visit.bench.runs.cancel(run))
        conversation.delete()
    return load_in_pane(bench_url("playground", visit.server_query), "Deleted.")


def _last_run(visit: Visit, conversation: Conversation) -> Run | None:
    run_id = conversation.turns.values_list("run_id", flat=True).last()
    return visit.bench.runs.find(visit.caller.id, run_id) if run_id else None
