"""Sending a message in the Playground: starting a turn, and storing it as it is answered."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.utils import timezone

from registry.catalog.catalogs import Catalog
from registry.lib.jsontext import JsonObject, storable
from registry.lib.threads import in_thread
from testbench.calls.questions import APPROVAL
from testbench.models import Conversation, StoredTurn, SystemPrompt
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero, with_unix_newlines
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.visits import Visit
from testbench.playground import chat_setup
from testbench.playground.agent.chat import Chat
from testbench.playground.agent.specs import ModelSpec
from testbench.playground.agent.tool_runner import Approval, ToolRunner
from testbench.playground.agent.toolboxes import ResolvedCall
from testbench.playground.agent.turns import Insertion, Turn
from testbench.playground.pages.conversations import named_conversation
from testbench.refusals import Refused
from testbench.runtime.runs import Run

MAX_COMPARED_MODELS = 4
# A turn may wait for several models, their tools, and the user's approvals.
MAX_TURN_SECONDS = 3600
# How often a turn is stored while it is answered. A crash loses no more than this.
SAVE_SECONDS = 1

_META_OF_MODE = {"true": True, "false": False, "": None}


@bench_view("POST")
def send(visit: Visit) -> HttpResponse:
    conversation = named_conversation(visit) or Conversation(user=visit.user)
    catalog = visit.require_catalog()
    text, insertions = _posted_message(visit)
    past = _past_turns(visit, conversation)
    _apply_controls(visit, conversation)
    known_models = chat_setup.all_models()
    # In both lists, None stands for the rule-based planner.
    models = [chat_setup.find_model(known_models, name) for name in conversation.model_names]
    specs = [model.spec if model else None for model in models]
    run, chat = _new_run_and_chat(visit, catalog, conversation, specs)
    turn = chat.new_turn(text, insertions)
    run.turn = turn

    if not conversation.title:
        title = catalog.redactor.text(text or insertions[0].title)
        conversation.title = storable(" ".join(title.split()))[:80]
    conversation.updated_at = timezone.now()
    conversation.save()
    stored = StoredTurn.objects.create(conversation=conversation, body=asdict(turn), run_id=run.id)

    def store(body: JsonObject) -> None:
        """Store the turn so far, and what it has shown about approvals and the models."""
        StoredTurn.objects.filter(pk=stored.pk).update(body=body)
        for model, spec in zip(models, specs, strict=True):
            if model and spec:
                model.remember_rejections(spec)
        changes: JsonObject = {"allowed": list(conversation.allowed)}
        if all(spec and "parallel_tool_calls" in spec.rejected for spec in specs):
            changes["calls_at_once"] = False
        Conversation.objects.filter(pk=conversation.pk).update(**changes)

    async def work(run: Run) -> None:
        await _take_and_store_turn(run, chat, past, turn, store)

    try:
        visit.bench.run_on_loop(visit.bench.runs.start(run, work))
    except Refused:
        stored.delete()
        raise
    return load_in_pane(bench_url("playground", visit.server_query, conversation=conversation.pk))


def _posted_message(visit: Visit) -> tuple[str, list[Insertion]]:
    text = with_unix_newlines(visit.form.get("message", "")).strip()
    rows = zip(
        visit.form.getlist("inserted-kind"),
        visit.form.getlist("inserted-title"),
        visit.form.getlist("inserted-text"),
        strict=False,
    )
    insertions = [Insertion(*row) for row in rows]
    if not (text or insertions):
        raise Refused("Type a message.")
    return text, insertions


def _past_turns(visit: Visit, conversation: Conversation) -> list[Turn]:
    """Load the conversation's turns. Raises Refused while the last is still being answered."""
    rows = list(conversation.turns.all()) if conversation.pk else []
    last_run = visit.bench.runs.find(visit.caller.id, rows[-1].run_id) if rows else None
    if last_run and not last_run.has_ended:
        raise Refused("The last message is still being answered. Wait for it, or stop it.")
    return [row.turn for row in rows]


def _apply_controls(visit: Visit, conversation: Conversation) -> None:
    """Copy the controls below the message into the conversation, and validate them."""
    form = visit.form
    conversation.model_names = list(dict.fromkeys(form.getlist("model")))
    if not 1 <= len(conversation.model_names) <= MAX_COMPARED_MODELS:
        raise Refused(f"Choose 1 to {MAX_COMPARED_MODELS} models.")
    prompt_id = number_or_zero(form.get("system"))
    conversation.system_prompt = visit.team_rows(SystemPrompt).filter(pk=prompt_id).first()
    mode = form.get("meta", "")
    conversation.meta = mode if mode in _META_OF_MODE else ""
    conversation.calls_at_once = "at_once" in form
    conversation.temperature = form.get("temperature", conversation.temperature)
    conversation.context_length = form.get("length", conversation.context_length)
    # The form has the tools' switches only once their menu has been opened.
    if "switches" in form:
        switched_on = set(form.getlist("tool"))
        names = visit.require_catalog().tools.exposed
        conversation.switched_off = [name for name in names if storable(name) not in switched_on]
    if conversation.place != visit.server_query:
        conversation.place = visit.server_query
        # On another server, an allowed name may be another tool's.
        conversation.allowed = []
    try:
        conversation.full_clean()
    except ValidationError as error:
        sentences = [f"{field}: {messages[0]}" for field, messages in error.message_dict.items()]
        raise Refused(" ".join(sentences).replace("_", " ")) from None


def _new_run_and_chat(
    visit: Visit, catalog: Catalog, conversation: Conversation, specs: list[ModelSpec | None]
) -> tuple[Run, Chat]:
    meta = _META_OF_MODE[conversation.meta]
    switched_off = set(conversation.switched_off)
    toolbox = chat_setup.build_toolbox(visit.bench, visit.call_path, catalog, meta, switched_off)
    run = Run(visit.caller.id, "", visit.server_query, catalog.caller.secrets | toolbox.secrets)
    run.timeout_seconds = MAX_TURN_SECONDS
    approver = _Approver(run, conversation.allowed)
    tools = ToolRunner(toolbox, run.peer, run.redactor, approver.approve, run.note_change)
    http = visit.bench.gateway.outbound.http
    return run, Chat.create(http, tools, specs, chat_setup.planner_rules(), conversation.controls)


class _Approver:
    """Asks the user before a tool runs, unless it has been allowed for the conversation."""

    def __init__(self, run: Run, allowed_names: list[str]) -> None:
        self._run = run
        # The conversation's own list, so that what is added to it gets stored.
        self._allowed_names = allowed_names
        # One question at a time, so that "always" also answers those that wait behind it.
        self._lock = asyncio.Lock()

    async def approve(self, model_name: str, call: ResolvedCall) -> Approval:
        if call.exposed_name in self._allowed_names:
            return "approved"
        async with self._lock:
            if call.exposed_name in self._allowed_names:
                return "approved"
            params = {"model": model_name, "tool": call.exposed_name, "arguments": call.arguments}
            answer = await self._run.ask_user(APPROVAL, params)
            if answer["action"] == "always":
                self._allowed_names.append(call.exposed_name)
            return "approved" if answer["action"] in ("accept", "always") else "declined"


async def _take_and_store_turn(
    run: Run, chat: Chat, past: list[Turn], turn: Turn, store: Callable[[JsonObject], None]
) -> None:
    """Store the turn as it goes, so that even a crash leaves a record of the tools that ran."""
    task = asyncio.create_task(chat.take_turn(past, turn))
    stored_version = run.version
    try:
        while not task.done():
            await asyncio.wait([task], timeout=SAVE_SECONDS)
            if not task.done() and run.version != stored_version:
                stored_version = run.version
                await in_thread(store, asdict(turn))
        task.result()
    finally:
        task.cancel()
        await asyncio.wait([task])
        await in_thread(store, asdict(turn))
