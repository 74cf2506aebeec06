"""Sending a message in the Playground."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict

from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.utils import timezone

from registry.lib.jsontext import JsonObject, storable
from registry.lib.threads import in_thread
from testbench.calls.questions import APPROVAL
from testbench.models import ChatModel, Conversation, StoredTurn, SystemPrompt
from testbench.pages.panes import go_to
from testbench.pages.visits import Visit, bench_view, row_number
from testbench.playground import chat_setup
from testbench.playground.agent.chat import Chat
from testbench.playground.agent.tool_use import ToolUse
from testbench.playground.agent.toolboxes import ResolvedCall
from testbench.playground.agent.turns import Insertion, Turn
from testbench.playground.pages.conversations import named_conversation
from testbench.refusals import Refused
from testbench.runtime.runs import Run
from testbench.templatetags.bench import bench_url

MAX_TURN_SECONDS = 3600
SAVE_SECONDS = 1


def _take_controls(visit: Visit, conversation: Conversation) -> None:
    form = visit.form
    conversation.model_names = list(dict.fromkeys(form.getlist("model")))
    if not 0 < len(conversation.model_names) <= chat_setup.MAX_COLUMNS:
        raise Refused(f"Choose 1 to {chat_setup.MAX_COLUMNS} models.")
    own_prompts = visit.owned(SystemPrompt)
    conversation.system_prompt = own_prompts.filter(pk=row_number(form.get("system"))).first()
    conversation.meta = form["meta"] if form.get("meta") in ("true", "false") else ""
    conversation.calls_at_once = "at_once" in form
    conversation.temperature = form.get("temperature", conversation.temperature)
    conversation.context_length = form.get("length", conversation.context_length)
    if "switches" in form:
        switched_on = set(form.getlist("tool"))
        names = visit.needed_catalog().tools.exposed
        conversation.switched_off = [name for name in names if storable(name) not in switched_on]
    if conversation.place != visit.place:
        # Elsewhere the same name may be another tool.
        conversation.place, conversation.allowed = visit.place, []
    try:
        conversation.full_clean()
    except ValidationError as error:
        faults = error.message_dict.items()
        raise Refused(
            " ".join(f"{name}: {found[0]}".replace("_", " ") for name, found in faults)
        ) from None


def _question(visit: Visit) -> Turn:
    columns = (visit.form.getlist(f"inserted-{name}") for name in ("kind", "title", "text"))
    insertions = [Insertion(*row) for row in zip(*columns, strict=False)]
    turn = Turn(visit.form.get("message", "").replace("\r\n", "\n").strip(), insertions)
    if not (turn.text or insertions):
        raise Refused("Type a message.")
    return turn


def _past(visit: Visit, conversation: Conversation) -> list[Turn]:
    rows = list(conversation.turns.all()) if conversation.pk else []
    run = visit.bench.runs.find(visit.caller.id, rows[-1].run_id) if rows else None
    if run and not run.has_ended:
        raise Refused("The last message is still being answered. Wait for it, or stop it.")
    return [row.turn for row in rows]


class _Approvals:
    """One question at a time, so that "always" also answers those that wait behind it."""

    def __init__(self, run: Run, allowed: list[str]) -> None:
        self._run = run
        self._allowed = allowed
        self._asking = asyncio.Lock()

    async def __call__(self, model: str, meant: ResolvedCall) -> bool:
        if meant.exposed_name in self._allowed:
            return True
        async with self._asking:
            if meant.exposed_name in self._allowed:
                return True
            about = {"model": model, "tool": meant.exposed_name, "arguments": meant.arguments}
            action = (await self._run.put(APPROVAL, about))["action"]
            if action == "always":
                self._allowed.append(meant.exposed_name)
            return action in ("accept", "always")


@bench_view("POST")
def send(visit: Visit) -> HttpResponse:
    conversation = named_conversation(visit) or Conversation(user=visit.user)
    catalog, turn, past = visit.needed_catalog(), _question(visit), _past(visit, conversation)
    _take_controls(visit, conversation)
    known = chat_setup.all_models()
    rows = [chat_setup.find_model(known, name) for name in conversation.model_names]
    specs = [row.spec if row else None for row in rows]
    meta = {"true": True, "false": False}.get(conversation.meta)
    switched_off = set(conversation.switched_off)
    toolbox, secrets = chat_setup.toolbox_for(visit.bench, visit.path, catalog, meta, switched_off)
    run = Run(visit.caller.id, "", visit.place, catalog.caller.secrets | secrets)
    run.seconds = MAX_TURN_SECONDS
    tools = ToolUse(
        toolbox, run.peer, run.redactor, _Approvals(run, conversation.allowed), run.note_change
    )
    http, rules = visit.bench.gateway.outbound.http, chat_setup.planner_rules()
    chat = Chat.of(http, tools, specs, rules, conversation.controls)
    run.turn = turn = chat.turn_for(turn.text, turn.insertions)

    title = turn.text or turn.insertions[0].title
    conversation.title = (
        conversation.title or storable(" ".join(catalog.redactor.text(title).split()))[:80]
    )
    conversation.updated_at = timezone.now()
    conversation.save()
    stored = StoredTurn.objects.create(conversation=conversation, body=asdict(turn), run_id=run.id)

    def store(body: JsonObject) -> None:
        StoredTurn.objects.filter(pk=stored.pk).update(body=body)
        changes: JsonObject = {"allowed": list(conversation.allowed)}
        for row, spec in zip(rows, specs, strict=True):
            if isinstance(row, ChatModel) and spec:
                row.remember_rejections(spec)
        if all(spec and "parallel_tool_calls" in spec.rejected for spec in specs):
            changes["calls_at_once"] = False
        Conversation.objects.filter(pk=conversation.pk).update(**changes)

    try:
        visit.bench.wait(
            visit.bench.runs.start(run, lambda run: _take(run, chat, past, turn, store))
        )
    except Refused:
        stored.delete()
        raise
    return go_to(bench_url("playground", visit.place, conversation=conversation.pk))


async def _take(
    run: Run, chat: Chat, past: list[Turn], turn: Turn, store: Callable[[JsonObject], None]
) -> None:
    """Stored as it goes, so that even a crash leaves a record of the tools that ran."""
    taking, version = asyncio.ensure_future(chat.take(past, turn)), run.version
    try:
        while (await asyncio.wait([taking], timeout=SAVE_SECONDS))[1]:
            if version != run.version:
                version = run.version
                await in_thread(store, asdict(turn))
        taking.result()
    finally:
        taking.cancel()
        await asyncio.wait([taking])
        await in_thread(store, asdict(turn))
