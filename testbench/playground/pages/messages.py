"""Sending a message in the Playground: starting a turn, and storing it as it is answered."""

import asyncio
import threading
import uuid
from collections.abc import Callable
from dataclasses import asdict

from django.http import HttpResponse
from django.utils import timezone
from django_htmx.http import trigger_client_event

from registry.catalog.catalogs import Catalog
from registry.lib import jsontext
from registry.lib.jsontext import JsonObject, storable
from registry.lib.threads import in_thread
from testbench.models import Conversation, StoredTurn
from testbench.pages.decorators import bench_view
from testbench.pages.inputs import number_or_zero
from testbench.pages.modes import MODE_OF_CHOICE
from testbench.pages.navigation import bench_url, load_in_pane
from testbench.pages.visits import Visit
from testbench.playground import chat_setup
from testbench.playground.agent.chat import Chat
from testbench.playground.agent.masked_turns import mask_turn
from testbench.playground.agent.specs import ModelSpec
from testbench.playground.agent.tool_runner import ToolRunner
from testbench.playground.agent.turns import Turn
from testbench.playground.agent.vendors import SEVERAL_CALLS
from testbench.playground.pages.approvals import Approver
from testbench.playground.pages.composer import apply_controls, posted_message
from testbench.playground.pages.conversations import named_conversation
from testbench.refusals import Refused
from testbench.runtime.runs import Run

# A turn may wait for several models, their tools, and the user's approvals.
MAX_TURN_SECONDS = 3600
# How often a turn is stored while it is answered. A crash loses no more than this.
SAVE_SECONDS = 1

# A user's messages are taken one at a time. They all come to one replica, so a lock will do.
_SENDING_LOCKS = [threading.Lock() for _ in range(64)]


@bench_view("POST")
def send(visit: Visit) -> HttpResponse:
    run_id = _run_id_for(visit)
    with _SENDING_LOCKS[visit.user.pk % len(_SENDING_LOCKS)]:
        same_message = StoredTurn.objects.filter(conversation__user=visit.user, run_id=run_id)
        conversation_id = same_message.values_list("conversation_id", flat=True).first()
        if conversation_id is None:
            conversation = _conversation_to_continue(visit)
            rows = list(conversation.turns.all()) if conversation.pk else []
            if "seen" in visit.query and number_or_zero(visit.query.get("seen")) != len(rows):
                # The page then shows the newer turns, and keeps the message.
                return trigger_client_event(HttpResponse(status=204), "playground:stale")
            _start_turn(visit, conversation, _past_turns(visit, rows), run_id)
            conversation_id = conversation.pk
    return load_in_pane(bench_url("playground", visit.server_query, conversation=conversation_id))


def _run_id_for(visit: Visit) -> uuid.UUID:
    """The same message from the same page gets the same ID, by which a repeat is known."""
    page_token = visit.query.get("page")
    if not page_token:
        return uuid.uuid4()
    sent = jsontext.to_text([visit.caller.id, page_token, dict(visit.form.lists())])
    return uuid.uuid5(uuid.NAMESPACE_OID, storable(sent))


def _conversation_to_continue(visit: Visit) -> Conversation:
    if not visit.query.get("conversation"):
        return Conversation(user=visit.user)
    if conversation := named_conversation(visit):
        return conversation
    raise Refused("This conversation has been deleted. Copy your message into a new one.")


def _past_turns(visit: Visit, rows: list[StoredTurn]) -> list[Turn]:
    """Raises Refused while the last turn is still being answered."""
    last_run = visit.bench.runs.find(visit.caller.id, rows[-1].run_id) if rows else None
    if last_run and not last_run.has_ended:
        raise Refused("The last message is still being answered. Wait for it, or stop it.")
    return [row.turn for row in rows]


def _start_turn(
    visit: Visit, conversation: Conversation, past: list[Turn], run_id: uuid.UUID
) -> None:
    catalog = visit.require_catalog()
    text, insertions = posted_message(visit)
    apply_controls(visit, conversation)
    known_models = chat_setup.all_models()
    # In both lists, None stands for the rule-based planner.
    models = [chat_setup.find_model(known_models, name) for name in conversation.model_names]
    specs = [model.spec if model else None for model in models]
    run, chat = _new_run_and_chat(visit, catalog, conversation, specs)
    run.id = run_id
    turn = chat.new_turn(text, insertions)
    run.turn = turn

    first_title = _title(catalog, asdict(turn))
    conversation.title = conversation.title or first_title
    conversation.updated_at = timezone.now()
    conversation.save()
    run.conversation_id = conversation.pk
    run.turn_number = len(past)
    stored = StoredTurn.objects.create(conversation=conversation, body=asdict(turn), run_id=run.id)

    def store(body: JsonObject) -> None:
        """Store the turn so far, and what it has shown about the models."""
        if masks := chat.tools.toolbox.masks:
            mask_turn(body, masks)
            titled_by_it = Conversation.objects.filter(pk=conversation.pk, title=first_title)
            titled_by_it.update(title=_title(catalog, body))
        StoredTurn.objects.filter(pk=stored.pk).update(body=body)
        for model, spec in zip(models, specs, strict=True):
            if model and spec:
                model.remember_rejections(spec)
        if all(spec and SEVERAL_CALLS in spec.rejected for spec in specs):
            Conversation.objects.filter(pk=conversation.pk).update(calls_at_once=False)

    async def work(run: Run) -> None:
        await _take_and_store_turn(run, chat, past, turn, store)

    try:
        visit.bench.run_on_loop(visit.bench.runs.start(run, work))
    except Refused:
        stored.delete()
        if not past:
            conversation.delete()
        raise


def _title(catalog: Catalog, turn: JsonObject) -> str:
    title = catalog.redactor.text(turn["text"] or turn["insertions"][0]["title"])
    return storable(" ".join(title.split()))[:80]


def _new_run_and_chat(
    visit: Visit, catalog: Catalog, conversation: Conversation, specs: list[ModelSpec | None]
) -> tuple[Run, Chat]:
    mode = MODE_OF_CHOICE.get(conversation.meta)
    switched_off = set(conversation.switched_off)
    toolbox = chat_setup.build_toolbox(visit.bench, visit.call_path, catalog, mode, switched_off)
    run = Run(visit.caller.id, "", visit.server_query, catalog.caller.secrets | toolbox.secrets)
    run.timeout_seconds = MAX_TURN_SECONDS
    approver = Approver(run, conversation)
    tools = ToolRunner(toolbox, run.peer, run.redactor, approver.approve, run.note_change)
    http = visit.bench.gateway.outbound.http
    return run, Chat.create(http, tools, specs, chat_setup.planner_rules(), conversation.controls)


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
