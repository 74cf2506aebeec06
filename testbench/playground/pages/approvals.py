"""Asking before a tool runs, and the tools that a conversation allows without asking."""

import asyncio
from functools import partial

from django.http import HttpResponse

from registry.lib.jsontext import storable
from registry.lib.threads import in_thread
from testbench.calls.questions import APPROVAL
from testbench.models import Conversation
from testbench.pages.decorators import bench_view
from testbench.pages.visits import Visit
from testbench.playground.agent.tool_runner import Approval
from testbench.playground.agent.toolboxes import ResolvedCall
from testbench.playground.pages.conversations import named_conversation
from testbench.runtime.runs import Run


class Approver:
    """Asks the user before a tool runs, unless it has been allowed for the conversation."""

    def __init__(self, run: Run, conversation: Conversation) -> None:
        self._run = run
        self._conversation = conversation
        # One question at a time, so that "always" also answers those that wait behind it.
        self._lock = asyncio.Lock()

    async def approve(self, model_name: str, call: ResolvedCall) -> Approval:
        name = call.exposed_name
        if await in_thread(self._conversation.allows, name):
            return "approved"
        async with self._lock:
            if await in_thread(self._conversation.allows, name):
                return "approved"
            params = {"model": model_name, "tool": name, "arguments": call.arguments}
            answer = await self._run.ask_user(APPROVAL, params)
            if answer["action"] == "always":
                await in_thread(partial(self._conversation.set_allowed, name, is_allowed=True))
            return "approved" if answer["action"] in ("accept", "always") else "declined"


@bench_view("GET")
def show_allowed(visit: Visit) -> HttpResponse:
    return visit.render("playground/allowed", {"conversation": named_conversation(visit)})


@bench_view("POST")
def take_back(visit: Visit) -> HttpResponse:
    """Have a tool need approval again, from its next call on."""
    conversation = named_conversation(visit)
    if conversation:
        for name in list(conversation.allowed):
            if storable(name) == visit.form.get("tool"):
                conversation.set_allowed(name, is_allowed=False)
    return visit.render("playground/allowed", {"conversation": conversation})
